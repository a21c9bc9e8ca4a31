"""Queues that take turns."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from ebph.model.workloads.lanes import Lanes

arrivals = st.lists(st.integers(0, 4), max_size=60)


def emptied(lanes):
    return [lanes.take() for _ in range(len(lanes))]


@given(arrivals)
def test_each_lane_keeps_its_order_and_none_gets_a_turn_ahead(names):
    lanes, items = Lanes(room=60, modest=1), list(enumerate(names))
    assert all(lanes.add(name, (number, name)) for number, name in items)
    assert [name for _, name in lanes.firsts()] == list(dict.fromkeys(names))
    taken, turns, rounds = emptied(lanes), Counter(), []
    for _, name in taken:
        rounds.append(turns[name])
        turns[name] += 1
    assert rounds == sorted(rounds)
    assert sorted(taken, key=lambda it: it[1]) == sorted(items, key=lambda it: it[1])
    assert not any(name in lanes for name in names)


@given(arrivals)
def test_a_flood_leaves_room_for_modest_lanes(names):
    lanes = Lanes(room=10, modest=2)
    assert sum(lanes.add("flood", "flood") for _ in range(50)) == 10
    for name in names:
        lanes.add(name, name)
    assert Counter(emptied(lanes)) == {"flood": 10} | {it: min(names.count(it), 2) for it in names}


def test_many_lanes_are_bounded_too():
    lanes = Lanes(room=10, modest=2)
    assert sum(lanes.add(name, name) for name in range(50)) == len(lanes) == 20
