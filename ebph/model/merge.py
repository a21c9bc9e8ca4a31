"""One profile from several of the same program."""

import dataclasses
from collections.abc import Callable, Iterable

from ebph.model import rarity
from ebph.model.pairs import PairSet, PairTable
from ebph.model.profile import Status
from ebph.model.state import State

Learning = tuple[State, PairTable]
_COUNTS = "count", "train_count", "execs", "normal_count", "trigram_count"


def _union(sets: Iterable[PairSet]) -> PairSet:
    union: PairSet = {}
    for key, bits in (item for each in sets for item in each.items()):
        union[key] = union.get(key, 0) | bits
    return union


def without(pairs: PairSet, others: PairSet) -> PairSet:
    """Those of `pairs` that `others` lacks."""
    return {key: left for key, bits in pairs.items() if (left := bits & ~others.get(key, 0))}


def merge(parts: list[Learning], combine: Callable[[Iterable[int]], int] = sum) -> Learning:
    """Join profiles, with counts by `combine`. Only what was normal in one is normal after."""
    states, sets = [state for state, _ in parts], [table.sets() for _, table in parts]
    testing = [place for place, state in enumerate(states) if state.status.testing]
    lead = max(testing or range(len(parts)), key=lambda place: states[place].train_count)
    train = _union(each[0] for each in sets)
    test = _union(sets[place][1] for place in testing or [lead])
    status = states[lead].status
    last_mod = states[lead].last_mod if train == sets[lead][0] else 0
    if any(states[place].status is Status.NORMAL for place in testing):
        status = Status.NORMAL
    elif not testing and not last_mod:
        status = Status.TRAINING
    counts = {name: combine(getattr(state, name) for state in states) for name in _COUNTS}
    seen = [rarity.unpack(parts[place][1].trigrams) for place in testing or range(len(parts))]
    trigrams = {
        slot: min(combine(each.get(slot, 0) for each in seen), rarity.COMMON)
        for slot in set().union(*seen)
    }
    state = dataclasses.replace(
        states[lead],
        status=status,
        last_mod=last_mod,
        limit_progress=0,
        **{name: min(count, (1 << 62)) for name, count in counts.items()},  # type: ignore[arg-type]
    )
    return state, PairTable.from_sets(train, test, rarity.pack(trigrams))
