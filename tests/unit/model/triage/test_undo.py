"""What an accept adds, and that exactly this can be taken back."""

import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.model import rarity
from ebph.model.baselines.access import KINDS, Access
from ebph.model.calls import code_of
from ebph.model.triage.undo import (
    BaselineChange,
    Closure,
    Knowledge,
    ProfileChange,
    UndoRecord,
    teach_baseline,
    unteach_baseline,
)
from ebph.store import packing
from ebph.store.incidents import pack_closure, unpack_closure
from ebph.store.reading import DamagedError
from tests.accesses import histories, shown, taught, write

seeded = settings(max_examples=100, derandomize=True, deadline=None)
_calls = st.sampled_from([code_of(name) for name in ("read", "write", "close")])
pair_sets = st.dictionaries(st.tuples(_calls, _calls), st.integers(1, 255))
counts = st.dictionaries(st.integers(0, 5), st.integers(1, rarity.COMMON))


def pack(records):
    return pack_closure(Closure(records, [], []))


def unpack(packed):
    return unpack_closure(packed).undo_records


def meaning(baseline):
    return {
        (kind, text, use.samples, use.grants)
        for kind in KINDS
        for text, use in baseline.uses(kind).items()
    }


def accept(baseline, number, accesses, now):
    for access in accesses:
        if baseline.judge(access, now).outcome == "new":
            baseline.departures.note_incident(access, number)
    return teach_baseline(baseline, number, [Access(*it[:2]) for it in accesses], now)


@seeded
@given(histories, st.lists(histories, min_size=1, max_size=3))
def test_undoing_accepts_from_the_last_restores_a_baseline(usual, incidents):
    baseline, steps = taught(usual), []
    for number, accesses in enumerate(incidents, 10):
        before = meaning(baseline)
        record = UndoRecord(number, [], accept(baseline, number, accesses, float(number)))
        steps.append((before, pack([record])))
    for before, packed in reversed(steps):
        [record] = unpack(packed)
        unteach_baseline(baseline, record.baseline)
        assert meaning(baseline) == before
        assert not any(map(baseline.covers, record.baseline.accesses))


def test_undoing_keeps_entries_that_were_learnt_again():
    baseline, access = taught([]), write("/srv/a.txt")
    record = accept(baseline, 1, [access], 10.0)
    baseline.reset(20.0)
    baseline.judge(access, 30.0)
    unteach_baseline(baseline, record)
    assert shown(baseline, "write") == ["/srv/a.txt"]


def test_a_rule_that_another_incident_broke_is_not_waived():
    baseline, shell = taught([]), Access("run", "/usr/bin/dash")
    baseline.judge(remote := shell._replace(network_input=True), 5.0)
    baseline.departures.note_incident(remote, 1)
    accept(baseline, 2, [shell], 10.0)
    assert baseline.covers(shell)
    assert not baseline.covers(remote)


@seeded
@given(pair_sets, pair_sets, counts, pair_sets, st.sets(st.integers(0, 5)))
def test_the_gains_of_a_profile_are_what_it_lacked(train, test, trigrams, pairs, slots):
    knowledge = Knowledge(dict(train), dict(test), dict(trigrams))
    gains = knowledge.learn(pairs, slots)
    for after, new, before in (
        (knowledge.train, gains.train, train),
        (knowledge.test, gains.test, test),
    ):
        assert all(after[pair] & bits == bits for pair, bits in pairs.items())
        assert {it: left for it in after if (left := after[it] & ~new.get(it, 0))} == before
    assert {it: n for it, n in (knowledge.trigrams | gains.trigrams).items() if n} == trigrams
    assert not any(knowledge.learn(pairs, slots))
    records = [
        UndoRecord(1.5, [ProfileChange("7", "/\udcff", None, True, gains)], BaselineChange([], []))
    ]
    assert unpack(pack(records)) == records


_values = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["7", "read"])


@seeded
@given(st.binary(), st.recursive(_values, lambda inner: st.lists(inner, max_size=7)))
def test_any_bytes_are_undo_records_or_called_damaged(content, value):
    forged = ([[1, [value], [], []]], [[1, [], [value], []]], [[1, [], [], [value]]], value)
    for each in (content, *(packing.pack([it, [], []]) for it in forged)):
        with contextlib.suppress(DamagedError):
            assert unpack(pack(records := unpack(each))) == records
