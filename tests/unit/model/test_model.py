from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.kernel.layout import CONSTANTS
from ebph.model import calls
from ebph.model.pairs import WINDOW_CALLS, PairTable, count_pairs, distances
from ebph.model.profile import BUSY_CALLS, Finding, Profile, RefusedError, Rules, Status
from ebph.model.thread import HANDLER_DEPTH, Thread

traces = st.lists(st.integers(1, 6), max_size=200)
rules = st.builds(Rules, st.just(0), st.integers(1, 4), st.integers(0, 20), st.integers(0, 20))
NEVER = Rules(normal_factor=10**6, anomaly_limit=10**6, tolerize_limit=128)


def feed(profile, trace, rules=NEVER, now=0):
    thread = Thread(profile)
    return [thread.call(call, rules, now) for call in trace]


def triples(pairs):
    return {(*key, distance) for key, bits in pairs.items() for distance in distances(bits)}


def by_definition(trace):
    return {(c, trace[i - d], d) for i, c in enumerate(trace) for d in range(1, 9) if i >= d}


def normal(trace):
    profile = Profile()
    feed(profile, trace)
    profile.normalize()
    return profile


@given(traces)
def test_training_learns_the_pairs_of_the_definition(trace):
    assert triples(normal(trace).test) == by_definition(trace)


@given(traces, traces)
def test_an_anomaly_is_a_call_with_a_pair_outside_the_testing_set(usual, other):
    found = [Finding.ANOMALY in each for each in feed(normal(usual), other)]
    known = by_definition(usual)
    assert found == [
        any((call, other[i - d], d) not in known for d in range(1, min(i, 8) + 1))
        for i, call in enumerate(other)
    ]


@given(traces, st.lists(st.integers(1, 9), max_size=400))
def test_the_lfc_counts_the_last_128_calls(usual, other):
    thread, history = Thread(normal(usual)), []
    for call in other:
        history.append(Finding.ANOMALY in thread.call(call, NEVER))
        assert thread.lfc == thread.fork().lfc == sum(history[-128:])


@given(st.lists(traces, max_size=6), rules)
def test_the_testing_set_is_always_within_the_training_set(runs, rules):
    profile = Profile()
    for trace in runs:
        feed(profile, trace, rules)
        assert triples(profile.test) <= triples(profile.train)
        assert profile.last_mod <= profile.train_count <= profile.count


@given(traces, traces, rules)
def test_a_locked_profile_never_changes(usual, other, rules):
    profile = normal(usual)
    profile.lock()
    feed(profile, other, rules)
    assert (profile.status, triples(profile.train)) == (Status.LOCKED, by_definition(usual))


@given(traces, traces, st.integers(0, 200))
def test_a_handler_leaves_the_interrupted_pairs_alone(main, handler, at):
    thread = Thread(Profile())
    for call in main[:at]:
        thread.call(call, NEVER)
    thread.enter_handler()
    for call in handler:
        thread.call(call, NEVER)
    thread.leave_handler()
    for call in main[at:]:
        thread.call(call, NEVER)
    assert triples(thread.profile.train) == by_definition(main) | by_definition(handler)


@given(traces, traces)
def test_tables_hold_the_same_as_sets(first, second):
    train, test = normal(first).train, normal(second).train
    table = PairTable.from_sets(train, test)
    assert table.sets() == (train, test)
    assert count_pairs(table.train) == len(triples(train))


def test_life_cycle():
    rules, thread = Rules(normal_wait=10), Thread(Profile())
    statuses = []
    for _ in range(40):
        thread.call(1, rules, now=100)
        statuses.append(thread.profile.status)
    assert statuses.index(Status.FROZEN) == 4 * 9  # the ninth call brought the last new pair
    assert thread.call(1, rules, now=109) == []
    assert thread.call(2, rules, now=109) == [Finding.NEW_SEQUENCE]
    assert thread.profile.status is Status.TRAINING
    while thread.profile.status is Status.TRAINING:
        thread.call(1, rules, now=200)
    assert thread.call(3, rules, now=210)[:2] == [Finding.START_NORMAL, Finding.ANOMALY]


def busy(status):
    """A profile of the calls 1 and 2, which met its last new pair just now."""
    profile = Profile()
    feed(profile, [*[1] * 9, 2, *[1] * 9])
    profile.train_count, profile.last_mod = BUSY_CALLS, 0
    profile.freeze_if_stable(Rules(normal_wait=10), now=0)
    if status is Status.NORMAL:
        profile.normalize()
    assert profile.status is status
    return profile


@given(traces, rules)
def test_auto_is_the_rule_of_pairs_until_a_profile_is_busy(trace, rules):
    auto, pairs = Profile(), Profile()
    assert feed(auto, trace, rules) == feed(pairs, trace, replace(rules, settle_on="pairs"))
    assert auto == pairs


@given(st.integers(0, 10**12), st.integers(0, 10**12))
def test_with_auto_no_history_delays_a_freeze_beyond_busy(learnt_in, last_mod):
    count = learnt_in + last_mod
    assert Rules().calls_to_freeze(count, last_mod) <= max(0, BUSY_CALLS - count)


@given(st.lists(st.integers(1, 2), max_size=200))
def test_only_a_new_call_restarts_the_wait_of_a_busy_profile(trace):
    profile, rules = busy(Status.FROZEN), Rules(normal_wait=10)
    feed(profile, trace, rules, now=5)
    assert (profile.status, profile.normal_time) == (Status.FROZEN, 10)
    assert by_definition(trace) <= triples(profile.train)
    feed(profile, [1, 3], rules, now=5)
    assert (profile.status, profile.normal_time) == (Status.FROZEN, 15)


@pytest.mark.parametrize(("name", "is_absorbed"), [("write", 1), ("sync", 1), ("connect", 0)])
def test_a_busy_profile_absorbs_what_recurs_unless_an_intruder_needs_it(name, is_absorbed):
    profile, call = busy(Status.NORMAL), calls.code_of(name)
    for _ in range(Rules.anomaly_limit + 1):
        findings = feed(profile, [1, call, call, 1], Rules())
        assert profile.status is Status.NORMAL
        feed(profile, [1, 2, 1, 2], Rules())
    assert any(Finding.ANOMALY in each for each in findings) != is_absorbed
    assert any(call in pair for pair in profile.test) == is_absorbed


def test_a_profile_with_no_pair_never_freezes():
    profile = Profile()
    for _ in range(10):
        feed(profile, [1], Rules())
    assert profile.status is Status.TRAINING


def test_a_burst_neither_teaches_nor_switches_off():
    profile = normal([1] * 9)
    findings = feed(profile, [1, *range(2, 100)], Rules())
    assert [i for i, each in enumerate(findings) if Finding.TOLERIZE_LIMIT in each] == [13]
    assert (profile.status, profile.train) == (Status.NORMAL, profile.test)
    assert (profile.anomalies, profile.limit_progress) == (98, 0)


@pytest.mark.parametrize("limit", [0, 1, 30])
def test_scattered_anomalies_are_learnt_and_end_normal(limit):
    profile = normal([1] * 9)
    for _ in range(limit + 1):
        assert profile.status is Status.NORMAL
        findings = feed(profile, [1, 2], Rules(anomaly_limit=limit))
    assert Finding.ANOMALY_LIMIT in findings[-1]
    assert profile.status is Status.TRAINING
    assert (2, 1) in profile.train


@pytest.mark.parametrize("command", ["normalize", "tolerize", "reset"])
def test_only_unlock_ends_locked(command):
    profile = normal([1, 2])
    profile.lock()
    with pytest.raises(RefusedError):
        getattr(profile, command)()
    profile.unlock()
    assert profile.status is Status.NORMAL


def test_the_kernel_side_has_the_models_sizes():
    assert (CONSTANTS["WINDOW_CALLS"], CONSTANTS["HANDLER_DEPTH"]) == (WINDOW_CALLS, HANDLER_DEPTH)
    highest = calls.CODES[-1]
    assert highest < CONSTANTS["CALL_CODES"] == CONSTANTS["PAGE_SIDE"] * CONSTANTS["GRID_SIDE"]
