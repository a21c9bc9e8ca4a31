"""When an upgrade explains an incident, and when it is trusted to have changed habits."""

import re

from ebph.model.incident import BURST_LFC, Incident

NOTED_SECONDS = 7 * 86400
"""For how long after an upgrade the incidents of its code say so."""
TRUSTED_SECONDS = 86400
"""For how long after an upgrade, or the next start of the daemon, they can lead to relearning."""
HANDOVER_SECONDS = 600
"""For how long after an upgrade the incidents of the code that it replaced say so too."""
_VERSIONS = re.compile(r"\{n\}|[\d.]+")


def without_versions(path: str) -> str:
    """What a path of code has in common with its other versions, and with its baseline's entry."""
    return _VERSIONS.sub("", path)


def shows_only_new_habits(incident: Incident) -> bool:
    """Whether an incident has only what new code brings: calls, libraries, harmless reads."""
    has_deeds = any(it.severity != "low" and it.kind != "load" for it in incident.accesses)
    return not has_deeds and not (incident.programs and incident.severity != "low")


def calls_for_retraining(incident: Incident, *, is_busy: bool) -> bool:
    """Whether a profile must train again for an incident's anomalies. A busy one absorbs a few."""
    is_more_than_order = bool(incident.new_calls) or incident.highest_lfc > BURST_LFC
    return incident.clearest is not None and (is_more_than_order or not is_busy)
