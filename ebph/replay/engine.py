"""Learning and scoring whole arrays of calls at once. Tests compare this with ebph/model/."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebph.model import rarity
from ebph.model.pairs import WINDOW_CALLS, PairSet, PairTable
from ebph.model.thread import FRAME_CALLS
from ebph.replay.traces import CODES, CONTEXT, Batch, Codes

_SLICE = 1 << 18

Bytes = NDArray[np.uint8]
Sums = NDArray[np.uint16]


def windows(stream: Codes) -> Iterator[list[Codes]]:
    """For each slice of a stream: the counted calls, then the calls at each distance back."""
    padded = np.concatenate([np.zeros(WINDOW_CALLS, np.uint16), stream])
    for start in range(0, len(stream), _SLICE):
        part = padded[start : start + _SLICE + WINDOW_CALLS]
        codes, marked = part & (CONTEXT - 1), part[WINDOW_CALLS:]
        columns = [marked]
        for distance in range(1, WINDOW_CALLS + 1):
            columns.append(codes[WINDOW_CALLS - distance : -distance] * (columns[-1] != 0))
        counted = np.flatnonzero((marked != 0) & (marked < CONTEXT))
        yield [column[counted] for column in columns]


def _slots(columns: list[Codes]) -> NDArray[np.intp]:
    """The trigram slot of each call, as `rarity.slot_of` gives it."""
    call, first, second = (column.astype(np.uint64) for column in columns[:3])
    half = np.uint64(32)
    mixed = (call | first << np.uint64(16) | second << half) * np.uint64(rarity.MULTIPLIER)
    return np.asarray((mixed >> half) * np.uint64(rarity.SLOTS) >> half, np.intp)


class Verdicts(NamedTuple):
    """For each call that counts: its missing pairs as bits, and whether it is rare."""

    missing: Bytes
    rare: NDArray[np.bool_]


class Learnt:
    """A profile as arrays. Unlike a daemon's profile, it does not change while checking traces."""

    def __init__(self, table: PairTable | None = None) -> None:
        self.calls = 0
        self._pairs = np.zeros((CODES, CODES), np.uint8)
        self._pairs[:, 0] = 0xFF  # with no earlier call, no pair is missing
        self._trigrams = np.zeros(rarity.SLOTS, np.int64)
        if table:
            for place, bits in table.sets()[1].items():
                self._pairs[place] = bits
            for slot, count in rarity.unpack(table.trigrams).items():
                self._trigrams[slot] = count

    def train(self, batch: Batch) -> None:
        """Learn from some traces."""
        pairs = self._pairs.ravel()
        for columns in windows(batch.stream):
            rows = columns[0].astype(np.intp) * CODES
            for bit, earlier in enumerate(columns[1:]):
                pairs[rows + earlier] |= 1 << bit
            self._trigrams += np.bincount(_slots(columns), minlength=rarity.SLOTS)
            self.calls += len(rows)

    def pairs(self) -> PairSet:
        """The set of pairs."""
        places = zip(*(axis.tolist() for axis in np.nonzero(self._pairs)), strict=True)
        return {(row, column): int(self._pairs[row, column]) for row, column in places if column}

    def table(self) -> PairTable:
        """Everything that was learnt, as the table of a normal profile."""
        counts = dict(enumerate(map(int, np.minimum(self._trigrams, rarity.COMMON))))
        pairs = self.pairs()
        return PairTable.from_sets(pairs, pairs, rarity.pack(counts))

    def judge(self, columns: list[Codes]) -> Verdicts:
        """Check the calls of one slice that `windows` gave."""
        pairs, rows = self._pairs.ravel(), columns[0].astype(np.intp) * CODES
        missing = np.zeros(len(rows), np.uint8)
        for bit, earlier in enumerate(columns[1:]):
            missing |= ~pairs[rows + earlier] & np.uint8(1 << bit)
        return Verdicts(missing, self._trigrams[_slots(columns)] < rarity.COMMON)

    def judge_all(self, batch: Batch) -> Verdicts:
        """Check some traces."""
        parts = [self.judge(columns) for columns in windows(batch.stream)]
        return Verdicts(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def frame_sums(batch: Batch, weights: Bytes) -> Sums:
    """At each call, the sum of the weights of its thread's last FRAME_CALLS calls."""
    starts = np.cumsum(batch.lengths) - batch.lengths
    total = np.zeros(len(weights) + 1, np.uint16)  # may overflow; differences are still right
    total[1:] = weights
    np.cumsum(total, out=total, dtype=np.uint16)
    sums: Sums = total[1:].copy()
    for start in range(0, len(sums), _SLICE):
        places = np.arange(start, min(start + _SLICE, len(sums)))
        first = starts[starts.searchsorted(places, "right") - 1]
        sums[start : start + _SLICE] -= total[np.maximum(places + 1 - FRAME_CALLS, first)]
    inherited: dict[int, Bytes] = {}
    for child, (parent, made) in batch.forks.items():
        own = weights[starts[parent] :][max(0, made - FRAME_CALLS) : made]
        frame = np.concatenate([inherited.get(parent, own[:0]), own])[1 - FRAME_CALLS :]
        if frame.any():
            inherited[child] = frame.copy()
            padded = np.pad(frame, (FRAME_CALLS - 1 - len(frame), 0))
            left = np.cumsum(padded[::-1], dtype=np.uint16)[::-1][: batch.lengths[child]]
            sums[starts[child] :][: len(left)] += left
    return sums


def call_scores(batch: Batch, verdicts: Verdicts, detector: str) -> Sums:
    """The LFC at each call; or for `combined`, the score."""
    weights = (verdicts.missing != 0).astype(np.uint8)
    if detector == "combined":
        weights = weights * np.uint8(rarity.ANOMALY_WEIGHT) + verdicts.rare
    return frame_sums(batch, weights)


def trace_scores(learnt: Learnt, batch: Batch, detector: str) -> list[int]:
    """The highest score in each trace that has a call."""
    if not batch.lengths.any():
        return []
    starts = (np.cumsum(batch.lengths) - batch.lengths)[batch.lengths > 0]
    scores = call_scores(batch, learnt.judge_all(batch), detector)
    return list(map(int, np.maximum.reduceat(scores, starts)))
