"""The last incident of each process."""

from collections import Counter
from collections.abc import Mapping

from ebph.model.eviction import Item, after_making_room, incident_item, to_evict
from ebph.model.incident import Incident

MAX_PIDS = 16384
"""Past this, some processes are forgotten, and their next anomaly begins another incident."""


def item_of(incident: Incident, *, is_active: bool = True) -> Item:
    """An incident as a candidate for eviction. Ended incidents are evicted before active ones."""
    source = incident.source
    owner = source.profile if incident.first.call else source.owner
    return incident_item(source.user, owner, incident.severity if is_active else None)


class Members:
    """Which incident each process was last in, even if the incident has ended."""

    def __init__(self, active: Mapping[int, Incident]) -> None:
        self._active = active
        self._id_by_pid: dict[int, int] = {}
        self._ended: dict[int, tuple[Item, int]] = {}
        """For each ended incident: its eviction item, and the ID that it is listed under."""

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
        """The ID that an incident is listed under: its digest's, or its own."""
        return self._active[number].shown_id if number in self._active else self._ended[number][1]

    def pids_of(self, shown_id: int) -> set[int]:
        """The processes whose last incident is listed under an ID."""
        return {pid for pid, it in self._id_by_pid.items() if self.shown_id(it) == shown_id}

    def note_end(self, incident: Incident) -> None:
        """Remember an ended incident's eviction item and listed ID, for its processes."""
        if len(self._ended) > 2 * len(self._id_by_pid) + 1024:
            needed = set(self._id_by_pid.values())
            self._ended = {number: it for number, it in self._ended.items() if number in needed}
        self._ended[incident.id] = item_of(incident, is_active=False), incident.shown_id

    def _forget_pids(self) -> None:
        """Make room for more processes. Among equals, those of the largest incident go first."""
        sizes = Counter(self._id_by_pid.values())
        items = {
            number: item_of(self._active[number])
            if number in self._active
            else self._ended[number][0]
            for number in sizes
        }
        in_order = sorted(self._id_by_pid.items(), key=lambda item: -sizes[item[1]])
        by_pid = {pid: items[number] for pid, number in in_order}
        for pid in to_evict(by_pid, after_making_room(MAX_PIDS)):
            del self._id_by_pid[pid]
