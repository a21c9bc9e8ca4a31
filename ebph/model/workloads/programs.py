"""The programs that the host has run."""

import hashlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import NamedTuple

from ebph.model.eviction import Item, after_making_room, to_evict

MAX_PROGRAMS = 32_768
"""Past this, programs are evicted. An evicted program can be reported as new again."""
_SECOND = 10**9
_HOUR_SECONDS = 3600
_MAX_SECONDS = 2**32 - 1


class Program(NamedTuple):
    """A path that was run."""

    digest: int
    user: int
    """The user who ran it first. It counts against that user when entries are evicted."""
    last_run: int
    """In seconds."""


def _digest(path: str) -> int:
    hashed = hashlib.blake2b(path.encode(errors="surrogatepass"), digest_size=8)
    return int.from_bytes(hashed.digest(), "big")


class KnownPrograms:
    """A set of paths, in 16 bytes each. Times are in nanoseconds since 1970.

    When it is full, it evicts the least recently run paths of the user who has the most.
    """

    def __init__(
        self, since: int, programs: Iterable[Program] = (), limit: int = MAX_PROGRAMS
    ) -> None:
        self.since = since
        """When recording began."""
        self.version = 0
        """Rises when there is something to save: a new path, or a path's first run this hour."""
        self.evicted = 0
        self._limit = limit
        self._digests, self._users, self._last_runs = array("Q"), array("I"), array("I")
        for program in sorted(programs):
            self._insert(len(self), program)

    def __len__(self) -> int:
        return len(self._digests)

    def __iter__(self) -> Iterator[Program]:
        return map(Program, self._digests, self._users, self._last_runs)

    def meet(self, path: str, user: int, now: int, wait: int) -> bool:
        """Note that a path was run. True if it never was before, and `wait` has passed."""
        digest, second = _digest(path), min(max(now // _SECOND, 0), _MAX_SECONDS)
        at = bisect_left(self._digests, digest)
        if at < len(self) and self._digests[at] == digest:
            if second // _HOUR_SECONDS != self._last_runs[at] // _HOUR_SECONDS:
                self.version += 1
            self._last_runs[at] = second
            return False
        if len(self) >= self._limit:
            self._make_room()
        self._insert(bisect_left(self._digests, digest), Program(digest, user, second))
        self.version += 1
        return now - self.since >= wait

    def _insert(self, at: int, program: Program) -> None:
        for column, value in zip(self._columns(), program, strict=True):
            column.insert(at, value)

    def _columns(self) -> "tuple[array[int], ...]":
        return self._digests, self._users, self._last_runs

    def _make_room(self) -> None:
        runs = enumerate(zip(self._users, self._last_runs, strict=True))
        items = {at: Item(user, user, worth=last_run) for at, (user, last_run) in runs}
        evicted = set(to_evict(items, after_making_room(self._limit)))
        self.evicted += len(evicted)
        stays = [at not in evicted for at in range(len(self))]
        for column in self._columns():
            column[:] = array(column.typecode, compress(column, stays))
