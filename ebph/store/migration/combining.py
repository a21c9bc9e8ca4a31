"""Adding an earlier release's state to the database's.

Both have content only after a rollback. The earlier release cannot read the database, so it began
again: its baselines were learnt afresh, and its incident IDs started at 1.
"""

from ebph.model.baselines.baseline import Baseline
from ebph.store.incidents import PackedIncident
from ebph.store.state import State


def add_old_state(state: State, old: State) -> None:
    """Add `old` to `state`, so that no incident is lost and no workload is checked less."""
    state.last_incident_id = max(state.last_incident_id, old.last_incident_id)
    new_ids = {number: _add_incident(state, it) for number, it in old.incidents.items()}
    for name, baseline in old.baselines.items():
        current = state.baselines.get(name)
        if not current or _strictness(baseline) > _strictness(current):
            state.baselines[name] = baseline
            for departure in baseline.departures:
                departure.incident = new_ids.get(departure.incident or 0)
    state.mutes = old.mutes or state.mutes
    state.members = old.members or state.members
    state.programs = state.programs or old.programs


def _strictness(baseline: Baseline) -> tuple[bool, int]:
    return baseline.locked, len(baseline.kinds_that_are("watching"))


def _add_incident(state: State, incident: PackedIncident) -> int:
    """Add an incident, under a new ID if another incident has its own, and return that ID."""
    number = incident.row["id"]
    if (other := state.incidents.get(number)) and other.row["time"] != incident.row["time"]:
        other.row["recordings"] = []  # the earlier release has reused the names of these files
        state.last_incident_id += 1
        number = incident.row["id"] = state.last_incident_id
        incident = incident._replace(closure=None)  # it refers to incidents by their old IDs
    state.incidents[number] = incident
    return number
