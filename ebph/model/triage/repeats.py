"""Repeats: open incidents whose findings are all contained in incidents that are being closed."""

from collections.abc import Hashable, Set
from typing import NamedTuple

from ebph.model.incident import SEVERITIES, Severity


class Findings(NamedTuple):
    """All that an incident found."""

    id: int
    severity: Severity
    items: Set[Hashable]
    """Each pair, trigram, exec and access, with its program or workload."""
    is_whole: bool = True
    """False if the incident had no room for some items. Then it is never a repeat."""


class _Sources(NamedTuple):
    """Among the closed incidents with an item: the first, the most severe, and its rank."""

    first: int
    most_severe: int
    rank: int


class RepeatIndex:
    """An index of the findings of the incidents that are being closed, to detect repeats."""

    def __init__(self) -> None:
        self._sources: dict[Hashable, _Sources] = {}

    def add(self, closed: Findings) -> None:
        """Add an incident that is being closed."""
        rank = SEVERITIES.index(closed.severity)
        own = _Sources(closed.id, closed.id, rank)
        for item in closed.items:
            known = self._sources.setdefault(item, own)
            if rank > known.rank:
                self._sources[item] = own._replace(first=known.first)

    def repeated_by(self, other: Findings) -> list[int]:
        """The IDs of the closed incidents that `other` repeats; empty if it is not a repeat.

        Each of its items must be in a closed incident that is at least as severe.
        """
        rank, numbers = SEVERITIES.index(other.severity), set[int]()
        for item in other.items if other.is_whole else ():
            sources = self._sources.get(item)
            if not sources or sources.rank < rank:
                return []
            numbers |= {sources.first, sources.most_severe}
        return sorted(numbers)
