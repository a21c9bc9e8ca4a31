"""One profile from several of the same program."""

from ebph.model.merger import Combine, Merger
from ebph.model.pairs import PairSet, PairTable
from ebph.model.state import State

Learning = tuple[State, PairTable]


def without(pairs: PairSet, others: PairSet) -> PairSet:
    """Those of `pairs` that `others` lacks."""
    return {key: left for key, bits in pairs.items() if (left := bits & ~others.get(key, 0))}


def merge(parts: list[Learning], combine: Combine = sum) -> Learning:
    """Join profiles, with counts by `combine`. Only what was normal in one is normal after."""
    merger = Merger(combine)
    for state, table in parts:
        merger.add(state, table)
    return merger.result()
