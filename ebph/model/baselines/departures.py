"""Departures: the new accesses that have been reported. Each is reported once and then counted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from ebph.model.baselines import shapes
from ebph.model.baselines.access import KINDS, Access, Kind, set_id_bits, truncated
from ebph.model.baselines.patterns.sockets import endpoint_of
from ebph.model.baselines.signs import Rule, first_minute, severity_of
from ebph.model.eviction import after_making_room, incident_item, to_evict
from ebph.model.incident import Severity

MAX_DEPARTURES = 512
"""The limit for each kind of access. A departure that is evicted may be reported again."""
MAX_ALIKE = 4
"""How many departures that differ only in a generated name are kept separately.

Further ones are counted under the last. High-severity departures are not grouped; see `_key`.
"""


class _Key(NamedTuple):
    """What the departures that differ only in a generated name have in common."""

    shape: str
    severity: Severity
    rule: Rule | None
    refused: bool
    set_id_bits: int


@dataclass(slots=True)
class Departure:
    """An access that is not in the baseline, with the details of its first occurrence."""

    access: Access
    first_time: float
    last_time: float
    count: int = 1
    incident: int | None = None
    has_others: bool = False
    """`count` includes accesses to other objects that differ only in a generated name."""

    def names(self, access: Access) -> bool:
        """Whether an access is to this departure's own object, and not just to a similar one."""
        return endpoint_of(self.access) == endpoint_of(access)

    @property
    def kind(self) -> Kind:
        """The kind of its access."""
        return self.access.kind

    @property
    def object(self) -> str:
        """The object of its access."""
        return self.access.object

    @property
    def severity(self) -> Severity:
        """How severe its access is."""
        return severity_of(self.access)


@lru_cache(maxsize=8)
def _key(access: Access) -> _Key:
    """The key that groups accesses that differ only in a generated name.

    Each high-severity access has its own key, except that PIDs under /proc are always ignored,
    because they are short-lived.
    """
    text, severity = endpoint_of(access), severity_of(access)
    is_of_process = text.startswith("/proc/")
    if text.startswith(("/", "@", "...", "memfd:")) and (severity != "high" or is_of_process):
        fold = shapes.fold_numbers if is_of_process else shapes.fold_ids
        names = pairwise(["", *shapes.escape(text).split("/")])
        text = "/".join(shapes.shape_within(parent, name, fold) for parent, name in names)
    rule = first_minute(access)
    return _Key(text, severity, rule, access.refused, set_id_bits(access))


class Departures:
    """A baseline's departures, oldest first."""

    def __init__(self) -> None:
        self._kinds: dict[Kind, dict[_Key, list[Departure]]] = {}
        self._counts = dict.fromkeys(KINDS, 0)
        self.evicted = 0

    def __iter__(self) -> Iterator[Departure]:
        groups = (group for table in self._kinds.values() for group in table.values())
        return iter(sorted((it for group in groups for it in group), key=lambda it: it.first_time))

    def record(self, access: Access, now: float) -> Literal["new", "repeat", "alike"]:
        """Count an access under the departure that it repeats, or else add a departure."""
        if not (known := self._repeated_by(access)):
            self.add(Departure(access, now, now))
            return "new"
        known.count += 1
        known.last_time = now
        if known.names(access):
            return "repeat"
        known.has_others = True
        return "alike"

    def count_repeats(self, access: Access, repeats: int, now: float) -> None:
        """Add the repeats of a departure that the kernel counted without sending events."""
        if repeats > 0 and (departure := self._find(access)):
            departure.count += repeats
            departure.last_time = now

    def has(self, access: Access) -> bool:
        """Whether an access is a departure already, by its own object."""
        departure = self._repeated_by(access)
        return bool(departure and departure.names(access))

    def act_reported_for(self, access: Access) -> str:
        """The sensitive act as which an access's object has been reported, if any."""
        same = (it.access for it in self.naming(truncated(access)))
        return next((it.act for it in same if it.act and it.refused == access.refused), "")

    def incidents_of_act(self, act: str) -> set[int | None]:
        """The incidents that reported a class of sensitive act."""
        return {it.incident for it in self if it.access.act == act}

    def note_incident(self, access: Access, number: int) -> None:
        """Record which incident reported a departure."""
        if departure := self._find(access):
            departure.incident = number

    def incident_of(self, access: Access) -> int | None:
        """The ID of the incident that reported a departure."""
        departure = self._find(access)
        return departure.incident if departure else None

    def by_incident(self) -> dict[int | None, list[Departure]]:
        """The departures, grouped by the incident that reported them."""
        groups: dict[int | None, list[Departure]] = {}
        for departure in self:
            groups.setdefault(departure.incident, []).append(departure)
        return groups

    def _find(self, access: Access) -> Departure | None:
        access = truncated(access)
        return self._repeated_by(access) or next(iter(self.naming(access)), None)

    def _repeated_by(self, access: Access) -> Departure | None:
        alike = self._kinds.get(access.kind, {}).get(_key(access), [])
        for departure in alike:
            if departure.names(access):
                return departure
        return alike[-1] if len(alike) >= MAX_ALIKE else None

    def naming(self, access: Access) -> list[Departure]:
        """The departures with an access's kind and object, whatever their other details."""
        groups = self._kinds.get(access.kind, {}).values()
        return [it for group in groups for it in group if it.object == access.object]

    def add(self, *departures: Departure) -> None:
        """Remember departures."""
        for departure in departures:
            table = self._kinds.setdefault(departure.kind, {})
            if self._counts[departure.kind] >= MAX_DEPARTURES:
                self._make_room(table)
            table.setdefault(_key(departure.access), []).append(departure)
            self._counts[departure.kind] += 1

    def _make_room(self, table: dict[_Key, list[Departure]]) -> None:
        """Evict the least severe departures of one kind, oldest first."""
        held = [(key, departure) for key, group in table.items() for departure in group]
        items = {at: incident_item(None, None, key.severity) for at, (key, _) in enumerate(held)}
        for at in to_evict(items, after_making_room(MAX_DEPARTURES)):
            self._remove(*held[at])
            self.evicted += 1

    def forget(self, access: Access) -> None:
        """Forget an access's departure, so that the access is reported when it comes again."""
        if departure := self._find(access):
            self._remove(_key(departure.access), departure)

    def forget_if(self, is_done: Callable[[Departure], bool]) -> None:
        """Forget the departures that pass a test."""
        for departure in filter(is_done, self):
            self._remove(_key(departure.access), departure)

    def forget_unless_open(self, is_open: Callable[[int | None], bool]) -> None:
        """Forget the departures whose incident is not open."""
        self.forget_if(lambda it: not is_open(it.incident))

    def _remove(self, key: _Key, departure: Departure) -> None:
        table = self._kinds[departure.kind]
        table[key].remove(departure)
        if not table[key]:
            del table[key]
        self._counts[departure.kind] -= 1
