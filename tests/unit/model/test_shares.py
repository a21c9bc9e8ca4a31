"""Who gives way in a full table."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.shares import Holding, giving_way

LOW, HIGH = 0, 2
few = st.integers(0, 3)
tables = st.lists(st.builds(Holding, few, few, few, st.integers(1, 4)), max_size=40)
FLOODS = {
    "one user's program": lambda number: ("flooder", "noisy"),
    "one user over many programs": lambda number: ("flooder", number),
    "many users of one program": lambda number: (number, "noisy"),
    "another user of the same program": lambda number: ("flooder", "quiet"),
    "another program of the same user": lambda number: ("root", "noisy"),
}


def kept(holdings, room, at_once=1):
    """What is left when holdings come some at a time."""
    table = {}
    for start in range(0, len(holdings), at_once):
        table |= dict(enumerate(holdings[start : start + at_once], start))
        for key in giving_way(table, room):
            del table[key]
    return list(table.values())


def weight(holdings):
    return sum(each.weight for each in holdings)


@given(tables, st.integers(0, 60))
def test_just_enough_goes(holdings, room):
    going = giving_way(dict(enumerate(holdings)), room)
    left = weight(holdings) - weight(holdings[key] for key in going)
    assert len(set(going)) == len(going)
    assert left <= room
    assert not going or left + holdings[going[-1]].weight > room


@given(tables)
def test_choosing_many_is_choosing_one_at_a_time(holdings):
    table = dict(enumerate(holdings))
    for key in giving_way(dict(table), 0):
        assert giving_way(table, weight(table.values()) - 1) == [key]
        del table[key]


@given(tables)
def test_the_heaviest_holder_pays_with_the_mildest_and_oldest_of_an_account(holdings):
    table = dict(enumerate(holdings))
    for key in giving_way(dict(table), 0):
        users, programs, gone = Counter(), Counter(), table[key]
        for each in table.values():
            users[each.user] += each.weight
            programs[each.program] += each.weight
        heaviest = max(*users.values(), *programs.values())
        assert heaviest in (users[gone.user], programs[gone.program])
        account = [(each.rank, at) for at, each in table.items() if each[:2] == gone[:2]]
        assert min(account) == (gone.rank, key)
        del table[key]


@pytest.mark.parametrize("flood", FLOODS)
@given(rank=few, flood_rank=few, before=st.integers(0, 30), at_once=st.integers(1, 50))
def test_a_flood_erases_nothing_of_another(flood, rank, flood_rank, before, at_once):
    quiet = [Holding("root", "quiet", rank)] * 3
    noise = [Holding(*FLOODS[flood](number), flood_rank) for number in range(60)]
    left = kept(noise[:before] + quiet + noise[before:], 10, at_once)
    assert left.count(quiet[0]) == 3


@given(st.lists(few, min_size=1, max_size=5), st.lists(st.integers(0, 30), max_size=60))
def test_mild_holdings_never_erase_grave_ones_of_the_same_user(programs, mild_programs):
    grave = [Holding("user", program, HIGH) for program in programs]
    mild = [Holding("user", program, LOW) for program in mild_programs]
    assert kept(grave + mild, 10)[: len(grave)] == grave


def test_between_equal_holders_the_milder_gives_way():
    assert giving_way({"old": Holding(0, "a", HIGH), "new": Holding(1, "b", LOW)}, 1) == ["new"]
