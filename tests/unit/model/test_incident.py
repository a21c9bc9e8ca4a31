"""Severity, drift and grouping."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.kernel.layout import CONSTANTS
from ebph.model.calls import code_of
from ebph.model.grouping import END_AFTER_QUIET, MAX_OPEN, MAX_PIDS, SECOND, Grouping
from ebph.model.incident import (
    SEVERITIES,
    FlaggedCall,
    Incident,
    is_drift,
    known_calls,
    severity,
)
from ebph.model.rate import TokenBucket
from ebph.wire.incidents import summarize
from tests.unit.model.test_shares import FLOODS

KNOWN = frozenset(map(code_of, ("read", "write", "close", "mmap")))
BUSY = 10**6


def flagged(call="read", after="write", *, missing=0b10, lfc=1, time=0, pid=10, ppid=1):
    window = code_of(after), code_of("close")
    return FlaggedCall(time, pid, pid, ppid, code_of(call), window, missing, lfc, rare=0)


def incident_of(*calls, programs=(), trained=BUSY):
    incident = Incident(1, "profile", calls[0], KNOWN, trained)
    for call in calls:
        incident.add_call(call)
    for program in programs:
        incident.add_exec(program)
    return incident


def feed(grouping, call, profile="profile", trained=0, user=0):
    """What the daemon does with a flagged call. An incident's ID is its call's PID and time."""
    if not (incident := grouping.continued_by(call, profile)):
        incident = Incident(call.pid + call.time, profile, call, KNOWN, trained)
        grouping.begin(incident, user)
    grouping.add(incident, call)
    return incident


calls = st.builds(
    flagged,
    st.sampled_from(["read", "mmap", "getpid", "connect"]),
    st.sampled_from(["write", "mmap"]),
    missing=st.integers(0, 3),
    lfc=st.integers(0, 20),
)


@pytest.mark.parametrize(
    ("call", "programs", "expected"),
    [
        (flagged(), [], "low"),
        (flagged(missing=0, lfc=0), [], "low"),
        (flagged(lfc=12), [], "low"),
        (flagged(lfc=13), [], "medium"),
        (flagged("getpid"), [], "medium"),
        (flagged("getpid", lfc=13), [], "medium"),
        (flagged(), ["/bin/sh"], "medium"),
        (flagged(lfc=13), ["/bin/sh"], "high"),
        (flagged("getpid"), ["/bin/sh"], "high"),
        (flagged("connect"), [], "high"),
    ],
)
def test_severity(call, programs, expected):
    assert severity(incident_of(call, programs=programs)) == expected


@given(st.lists(calls, min_size=1), st.lists(calls), st.randoms())
def test_severity_never_falls_and_does_not_depend_on_order(first, later, random):
    whole = severity(incident_of(*first, *later))
    assert SEVERITIES.index(whole) >= SEVERITIES.index(severity(incident_of(*first)))
    assert severity(incident_of(*random.sample(first + later, len(first + later)))) == whole


def test_the_execve_that_begins_a_program_is_not_a_known_call():
    execve, read, write = map(code_of, ("execve", "read", "write"))
    assert known_calls({(read, execve): 1, (read, write): 2}) == {read, write}
    assert execve in known_calls({(execve, read): 1})


def test_drift_is_known_or_reported_steps_in_a_busy_profile():
    new_step, answered = incident_of(flagged(missing=1)), incident_of(flagged())
    answered.add_response("delay (audit)", 0, 0)
    assert is_drift(incident_of(flagged()), BUSY, set())
    assert is_drift(incident_of(flagged("mmap", missing=1)), BUSY, set())
    assert is_drift(new_step, BUSY, {(code_of("read"), code_of("write"))})
    for incident in (
        new_step,
        answered,
        incident_of(flagged(), trained=BUSY - 1),
        incident_of(flagged(missing=0)),
        incident_of(flagged("getpid")),
    ):
        assert not is_drift(incident, BUSY, set())


def test_the_reason_names_a_new_step_before_an_earlier_anomaly():
    incident = incident_of(flagged(), flagged("close", missing=1), flagged("write", missing=1))
    reason = "cat called close right after write, which it never did in 1.0 M calls"
    assert summarize(incident, "cat", "cat", 0)["reason"] == reason


def test_a_process_and_its_descendants_share_an_incident_within_one_profile():
    grouping = Grouping(BUSY)
    first = feed(grouping, flagged(pid=10))
    assert feed(grouping, flagged(pid=11, ppid=10)) is first
    assert feed(grouping, flagged(pid=12, ppid=11)) is first
    assert feed(grouping, flagged(pid=20)) is not first
    assert feed(grouping, flagged(pid=13, ppid=10), "another") is not first
    assert grouping.pids_of(first.id) == {10, 11, 12}


def test_quiet_ends_an_incident_unless_a_process_is_held():
    assert CONSTANTS["INCIDENT_GAP_SECONDS"] * SECOND == END_AFTER_QUIET
    grouping = Grouping(BUSY)
    first = feed(grouping, flagged())
    assert feed(grouping, flagged(time=END_AFTER_QUIET)) is first
    first.add_response("delay (enforce)", END_AFTER_QUIET, 60 * SECOND)
    last_moment = 60 * SECOND + 2 * END_AFTER_QUIET
    assert not any(report.ended for report in grouping.advance(last_moment))
    assert grouping.continued_by(flagged(time=last_moment + 1), "profile") is None
    assert [report.ended for report in grouping.advance(last_moment + 1)] == [True]


def test_an_incident_is_announced_within_two_seconds_and_again_only_if_it_grows():
    grouping, events = Grouping(BUSY), []
    for tenth in range(60):
        now = tenth * SECOND // 10
        feed(grouping, flagged("connect" if tenth == 40 else "read", time=now))
        events += [(tenth, report.event) for report in grouping.advance(now)]
    assert events == [(16, "incident"), (40, "incident_update")]


def test_a_new_step_is_reported_once_a_day():
    grouping, drift = Grouping(BUSY), []
    for hour in (0, 1, 23, 25):
        now = hour * 3600 * SECOND
        grouping.advance(now)
        incident = feed(grouping, flagged(missing=1, time=now), trained=BUSY)
        drift += [report.drift for report in grouping.end(incident.id)]
    assert drift == [False, True, True, False]


def test_the_oldest_incidents_end_when_too_many_are_open():
    grouping = Grouping(BUSY)
    oldest = [feed(grouping, flagged(pid=10 + each)) for each in range(MAX_OPEN)]
    reports = grouping.begin(Incident(1, "profile", flagged(), KNOWN, 0))
    assert [report.incident for report in reports] == oldest[: MAX_OPEN // 16]
    assert all(report.ended for report in reports)
    assert len(grouping.open) == MAX_OPEN - len(reports) + 1


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_of_incidents_ends_none_of_another(flood):
    grouping = Grouping(BUSY)
    quiet = feed(grouping, flagged(pid=2), "quiet", user="root")
    for pid in range(10, 10 + 2 * MAX_OPEN):
        user, profile = FLOODS[flood](pid)
        feed(grouping, flagged("connect", pid=pid), profile, user=user)
        assert len(grouping.open) <= MAX_OPEN
    assert feed(grouping, flagged(pid=2), "quiet", user="root") is quiet


def test_mild_incidents_do_not_end_a_grave_one():
    grouping = Grouping(BUSY)
    grave = feed(grouping, flagged("connect", pid=2))
    for pid in range(10, 10 + 2 * MAX_OPEN):
        feed(grouping, flagged(pid=pid))
    assert grave.id in grouping.open


@pytest.mark.parametrize("flooder", [(0, "quiet"), (0, "noisy"), (1, "quiet")], ids=str)
def test_a_flood_of_children_takes_no_process_from_another_incident(flooder):
    grouping, (user, profile) = Grouping(BUSY), flooder
    quiet = feed(grouping, flagged(pid=2), "quiet")
    noisy = feed(grouping, flagged(pid=3), profile, user=user)
    for pid in range(10, 10 + MAX_PIDS):
        feed(grouping, flagged(pid=pid, ppid=3), profile, user=user)
    assert grouping.open_for(2, 1) is quiet
    assert len(grouping.pids_of(noisy.id)) < MAX_PIDS


@given(st.lists(st.integers(0, 3 * SECOND), min_size=1), st.integers(1, 10), st.integers(1, 5))
def test_a_bucket_passes_its_burst_and_then_no_more_than_its_rate(times, rate, burst):
    bucket = TokenBucket()
    passed = [bucket.take(time, rate, burst) for time in sorted(times)]
    assert all(passed[:burst])
    assert sum(passed) <= burst + (max(times) - min(times)) // (SECOND // rate)
