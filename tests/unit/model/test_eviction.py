"""What is evicted from a full table."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.eviction import Item, incident_item, to_evict

few = st.integers(0, 3)
serious = st.sampled_from(["medium", "high"])
severities = st.sampled_from([None, "low", "medium", "high"])
tables = st.lists(st.builds(Item, few, few, few, few, st.integers(1, 4)), max_size=40)
FLOODS = {
    "one user's program": lambda number: ("flooder", "noisy"),
    "one user over many programs": lambda number: ("flooder", number),
    "many users of one program": lambda number: (number, "noisy"),
    "another user of the same program": lambda number: ("flooder", "quiet"),
    "another program of the same user": lambda number: ("root", "noisy"),
}


def kept(items, room, at_once=1):
    """What is left when items come some at a time."""
    table = {}
    for start in range(0, len(items), at_once):
        table |= dict(enumerate(items[start : start + at_once], start))
        for key in to_evict(table, room):
            del table[key]
    return list(table.values())


def weight(items):
    return sum(each.weight for each in items)


@given(tables, st.integers(0, 60))
def test_just_enough_is_evicted(items, room):
    evicted = to_evict(dict(enumerate(items)), room)
    left = weight(items) - weight(items[key] for key in evicted)
    assert len(set(evicted)) == len(evicted)
    assert left <= room
    assert not evicted or left + items[evicted[-1]].weight > room


@given(tables)
def test_lower_tiers_go_first_and_an_owner_loses_its_least_valuable_and_oldest(items):
    table = dict(enumerate(items))
    for key in to_evict(dict(table), 0):
        gone = table[key]
        assert gone.tier == min(each.tier for each in table.values())
        own = [(each.worth, at) for at, each in table.items() if each[:3] == gone[:3]]
        assert min(own) == (gone.worth, key)
        del table[key]


@pytest.mark.parametrize("flood", FLOODS)
@given(severity=serious, noise=severities, before=st.integers(0, 30), at_once=st.integers(1, 50))
def test_a_flood_erases_nothing_serious_of_another(flood, severity, noise, before, at_once):
    quiet = [incident_item("root", "quiet", severity)] * 3
    flooding = [incident_item(*FLOODS[flood](number), noise) for number in range(60)]
    left = kept(flooding[:before] + quiet + flooding[before:], 10, at_once)
    assert left.count(quiet[0]) == 3


@given(st.lists(few, min_size=1, max_size=5), st.lists(st.tuples(few, few), max_size=60))
def test_low_incidents_never_erase_serious_ones(programs, owners):
    high = [incident_item(0, program, "high") for program in programs]
    low = [incident_item(*owner, "low") for owner in owners]
    assert kept(high + low, 10)[: len(high)] == high


def test_between_equal_owners_the_less_severe_is_evicted():
    items = {"old": incident_item(0, "a", "high"), "new": incident_item(1, "b", "medium")}
    assert to_evict(items, 1) == ["new"]
