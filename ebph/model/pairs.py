"""Windows, and sets of lookahead pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from ebph.decoding import From
from ebph.model.calls import code_of, name_of

WINDOW_CALLS = 8
_DISTANCES = [[i + 1 for i in range(WINDOW_CALLS) if bits >> i & 1] for bits in range(256)]
_ALLOCATING = "brk", "madvise", "mmap", "munmap"
_LOCKING = "futex", "sched_yield", "nanosleep", "clock_nanosleep", "pselect6", "kill"
ANYWHERE = frozenset(map(code_of, _ALLOCATING + _LOCKING))
"""Calls that can come at any point.

Allocators make them, and so do locks when they back off or wake a waiter.
"""

Window = tuple[int, ...]
"""A thread's last calls, newest first."""

PairSet = dict[tuple[int, int], int]
"""Maps (call, earlier call) to a byte in which bit d - 1 is set for each distance d."""

Call = Annotated[int, From(str, code_of, "the name of a call")]
"""The code of a call, which is stored as its name."""


def slide(window: Window, call: int) -> Window:
    """The window after one more call."""
    return (call, *window[: WINDOW_CALLS - 1])


def missing_pairs(pairs: PairSet, window: Window, call: int) -> int:
    """The pairs of `call` that the set lacks, as a bit for each distance."""
    missing, bit = 0, 1
    for earlier in window:
        missing |= bit & ~pairs.get((call, earlier), 0)
        bit <<= 1
    return missing


def is_new_step(window: Window, call: int, missing: int) -> bool:
    """Whether a call makes a new step: a new pair at distance 1, with no call from ANYWHERE."""
    return bool(missing & 1) and ANYWHERE.isdisjoint((call, window[0]))


def is_new_call(pairs: PairSet, call: int) -> bool:
    """Whether a call is new: no pair in the set ends with it."""
    return all(later != call for later, _ in pairs)


def add_pairs(pairs: PairSet, window: Window, call: int) -> int:
    """Add the pairs of `call`, and return those that were new."""
    missing = missing_pairs(pairs, window, call)
    add_distances(pairs, window, call, missing)
    return missing


def add_distances(pairs: PairSet, window: Window, call: int, bits: int) -> PairSet:
    """Add the pairs of `call` at the distances in `bits`, and return the set."""
    for distance in distances(bits):
        key = call, window[distance - 1]
        pairs[key] = pairs.get(key, 0) | 1 << distance - 1
    return pairs


def without(pairs: PairSet, others: PairSet) -> PairSet:
    """The pairs that are in `pairs` but not in `others`."""
    return {key: left for key, bits in pairs.items() if (left := bits & ~others.get(key, 0))}


def distances(bits: int) -> list[int]:
    """The distances whose bits are set in a byte."""
    return list(_DISTANCES[bits])


@dataclass(frozen=True)
class PairTable:
    """A profile's pairs in a form that is compact and quick to copy: a square table per set."""

    calls: tuple[int, ...] = ()
    train: bytes = b""
    test: bytes = b""
    trigrams: bytes = b""
    """The trigram counters, as `rarity.pack` gives them."""

    @classmethod
    def from_sets(cls, train: PairSet, test: PairSet, trigrams: bytes = b"") -> "PairTable":
        """Build the tables from a training set and a testing set."""
        calls = tuple(sorted({call for key in (*train, *test) for call in key}))
        cells = [(call, earlier) for call in calls for earlier in calls]
        tables = [bytes(pairs.get(key, 0) for key in cells) for pairs in (train, test)]
        return cls(calls, tables[0], tables[1], trigrams)

    def sets(self) -> tuple[PairSet, PairSet]:
        """The training and the testing set."""
        return dict(self._entries(self.train)), dict(self._entries(self.test))

    def _entries(self, table: bytes) -> Iterator[tuple[tuple[int, int], int]]:
        for index, bits in enumerate(table):
            if bits:
                row, column = divmod(index, len(self.calls))
                yield (self.calls[row], self.calls[column]), bits


def count_pairs(table: bytes) -> int:
    """How many pairs one table of a PairTable holds."""
    return int.from_bytes(table, "little").bit_count()


def named(pairs: PairSet) -> list[tuple[str, str, list[int]]]:
    """A set as users see it: call, earlier call and distances."""
    return sorted((name_of(a), name_of(b), distances(bits)) for (a, b), bits in pairs.items())
