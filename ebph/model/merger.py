"""Merging any number of profiles one at a time, so that memory use does not grow.

A file of a few kilobytes can hold millions of pairs, so this works on whole rows and not on single
pairs.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable

from ebph.model import rarity
from ebph.model.pairs import PairSet, PairTable
from ebph.model.profile import Status
from ebph.model.state import State

Combine = Callable[[Iterable[int]], int]
Learning = tuple[State, PairTable]
Rows = dict[int, int]
"""A set of pairs: for each call, an integer whose byte N holds the distances from call N."""

_COUNTS = "count", "train_count", "execs", "normal_count", "trigram_count"
_MAX_COUNT = 1 << 62
_TRIGRAM_BYTES = rarity.SLOTS // 2
_LOW_HALVES = int.from_bytes(b"\x0f" * _TRIGRAM_BYTES, "little")


def rows_of(calls: tuple[int, ...], table: bytes) -> Rows:
    """One of the tables of a PairTable, as rows."""
    size, width = len(calls), max(calls, default=0) + 1
    grid = bytearray(size * width)
    for column, earlier in enumerate(calls):
        grid[earlier::width] = table[column::size]
    rows = (int.from_bytes(grid[at : at + width], "little") for at in range(0, len(grid), width))
    return {call: row for call, row in zip(calls, rows, strict=True) if row}


def _bytes_of(row: int) -> bytes:
    return row.to_bytes((row.bit_length() + 7) // 8, "little")


def only_in(rows: Rows, others: Rows) -> PairSet:
    """The pairs that are in `rows` but not in `others`."""
    return {
        (call, earlier): bits
        for call, row in rows.items()
        for earlier, bits in enumerate(_bytes_of(row & ~others.get(call, 0)))
        if bits
    }


def _table_of(train: Rows, test: Rows, trigrams: bytes) -> PairTable:
    columns = _bytes_of(functools.reduce(operator.or_, [*train.values(), *test.values()], 0))
    calls = sorted({*train, *test, *(earlier for earlier, bits in enumerate(columns) if bits)})
    size, width = len(calls), max(calls, default=0) + 1

    def square(rows: Rows) -> bytes:
        grid = b"".join(rows.get(call, 0).to_bytes(width, "little") for call in calls)
        table = bytearray(size * size)
        for column, earlier in enumerate(calls):
            table[column::size] = grid[earlier::width]
        return bytes(table)

    return PairTable(tuple(calls), square(train), square(test), trigrams)


def _add_rows(rows: Rows, more: Rows) -> None:
    for call, row in more.items():
        rows[call] = rows.get(call, 0) | row


@functools.cache
def _combined_halves(combine: Combine) -> bytes:
    """A translation table from each byte to its two 4-bit trigram counters, combined."""
    return bytes(min(combine(divmod(byte, 16)), rarity.COMMON) for byte in range(256))


def _combine_trigrams(one: int, other: int, combine: Combine) -> int:
    """Combine two packed trigram tables, each given as one integer, counter by counter."""
    joined = 0
    for shift in (0, 4):
        side_by_side = (one >> shift & _LOW_HALVES) << 4 | other >> shift & _LOW_HALVES
        counters = _bytes_of(side_by_side).translate(_combined_halves(combine))
        joined |= int.from_bytes(counters, "little") << shift
    return joined


class Merger:
    """Merges profiles, joining their counts with `combine`.

    If any profile is normal or locked, only such profiles contribute to the testing set.
    """

    def __init__(self, combine: Combine = sum) -> None:
        self._combine = combine
        self._lead = State(train_count=-1), PairTable()
        """The profile with the most training. Normal and locked profiles are preferred."""
        self._any_normal = False
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._train: Rows = {}
        self._test: Rows = {}
        self._trigrams = 0

    def add(self, state: State, table: PairTable, times: int = 1) -> None:
        """Add a profile. Its counts are multiplied by `times`."""
        testing, lead = state.status.testing, self._lead[0]
        if testing and not lead.status.testing:
            self._trigrams = 0
        if (testing, state.train_count) > (lead.status.testing, lead.train_count):
            self._lead = state, table
        self._any_normal |= state.status is Status.NORMAL
        for name, count in self._counts.items():
            total = self._combine((count, times * getattr(state, name)))
            self._counts[name] = min(total, _MAX_COUNT)
        _add_rows(self._train, rows_of(table.calls, table.train))
        if testing:
            _add_rows(self._test, rows_of(table.calls, table.test))
        if table.trigrams and (testing or not lead.status.testing):
            counters = int.from_bytes(table.trigrams, "little")
            for _ in range(min(times, rarity.COMMON)):
                self._trigrams = _combine_trigrams(self._trigrams, counters, self._combine)

    def result(self) -> Learning:
        """The merged profile."""
        lead, table = self._lead
        test = self._test if lead.status.testing else rows_of(table.calls, table.test)
        last_mod = lead.last_mod if self._train == rows_of(table.calls, table.train) else 0
        status = lead.status
        if self._any_normal:
            status = Status.NORMAL
        elif not status.testing and not last_mod:
            status = Status.TRAINING
        state = dataclasses.replace(
            lead,
            status=status,
            last_mod=last_mod,
            limit_progress=0,
            **self._counts,  # type: ignore[arg-type]
        )
        trigrams = self._trigrams.to_bytes(_TRIGRAM_BYTES, "little") if self._trigrams else b""
        return state, _table_of(self._train, test, trigrams)


def merge(parts: list[Learning], combine: Combine = sum) -> Learning:
    """Merge several profiles of the same program into one. See `Merger`."""
    merger = Merger(combine)
    for state, table in parts:
        merger.add(state, table)
    return merger.result()
