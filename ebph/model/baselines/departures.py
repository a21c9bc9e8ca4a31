"""The new accesses that have been reported, so that each is reported once and then counted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from ebph.model.baselines import shapes
from ebph.model.baselines.access import KINDS, Access, Kind
from ebph.model.baselines.patterns.sockets import endpoint_of
from ebph.model.baselines.signs import Rule, first_minute, severity_of
from ebph.model.incident import Severity

MAX_DEPARTURES = 512
"""Of each kind. Beyond it, the oldest of the mildest is forgotten, and may be reported again."""
MAX_ALIKE = 4
"""How many departures that differ only in a generated name are told apart."""

_Key = tuple[str, Rule | None]


@dataclass(slots=True)
class Departure:
    """An access outside the baseline, as it was first made."""

    access: Access
    first_time: float
    last_time: float
    count: int = 1
    incident: int | None = None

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
    """What is the same for accesses that differ only in a generated name, and are as grave."""
    text = endpoint_of(access)
    if text.startswith(("/", "@", "...", "memfd:")):
        names = shapes.escape(text).split("/")
        fold = shapes.fold_numbers if text.startswith("/proc/") else shapes.fold_ids
        text = "/".join(shapes.shape_of(name, fold) for name in names)
    return f"{severity_of(access)} {text}", first_minute(access, is_login=False)


class Departures:
    """A baseline's departures, oldest first."""

    def __init__(self) -> None:
        self._kinds: dict[Kind, dict[_Key, list[Departure]]] = {}
        self._counts = dict.fromkeys(KINDS, 0)
        self.forgotten = 0

    def __iter__(self) -> Iterator[Departure]:
        groups = (group for table in self._kinds.values() for group in table.values())
        return iter(sorted((it for group in groups for it in group), key=lambda it: it.first_time))

    def find(self, access: Access) -> Departure | None:
        """The departure that an access repeats."""
        alike = self._kinds.get(access.kind, {}).get(_key(access), [])
        for departure in alike:
            if endpoint_of(departure.access) == endpoint_of(access):
                return departure
        return alike[-1] if len(alike) >= MAX_ALIKE else None

    def naming(self, access: Access) -> list[Departure]:
        """The departures with an access's kind and object, whatever else is known of it."""
        groups = self._kinds.get(access.kind, {}).values()
        return [it for group in groups for it in group if it.object == access.object]

    def add(self, departure: Departure) -> None:
        """Remember a departure."""
        table = self._kinds.setdefault(departure.kind, {})
        if self._counts[departure.kind] >= MAX_DEPARTURES:
            harmless = (key for key in table if key[0].startswith("low "))
            key = next(harmless, next(iter(table)))
            self._remove(key, table[key][0])
            self.forgotten += 1
        table.setdefault(_key(departure.access), []).append(departure)
        self._counts[departure.kind] += 1

    def remove(self, departure: Departure) -> None:
        """Forget a departure."""
        self._remove(_key(departure.access), departure)

    def _remove(self, key: _Key, departure: Departure) -> None:
        table = self._kinds[departure.kind]
        table[key].remove(departure)
        if not table[key]:
            del table[key]
        self._counts[departure.kind] -= 1
