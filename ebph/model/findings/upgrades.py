"""When an upgrade explains an incident, and when its new behaviour may be learnt."""

import re

from ebph.model.incident import BURST_LFC, Incident

NOTED_SECONDS = 7 * 86400
"""For this long after an upgrade, incidents of the upgraded code mention it."""
TRUSTED_SECONDS = 86400
"""For this long after an upgrade, or after the daemon's next start, an incident can be relearnt."""
HANDOVER_SECONDS = 600
"""For this long after an upgrade, incidents of processes still running the old code mention it."""
_VERSIONS = re.compile(r"\{n\}|[\d.]+")


def without_versions(path: str) -> str:
    """A path without its numbers, so that every version of a library and its entry are equal."""
    return _VERSIONS.sub("", path)


def is_typical_of_upgrade(incident: Incident) -> bool:
    """Whether an incident has only what upgrades cause: new calls, libraries and `low` accesses."""
    has_other_access = any(it.severity != "low" and it.kind != "load" for it in incident.accesses)
    return not has_other_access and not (incident.programs and incident.severity != "low")


def calls_for_retraining(incident: Incident, *, is_busy: bool) -> bool:
    """Whether a profile must train again for an incident's anomalies. A busy one absorbs a few."""
    is_too_much_to_absorb = bool(incident.new_calls) or incident.highest_lfc > BURST_LFC
    return incident.example_anomaly is not None and (is_too_much_to_absorb or not is_busy)
