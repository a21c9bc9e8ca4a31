"""The last incident of each process, kept within a limit that no holder can use up alone."""

from collections import Counter
from collections.abc import Mapping

from ebph.model.incident import Incident, rank
from ebph.model.shares import Holding, giving_way

MAX_PIDS = 16384


def after_making_room(limit: int) -> int:
    """What a full table is cut down to. Choosing takes a look at all of it, so a sixteenth goes."""
    return limit - limit // 16


def holding_of(incident: Incident, *, is_open: bool = True) -> Holding:
    """Whose an incident is, and how grave. One that has ended ranks below any that is open."""
    source = incident.source
    program = source.profile if incident.first.call else source.owner
    return Holding(source.user, program, 1 + rank(incident.severity) if is_open else 0)


class Members:
    """Which incident each process was last in, even if that has ended."""

    def __init__(self, open_incidents: Mapping[int, Incident]) -> None:
        self._open = open_incidents
        self._id_by_pid: dict[int, int] = {}
        self._ended: dict[int, tuple[Holding, int]] = {}
        """Whose each ended incident was, and the ID under which it is listed."""

    def assign(self, pid: int, number: int) -> None:
        """Put a process in an incident, and take it out of any other."""
        self._id_by_pid.pop(pid, None)
        self._id_by_pid[pid] = number
        if len(self._id_by_pid) > MAX_PIDS:
            self._forget_pids()

    def id_of(self, pid: int) -> int:
        """The last incident of a process, or 0."""
        return self._id_by_pid.get(pid, 0)

    def shown_id(self, number: int) -> int:
        """The ID under which the findings of some process's incident are listed."""
        return self._open[number].shown_id if number in self._open else self._ended[number][1]

    def pids_of(self, shown_id: int) -> set[int]:
        """The processes whose last incident is listed under an ID."""
        return {pid for pid, it in self._id_by_pid.items() if self.shown_id(it) == shown_id}

    def note_end(self, incident: Incident) -> None:
        """Keep what is needed of an incident that is no longer open."""
        if len(self._ended) > 2 * len(self._id_by_pid) + 1024:
            needed = set(self._id_by_pid.values())
            self._ended = {number: it for number, it in self._ended.items() if number in needed}
        self._ended[incident.id] = holding_of(incident, is_open=False), incident.shown_id

    def _forget_pids(self) -> None:
        """Make room for more processes. Among equals, those of the most crowded incident go."""
        sizes = Counter(self._id_by_pid.values())
        holdings = {
            number: holding_of(self._open[number])
            if number in self._open
            else self._ended[number][0]
            for number in sizes
        }
        in_order = sorted(self._id_by_pid.items(), key=lambda item: -sizes[item[1]])
        by_pid = {pid: holdings[number] for pid, number in in_order}
        for pid in giving_way(by_pid, after_making_room(MAX_PIDS)):
            del self._id_by_pid[pid]
