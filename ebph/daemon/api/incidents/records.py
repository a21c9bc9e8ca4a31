"""The whole records of incidents, as the commands that close and reopen them need them."""

from collections.abc import Iterable

from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Masks
from ebph.daemon.turns import Turns
from ebph.daemon.workers import DISK_SECONDS, within
from ebph.errors import EbphError
from ebph.model.triage.selection import Filters
from ebph.store.incidents import Closure, StoredIncident
from ebph.text import listing
from ebph.wire import replies, triage
from ebph.wire.masking import MASK

FOLDER = "the folder of incidents"
LISTED_BY = "ebph-admin incidents"
_IDS_IN_A_MESSAGE = 20


def in_words(numbers: Iterable[int], noun: str = "incident") -> str:
    """Some IDs as a phrase, such as `incidents 3 and 4`."""
    words = [str(number) for number in sorted(numbers)]
    return f"{noun}{'s' if len(words) > 1 else ''} {listing(words, _IDS_IN_A_MESSAGE)}"


def closure_of(record: StoredIncident) -> Closure:
    """How an incident was closed. Nothing is known of an accept by an earlier ebpH."""
    return record.get("closure") or {"lessons": None, "repeats": [], "repeat_of": []}


def unmasked(filters: Filters, rows: Iterable[replies.Incident], masks: Masks) -> Filters:
    """Some filters, with the real names for those that were given as they are shown."""
    typed = [filters.workload or "", *filters.program]
    if not any(MASK in it for it in typed):
        return filters
    listed = [triage.listed(row) for row in rows]
    names = masks.shown_as(typed[0], {it.workload for it in listed if it.workload})
    if len(names) > 1:
        message = f"{len(names)} workloads are shown as {typed[0][:512]!r}"
        raise EbphError(message, "Give the name with its secret, or the IDs of the incidents.")
    paths = {path for it in listed for path in it.programs}
    programs = [path for it in filters.program for path in masks.shown_as(it, paths)]
    workload = next(iter(names), filters.workload)
    return filters._replace(workload=workload, program=(*filters.program, *programs))


class Records:
    """Reads and changes the records of incidents."""

    def __init__(self, incidents: Incidents) -> None:
        self._incidents = incidents
        self.turns = Turns()
        """One command at a time may close or reopen. It can wait for a disk within this turn."""

    def rows(self, needed: Iterable[int] = ()) -> dict[int, replies.Incident]:
        """Every incident by its ID. If one that is `needed` is not there, raise EbphError."""
        rows = {row["id"]: row for row in self._incidents.rows()}
        for number in needed:
            if number not in rows:
                raise EbphError(f"there is no incident {number}", f"See `{LISTED_BY}`.")
        return rows

    async def end(self, number: int) -> StoredIncident:
        """End an incident if it is going on, and return its record."""
        return await within(DISK_SECONDS, FOLDER, self._incidents.end(number))

    async def peek(self, number: int) -> StoredIncident:
        """The record of an incident, which goes on if it is going on."""
        return await within(DISK_SECONDS, FOLDER, self._incidents.record(number))

    def amend(self, record: StoredIncident) -> set[int]:
        """Keep a changed copy of what `end` returned, and return the PIDs that belong to it."""
        return self._incidents.amend(record)
