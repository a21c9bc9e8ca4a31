"""Merging several profiles of the same program into one."""

from ebph.model.merger import Combine, Merger
from ebph.model.pairs import PairSet, PairTable
from ebph.model.state import State

Learning = tuple[State, PairTable]


def without(pairs: PairSet, others: PairSet) -> PairSet:
    """The pairs that are in `pairs` but not in `others`."""
    return {key: left for key, bits in pairs.items() if (left := bits & ~others.get(key, 0))}


def merge(parts: list[Learning], combine: Combine = sum) -> Learning:
    """Merge profiles, joining their counts with `combine`. See `Merger`."""
    merger = Merger(combine)
    for state, table in parts:
        merger.add(state, table)
    return merger.result()
