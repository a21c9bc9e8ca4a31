"""The base class for sets of patterns, and the limits on entries.

What a set covers depends only on which accesses it has learnt, and not on their order. So an access
is learnt even if it is already covered, because it may count towards a wildcard.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ebph.model.baselines.access import Access, Kind

MANY = 8
"""When there are more names, folders, ports or addresses than this, a wildcard replaces them."""
MAX_ENTRIES: dict[Kind, int] = {
    "run": 500,
    "load": 1000,
    "read": 2000,
    "write": 1000,
    "connect": 500,
    "listen": 200,
    "privilege": 100,
}
"""A learning kind that passes its limit becomes open. A command that would pass it is refused."""
_CHARACTERS_PER_ENTRY = 256


@dataclass(slots=True)
class Use:
    """An entry's first and last use, samples and waived rules.

    The kernel caches accesses for up to an hour, so `last` is accurate only to an hour.
    """

    first: float
    last: float
    samples: tuple[int, ...] = ()
    """Checksums of the first few names with this shape; for a program, of its general shape."""
    grants: tuple[str, ...] = ()
    """The first-minute rules that an operator has waived for it."""

    def absorb(self, other: Self) -> None:
        """Merge in the use of another copy of this entry, or of an entry that this one replaces."""
        self.first = min(self.first, other.first)
        self.last = max(self.last, other.last)
        self.samples = tuple(sorted({*self.samples, *other.samples}))[: MANY + 1]
        self.grants = tuple(sorted({*self.grants, *other.grants}))


def checksum(text: str) -> int:
    """A checksum of a text. Unlike `hash`, it is the same in every process."""
    return zlib.crc32(text.encode(errors="surrogatepass"))


def room_for(text: str) -> int:
    """How many entries a text counts as, so that a limit on entries also limits memory."""
    return 1 + len(text) // _CHARACTERS_PER_ENTRY


class Patterns:
    """A set of entries, keyed by text. In this base class, an entry covers only its own object."""

    def __init__(self) -> None:
        self.uses: dict[str, Use] = {}
        self.size = 0
        self.changes = 0

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        return self.uses.get(access.object)

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Add an entry that covers an access."""
        self.include(access.object, Use(now, now, grants=grants))

    def parse(self, text: str) -> str:
        """Turn an operator's text into an entry. Raises ValueError if the text is invalid."""
        return text

    def shown(self, text: str) -> str:
        """An entry as it is displayed."""
        return text

    def is_redundant(self, text: str) -> bool:
        """Whether an entry is covered by another entry, and so need not be shown."""
        return False

    def include(self, text: str, use: Use) -> None:
        """Add an entry, and any wildcard that it completes."""
        self.put(text, use)

    def put(self, text: str, use: Use) -> None:
        """Add an entry without forming wildcards. If it exists, merge in the use."""
        known = self.uses.get(text)
        if known is None:
            self.uses[text] = use
            self.size += room_for(text)
            self.changes += 1
            self._index(text)
            return
        before = (known.samples, known.grants)
        known.absorb(use)
        if before != (known.samples, known.grants):
            self.changes += 1

    def drop(self, text: str) -> Use:
        """Remove an entry, and return its use."""
        self.size -= room_for(text)
        self.changes += 1
        self._unindex(text)
        return self.uses.pop(text)

    def _replace(self, texts: Iterable[str], wildcard: str, use: Use) -> None:
        """Replace some entries with the wildcard that covers them."""
        for text in list(texts):
            use.absorb(self.drop(text))
        use.samples = ()
        self.put(wildcard, use)

    def _index(self, text: str) -> None:
        """Called for each new entry. Subclasses that keep an index override it."""

    def _unindex(self, text: str) -> None:
        """Called for each entry that is removed."""
