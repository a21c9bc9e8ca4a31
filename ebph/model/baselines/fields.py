"""The stored form of a baseline: JSON-compatible values, and the types that validate them."""

import re
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

from ebph.decoding import Count, Rule, Seconds, between, length
from ebph.model.baselines.access import KINDS, MAX_OBJECT, Access, Kind, WorkloadKind
from ebph.model.baselines.acts import ACTS
from ebph.model.baselines.departures import MAX_DEPARTURES, Departure
from ebph.model.baselines.patterns import MAX_ENTRIES, Use
from ebph.model.baselines.patterns.entries import Entries
from ebph.model.baselines.progress import Progress
from ebph.model.baselines.signs import RULES
from ebph.model.state import Response

MAX_TEXT = 8 * MAX_OBJECT
"""The longest entry. Escaping can turn one character of an object into seven."""
MAX_ORDERS = 64
"""How many different orders a baseline counts. A phase of any further one teaches nothing."""
_FLAGS = tuple(name for name, default in Access._field_defaults.items() if default is False)
_SAMPLES = Rule("a list of checksums", re.compile(r"(?:[0-9a-f]{8}){0,9}").fullmatch)
_RULE_NAMES = Rule("a list of rules", lambda text: all(it in RULES for it in text.split()))
_ACT_NAME = Rule("a sensitive act", lambda text: not text or text in ACTS)
_FLAG_NAMES = Rule("a list of flags", lambda text: all(it in _FLAGS for it in text.split()))


def most_entries(kind: Kind) -> int:
    """How many entries a kind may reach by accepting and merging."""
    return 2 * MAX_ENTRIES[kind]


class EntryRow(NamedTuple):
    """An entry with its `Use`."""

    text: Annotated[str, length(0, MAX_TEXT, "characters")]
    first: Seconds
    last: Seconds
    samples: Annotated[str, _SAMPLES] = ""
    """Eight hexadecimal digits for each checksum."""
    grants: Annotated[str, _RULE_NAMES] = ""

    def use(self) -> Use:
        """The entry's times of use, samples and waived rules."""
        samples = tuple(int(self.samples[at : at + 8], 16) for at in range(0, len(self.samples), 8))
        return Use(self.first, self.last, samples, tuple(sorted(set(self.grants.split()))))


class DepartureRow(NamedTuple):
    """A departure with its access."""

    kind: Kind
    object: Annotated[str, length(0, MAX_OBJECT, "characters")]
    mode: Annotated[int, between(0, 0xFFFF)]
    owner: Count
    user: Count
    flags: Annotated[str, _FLAG_NAMES]
    """The names of the access's boolean fields that are true, separated by spaces."""
    first_time: Seconds
    last_time: Seconds
    times: Count
    incident: Count | None
    has_others: bool = False
    account: Annotated[str, length(0, MAX_OBJECT, "characters")] = ""
    act: Annotated[str, _ACT_NAME] = ""

    def departure(self) -> Departure:
        """The departure that this row stores."""
        flags: dict[str, Any] = dict.fromkeys(self.flags.split(), True)
        access = Access(self.kind, self.object, mode=self.mode, owner=self.owner, user=self.user)
        return Departure(access._replace(**flags, account=self.account, act=self.act), *self[-7:-2])


@dataclass(kw_only=True)
class KindFields(Progress):
    """The life cycle and the entries of one kind of access."""

    entries: list[EntryRow]

    def progress(self) -> Progress:
        """The life cycle fields, without the entries."""
        return Progress(*(getattr(self, field.name) for field in fields(Progress)))


class BaselineFields(TypedDict):
    """A whole baseline."""

    name: Annotated[str, length(1, MAX_TEXT, "characters")]
    workload_kind: WorkloadKind
    created: Seconds
    locked: bool
    response: Response
    kinds: Annotated[dict[Kind, KindFields], length(len(KINDS), len(KINDS), "kinds")]
    orders: NotRequired[Annotated[dict[str, Count], length(0, MAX_ORDERS, "orders")]]
    caught_up: NotRequired[Annotated[float, between(0, 1)]]
    departures: Annotated[list[DepartureRow], length(0, len(KINDS) * MAX_DEPARTURES)]


def of_kind(progress: Progress, patterns: Entries) -> dict[str, Any]:
    """The stored form of one kind, which decodes as `KindFields`."""
    entries = []
    for text, use in sorted(patterns.uses().items()):
        row = [text, use.first, use.last]
        if use.samples or use.grants:
            row += ["".join(f"{it:08x}" for it in use.samples), " ".join(use.grants)]
        entries.append(row)
    return {**asdict(progress), "entries": entries}


def of_departure(departure: Departure) -> list[Any]:
    """The stored form of a departure, which decodes as a `DepartureRow`."""
    access = departure.access
    flags = " ".join(name for name in _FLAGS if getattr(access, name))
    facts = [access.kind, access.object, access.mode, access.owner, access.user, flags]
    row = [*facts, departure.first_time, departure.last_time, departure.count, departure.incident]
    rest = [departure.has_others, access.account, access.act]
    return row + rest if any(rest) else row
