"""An incident as it is stored: the row that lists show, its details, and how it was closed."""

from dataclasses import astuple, dataclass, field
from typing import Annotated, Any, NamedTuple

from ebph.decoding import Count, From, Rule, Seconds, between
from ebph.model import rarity
from ebph.model.baselines.access import Access, Kind
from ebph.model.baselines.patterns import Use
from ebph.model.baselines.signs import RULES
from ebph.model.calls import name_of
from ebph.model.incident import MAX_MARKS, MAX_PAIRS
from ebph.model.pairs import WINDOW_CALLS, Call, PairSet, named
from ebph.model.state import ProfileKey
from ebph.model.triage.undo import (
    BaselineChange,
    Closure,
    EntryChange,
    Gains,
    ProfileChange,
    UndoRecord,
)
from ebph.store.packing import pack, unpack
from ebph.store.reading import checked
from ebph.wire.replies import Incident, NamedAccess

MAX_CLOSURE_BYTES = 1 << 20
"""If an incident's undo records are larger when packed, its accept cannot be undone."""

_Slot = Annotated[int, between(0, rarity.SLOTS - 1)]
_Distance = Annotated[int, between(1, WINDOW_CALLS)]


def _from_distances(rows: list[tuple[int, int, set[int]]]) -> PairSet:
    return {(call, earlier): sum(1 << it - 1 for it in found) for call, earlier, found in rows}


_Pairs = Annotated[PairSet, From(list[tuple[Call, Call, set[_Distance]]], _from_distances, "pairs")]


@dataclass
class ProgramFindings:
    """The pairs and the trigram slots that one program's profile lacked in an incident."""

    key: ProfileKey
    comm: str
    path: str
    sha256: str | None
    pairs: _Pairs
    trigrams: set[_Slot]


@dataclass
class Details:
    """The rest of an incident besides its row, mostly for `accept` and for its evidence."""

    pairs: _Pairs = field(default_factory=dict)
    trigrams: set[_Slot] = field(default_factory=set)
    others: list[ProgramFindings] = field(default_factory=list)
    """The pairs and trigrams of each other program in the incident."""
    refused: list[NamedAccess] = field(default_factory=list)
    """The accesses that were only attempts, and failed for lack of permission."""
    lead_up: list[str] = field(default_factory=list)
    """The names of the calls before its first finding."""
    marks: list[tuple[int, Seconds]] = field(default_factory=list)
    """The thread and time of each finding, used to mark those calls as new in the evidence."""

    def add(self, more: "Details") -> bool:
        """Merge further findings of the same program. Return whether all the pairs fitted.

        The first and the latest marks are kept.
        """
        # Each field is replaced and not changed in place, so that a shallow copy is enough.
        self.pairs, self.marks = dict(self.pairs), self.marks + more.marks
        self.trigrams = self.trigrams | more.trigrams
        for pair, distances in more.pairs.items():
            if pair in self.pairs or len(self.pairs) < MAX_PAIRS:
                self.pairs[pair] = self.pairs.get(pair, 0) | distances
        del self.marks[MAX_MARKS // 2 : -MAX_MARKS // 2]
        return more.pairs.keys() <= self.pairs.keys()


class PackedIncident(NamedTuple):
    """An incident as the daemon loads it. Its details stay packed until they are needed."""

    row: Incident
    details: bytes
    closure: bytes | None


def _plain_findings(findings: ProgramFindings | Details) -> dict[str, Any]:
    return {**vars(findings), "pairs": named(findings.pairs), "trigrams": sorted(findings.trigrams)}


def pack_details(details: Details) -> bytes:
    """An incident's details as they are stored."""
    return pack({**_plain_findings(details), "others": list(map(_plain_findings, details.others))})


def unpack_details(packed: bytes) -> Details:
    """The inverse of `pack_details`. May raise DamagedError."""
    return checked(Details, unpack(packed))


_PairBits = list[tuple[Call, Call, Annotated[int, between(0, 255)]]]
_RuleName = Annotated[str, Rule("the name of a rule", RULES.__contains__)]
_UseRow = tuple[Seconds, Seconds, tuple[int, ...], tuple[_RuleName, ...]]
_Use = Annotated[Use, From(_UseRow, lambda row: Use(*row), "the use of an entry")]


class _ProfileRow(NamedTuple):
    key: ProfileKey
    path: str
    sha256: str | None
    is_newest: bool
    train: _PairBits
    test: _PairBits
    trigrams: list[tuple[_Slot, Annotated[int, between(0, rarity.COMMON - 1)]]]

    def change(self) -> ProfileChange:
        train, test = ({(a, b): bits for a, b, bits in rows} for rows in (self.train, self.test))
        return ProfileChange(*self[:4], Gains(train, test, dict(self.trigrams)))


class _UndoRow(NamedTuple):
    time: Seconds
    profiles: list[_ProfileRow]
    changes: list[tuple[Kind, str, _Use | None, _Use | None]]
    accesses: list[Access]

    def record(self) -> UndoRecord:
        baseline = BaselineChange([EntryChange(*it) for it in self.changes], self.accesses)
        return UndoRecord(self.time, [it.change() for it in self.profiles], baseline)


class _ClosureRow(NamedTuple):
    undo_records: list[_UndoRow] | None
    repeats: list[Count]
    repeat_of: list[Count]


def _plain_profile(change: ProfileChange) -> list[object]:
    train, test = (
        [(name_of(call), name_of(earlier), bits) for (call, earlier), bits in pairs.items()]
        for pairs in (change.gains.train, change.gains.test)
    )
    return [*change[:-1], train, test, list(change.gains.trigrams.items())]


def _plain_record(record: UndoRecord) -> list[object]:
    changes = [
        [kind, text, before and astuple(before), after and astuple(after)]
        for kind, text, before, after in record.baseline.changes
    ]
    profiles = list(map(_plain_profile, record.profiles))
    return [record.time, profiles, changes, record.baseline.accesses]


def pack_closure(closure: Closure) -> bytes:
    """A closure as it is stored."""
    records = closure.undo_records
    return pack(
        [
            None if records is None else list(map(_plain_record, records)),
            closure.repeats,
            closure.repeat_of,
        ]
    )


def unpack_closure(packed: bytes) -> Closure:
    """The inverse of `pack_closure`. May raise DamagedError."""
    rows, repeats, repeat_of = checked(_ClosureRow, unpack(packed))
    return Closure(None if rows is None else [it.record() for it in rows], repeats, repeat_of)
