"""Repeats: open incidents that say nothing but what some closed ones say."""

from collections.abc import Hashable, Set
from typing import NamedTuple

from ebph.model.incident import SEVERITIES, Severity


class Findings(NamedTuple):
    """All that an incident found."""

    id: int
    severity: Severity
    items: Set[Hashable]
    """Each pair, trigram, exec and access, together with the program or workload that it is of."""
    is_whole: bool = True
    """It had room to list them all."""


class _Sources(NamedTuple):
    """Of the closed incidents that have an item: the first, and the gravest with its rank."""

    first: int
    most_severe: int
    rank: int


class RepeatIndex:
    """What the incidents that are being closed have found between them."""

    def __init__(self) -> None:
        self._sources: dict[Hashable, _Sources] = {}

    def add(self, closed: Findings) -> None:
        """Take in an incident that is being closed."""
        rank = SEVERITIES.index(closed.severity)
        own = _Sources(closed.id, closed.id, rank)
        for item in closed.items:
            known = self._sources.setdefault(item, own)
            if rank > known.rank:
                self._sources[item] = own._replace(first=known.first)

    def repeated_by(self, other: Findings) -> list[int]:
        """The closed incidents that another is a repeat of; none if it is no repeat.

        Each of its items must be in a closed incident that is at least as grave.
        """
        rank, numbers = SEVERITIES.index(other.severity), set[int]()
        for item in other.items if other.is_whole else ():
            sources = self._sources.get(item)
            if not sources or sources.rank < rank:
                return []
            numbers |= {sources.first, sources.most_severe}
        return sorted(numbers)
