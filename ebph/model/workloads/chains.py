"""Which new accesses make one incident: those of one chain of events in a workload."""

from collections.abc import Hashable

from ebph.model.grouping import Grouping, has_gone_quiet
from ebph.model.incident import SEVERITIES, Incident, NewAccess, severity

MAX_CHAINS = 8
"""How many incidents one workload has open before unrelated processes share one."""
_MAX_PROCESSES = 1024


class Chains(Grouping):
    """The open incidents of accesses. An incident's `profile` stands for its workload."""

    def __init__(self) -> None:
        super().__init__(drift_after=0)

    def joined_by(
        self, workload: Hashable, access: NewAccess, family: set[int], now: int
    ) -> Incident | None:
        """The incident that an access joins, given its process and that one's parent.

        What is graver never joins what is milder. Nor is what is grave left unnamed for want of
        room, until the workload has too many incidents.
        """
        rank = SEVERITIES.index(access.severity)
        going_on = [
            incident
            for incident in self.open.values()
            if incident.profile == workload and not has_gone_quiet(incident, now)
        ]
        as_grave = [it for it in going_on if SEVERITIES.index(severity(it)) >= rank]
        related = [it for it in as_grave if not family.isdisjoint(it.pids)]
        with_room = [it for it in related if not rank or it.has_room_for(access)]
        if not with_room and len(going_on) < MAX_CHAINS:
            return None
        return next(reversed(with_room or related or as_grave), None)

    def link(self, incident: Incident, access: NewAccess, pid: int, ppid: int, now: int) -> None:
        """Put an access in an open incident. Whoever started a new program is in the chain too."""
        self._assign(pid, incident.id)
        if len(incident.pids) < _MAX_PROCESSES:
            incident.pids.update((pid, ppid) if access.kind == "run" else (pid,))
        incident.add_access(access, now)

    def is_drift(self, incident: Incident) -> bool:
        """A new access is never drift."""
        return False
