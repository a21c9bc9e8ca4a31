"""Joining profiles row by row gives what joining them pair by pair does."""

import dataclasses

from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.model import rarity
from ebph.model.merger import Merger, only_in, rows_of
from ebph.model.pairs import PairTable, without
from ebph.model.profile import Status
from ebph.model.state import State

small = st.integers(0, 3)
codes = st.sampled_from([1, 2, 64, 550])
sets = st.dictionaries(st.tuples(codes, codes), st.integers(1, 255), max_size=3)
trigrams = st.dictionaries(st.sampled_from([0, 1, rarity.SLOTS - 1]), st.integers(0, 15))
parts = st.tuples(
    st.builds(State, st.sampled_from(Status), small, small, small, small),
    st.builds(PairTable.from_sets, sets, sets, trigrams.map(rarity.pack)),
    st.integers(1, 2),
)


def union(some):
    joined = {}
    for key, bits in (item for each in some for item in each.items()):
        joined[key] = joined.get(key, 0) | bits
    return joined


@settings(max_examples=60)
@given(st.lists(parts, min_size=1, max_size=3))
def test_a_merge_follows_its_rules(given_parts):
    merger = Merger()
    for part in given_parts:
        merger.add(*part)
    every = [(state, table) for state, table, times in given_parts for _ in range(times)]
    testing = [part for part in every if part[0].status.testing]
    lead, lead_table = max(testing or every, key=lambda part: part[0].train_count)
    train = union(table.sets()[0] for _, table in every)
    test = union(table.sets()[1] for _, table in testing or [(lead, lead_table)])
    seen = [rarity.unpack(table.trigrams) for _, table in testing or every]
    counts = {
        slot: min(sum(each.get(slot, 0) for each in seen), rarity.COMMON)
        for slot in set().union(*seen)
    }
    last_mod = lead.last_mod if train == lead_table.sets()[0] else 0
    status = lead.status if testing or last_mod else Status.TRAINING
    expected = dataclasses.replace(
        lead,
        status=Status.NORMAL if any(it.status is Status.NORMAL for it, _ in every) else status,
        last_mod=last_mod,
        count=sum(state.count for state, _ in every),
        train_count=sum(state.train_count for state, _ in every),
    )
    assert merger.result() == (expected, PairTable.from_sets(train, test, rarity.pack(counts)))


@given(sets, sets)
def test_the_pairs_that_only_one_set_has(one, other):
    table = PairTable.from_sets(one, other)
    rows = (rows_of(table.calls, each) for each in (table.train, table.test))
    assert only_in(*rows) == without(one, other)
