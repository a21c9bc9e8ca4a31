"""An incident in words and in fields, for the daemon and for replay alike."""

from ebph.model.calls import name_of
from ebph.model.incident import Incident, severity
from ebph.model.pairs import distances
from ebph.text import amount, listing
from ebph.wire.replies import IncidentSummary


def _deed(incident: Incident) -> str:
    history = f"in {amount(incident.trained_calls)} calls"
    if incident.new_calls:
        calls = sorted(incident.new_calls, key=lambda call: call not in incident.sensitive_calls)
        return f"called {listing(calls)}, which it never did {history}"
    if flagged := incident.clearest:
        distance = distances(flagged.missing)[0]
        call, earlier = name_of(flagged.call), name_of(flagged.window[distance - 1])
        when = "right" if distance == 1 else f"{distance} calls"
        return f"called {call} {when} after {earlier}, which it never did {history}"
    return f"made {incident.highest_rare} of 128 calls in orders that were rare {history}"


def summarize(incident: Incident, program: str, comm: str, wall_offset: int) -> IncidentSummary:
    """What an incident's calls say, given the names of its program and of its first process.

    `wall_offset` is wall time less boot time, in nanoseconds.
    """
    who = program if program.startswith(comm) else f"{comm} ({program})"
    reason = f"{who} {_deed(incident)}"
    if incident.programs:
        programs = listing(incident.programs, is_cut="programs" in incident.cut)
        reason += f", and then called execve to run {programs}"
    return {
        "id": incident.id,
        "time": round((incident.first.time + wall_offset) / 1e9, 6),
        "last_time": round((incident.last_time + wall_offset) / 1e9, 6),
        "severity": severity(incident),
        "reason": reason,
        "pid": incident.first.pid,
        "tid": incident.first.tid,
        "anomalies": incident.anomalies,
        "rare_calls": incident.rare_calls,
        "lfc": incident.highest_lfc,
        "score": incident.highest_score,
        "new_calls": list(incident.new_calls),
        "programs": list(incident.programs),
        "cut": sorted(incident.cut),
    }
