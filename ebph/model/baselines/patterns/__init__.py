"""A set of patterns for one kind of access, and what those of all kinds have in common.

What a set of patterns covers depends only on which accesses it has learnt, and not on their order.
So an access is learnt even if something else covers it already: it may count towards a wildcard.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ebph.model.baselines.access import Access, Kind

MANY = 8
"""More names, folders, ports or addresses than this become a wildcard."""
MAX_ENTRIES: dict[Kind, int] = {
    "run": 500,
    "load": 1000,
    "read": 2000,
    "write": 1000,
    "connect": 500,
    "listen": 200,
    "privilege": 100,
}
"""A learning kind that passes its limit is open."""
MAX_OBJECT = 1024
"""Of a longer object, only the end is judged."""
_CHARACTERS_PER_ENTRY = 256


@dataclass(slots=True)
class Use:
    """What is known of an entry besides its text."""

    first: float
    last: float
    samples: tuple[int, ...] = ()
    """Checksums of the first few names that had its shape; for a program, of its wider shape."""
    grants: tuple[str, ...] = ()
    """The first-minute rules that an operator has waived for it."""

    def absorb(self, other: Self) -> None:
        """Take in the use of the same entry elsewhere, or of one that this replaces."""
        self.first = min(self.first, other.first)
        self.last = max(self.last, other.last)
        self.samples = tuple(sorted({*self.samples, *other.samples}))[: MANY + 1]
        self.grants = tuple(sorted({*self.grants, *other.grants}))


def checksum(text: str) -> int:
    """A number that tells a text from others, and is the same in every run."""
    return zlib.crc32(text.encode(errors="surrogatepass"))


def room_for(text: str) -> int:
    """How many entries a text counts as, so that a limit on entries also limits memory."""
    return 1 + len(text) // _CHARACTERS_PER_ENTRY


class Patterns:
    """Entries by their text. As it stands, an entry covers only the object that it names."""

    def __init__(self) -> None:
        self.uses: dict[str, Use] = {}
        self.size = 0
        self.changes = 0

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        return self.uses.get(access.object)

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Cover an access from now on."""
        self.include(access.object, Use(now, now, grants=grants))

    def parse(self, text: str) -> str:
        """The entry that a person means; ValueError says what is wrong with the text."""
        return text

    def shown(self, text: str) -> str:
        """An entry as a person sees it."""
        return text

    def is_redundant(self, text: str) -> bool:
        """Whether another entry says all that one does, so that it need not be shown."""
        return False

    def include(self, text: str, use: Use) -> None:
        """Add an entry, and any wildcard that it completes."""
        self.put(text, use)

    def put(self, text: str, use: Use) -> None:
        """Add just an entry, or more use of it."""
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
        """Take an entry out."""
        self.size -= room_for(text)
        self.changes += 1
        self._unindex(text)
        return self.uses.pop(text)

    def _replace(self, texts: Iterable[str], wildcard: str, use: Use) -> None:
        """Put a wildcard in the place of the entries that it covers."""
        for text in list(texts):
            use.absorb(self.drop(text))
        use.samples = ()
        self.put(wildcard, use)

    def _index(self, text: str) -> None:
        """Called for each new entry, for kinds that keep an index."""

    def _unindex(self, text: str) -> None:
        """Called for each entry that goes."""
