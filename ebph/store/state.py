"""The daemon's state as it is loaded at start, and the tables of the database that hold it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from ebph.decoding import Count, InvalidError, Rule, Seconds, between, length
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.fields import DepartureRow
from ebph.model.triage.mutes import MAX_MUTES, Mute
from ebph.model.workloads.programs import MAX_PROGRAMS
from ebph.store.incidents import PackedIncident
from ebph.store.packing import unpack
from ebph.store.reading import DamagedError, checked
from ebph.wire.notifications import Announcement, Progress, Receivers
from ebph.wire.replies import Incident

Table = Literal["incidents", "baselines", "departures", "outbox", "lists", "pending_profiles"]
"""The tables that hold state, each after those that it refers to. database.py has their columns."""
Row = tuple[Any, ...]

_Word = Annotated[int, between(0, (1 << 32) - 1)]
_DISTINCT = Rule("free of repeats", lambda rows: len({row[0] for row in rows}) == len(rows))


class SavedMutes(NamedTuple):
    """The mutes in force, and the highest ID that any mute has had."""

    last_id: Count
    mutes: Annotated[list[Mute], length(0, MAX_MUTES)]


class SavedPrograms(NamedTuple):
    """The fields of `KnownPrograms`."""

    since: Count
    programs: Annotated[list[tuple[int, _Word, _Word]], length(0, MAX_PROGRAMS), _DISTINCT]


class SavedMembers(NamedTuple):
    """The workload of each running process of a tree, kept across a restart of the daemon.

    /proc cannot always tell: a wrapper script may since have executed the real program.
    """

    boot: str
    members: list[tuple[_Word, int, str]]
    """A PID, its start time in ticks, and the name of its workload."""


class Undelivered(NamedTuple):
    """A row of the outbox: an announcement, and the receivers that wait for it."""

    order: Count
    to: list[str]
    announcement: Announcement


class LogPosition(NamedTuple):
    """The last line of events.jsonl that the outbox has seen, and a time when it had seen all."""

    checksum: _Word
    time: Seconds


class SavedReceivers(NamedTuple):
    """The receivers that ebph-notify last named."""

    receivers: Receivers
    progress: dict[str, Progress]
    position: LogPosition


@dataclass
class State:
    """Everything that the database holds, except its history."""

    incidents: dict[int, PackedIncident] = field(default_factory=dict)
    baselines: dict[str, Baseline] = field(default_factory=dict)
    pending_profiles: dict[int, bytes | None] = field(default_factory=dict)
    """Committed changes to profile files that may not have been made yet. None removes a file."""
    outbox: list[Undelivered] = field(default_factory=list)
    receivers: SavedReceivers | None = None
    last_incident_id: int = 0
    mutes: SavedMutes | None = None
    programs: SavedPrograms | None = None
    members: SavedMembers | None = None
    migration: tuple[float, float] | None = None
    """Until an older release's files are removed and its logs imported: the period to import."""

    def add(self, table: Table, row: Row) -> None:
        """Add a database row to the state. If it is not valid, raise DamagedError."""
        try:
            _READERS[table](self, *row)
        except InvalidError as error:
            raise DamagedError(str(error)) from None

    def _add_incident(self, number: int, row: bytes, details: bytes, closure: bytes | None) -> None:
        incident = checked(Incident, unpack(row))
        if incident["id"] != number:
            raise DamagedError(f"it holds incident {incident['id']}")
        for packed in (details, *([closure] if closure else [])):
            unpack(packed)
        self.incidents[number] = PackedIncident(incident, details, closure)

    def _add_baseline(self, name: str, content: bytes) -> None:
        self.baselines[name] = Baseline.from_fields(unpack(content))

    def _add_departures(self, workload: str, _incident: int, content: bytes) -> None:
        if baseline := self.baselines.get(workload):
            rows = checked(list[DepartureRow], unpack(content))
            baseline.departures.add(*(row.departure() for row in rows))

    def _add_undelivered(self, _key: str, content: bytes) -> None:
        self.outbox.append(checked(Undelivered, unpack(content)))

    def _add_list(self, name: str, content: bytes) -> None:
        if name not in _LISTS:
            raise DamagedError("its name is not known")
        setattr(self, name, checked(_LISTS[name], unpack(content)))

    def _add_profile(self, key: str, content: bytes | None) -> None:
        if not (isinstance(key, str) and key.isdecimal() and isinstance(content, bytes | None)):
            raise DamagedError("it is not a profile")
        self.pending_profiles[int(key)] = content


_LISTS: dict[str, Any] = {
    "last_incident_id": Count,
    "mutes": SavedMutes,
    "programs": SavedPrograms,
    "members": SavedMembers,
    "receivers": SavedReceivers,
    "migration": tuple[Seconds, Seconds] | None,
}
"""The rows of the table `lists`. Each holds the field of `State` with its name."""
_READERS: dict[Table, Callable[..., None]] = {
    "incidents": State._add_incident,
    "baselines": State._add_baseline,
    "departures": State._add_departures,
    "outbox": State._add_undelivered,
    "lists": State._add_list,
    "pending_profiles": State._add_profile,
}
