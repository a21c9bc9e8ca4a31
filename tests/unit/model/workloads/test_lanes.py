"""Queues that take turns."""

import sys
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from ebph.model.workloads.lanes import Lanes

arrivals = st.lists(st.integers(0, 4), max_size=60)


def emptied(lanes):
    return [lanes.take() for _ in range(len(lanes))]


@given(st.lists(st.tuples(st.integers(0, 4), st.binary(), st.booleans()), max_size=60))
def test_each_lane_keeps_its_order_and_none_gets_a_turn_ahead(added):
    lanes, names = Lanes(room=60, modest=1), [name for name, _, _ in added]
    items = [(record, (name, note)) for name, record, note in added]
    assert all(lanes.add(note[0], record, note) for record, note in items)
    assert list(lanes.firsts()) == [items[names.index(it)][0] for it in dict.fromkeys(names)]
    taken, turns, rounds = emptied(lanes), Counter(), []
    for _, (name, _) in taken:
        rounds.append(turns[name])
        turns[name] += 1
    assert rounds == sorted(rounds)
    assert sorted(taken, key=lambda it: it[1][0]) == sorted(items, key=lambda it: it[1][0])
    assert not any(name in lanes for name in names)


@given(arrivals)
def test_a_flood_leaves_room_for_modest_lanes(names):
    lanes = Lanes(room=10, modest=2)
    assert sum(lanes.add("flood", b"", "flood") for _ in range(50)) == 10
    for name in names:
        lanes.add(name, b"", name)
    kept = Counter(note for _, note in emptied(lanes))
    assert kept == {"flood": 10} | {it: min(names.count(it), 2) for it in names}


def test_many_lanes_are_bounded_too():
    lanes = Lanes(room=10, modest=2)
    assert sum(lanes.add(name, b"", name) for name in range(50)) == len(lanes) == 20


def test_a_backlog_is_not_made_of_small_objects():
    lanes, before = Lanes(room=10_000, modest=1), sys.getallocatedblocks()
    for number in range(10_000):
        lanes.add("flood", b"record %d" % number, ["an equal note"])
    assert len(lanes) == 10_000
    assert sys.getallocatedblocks() - before < 1000
