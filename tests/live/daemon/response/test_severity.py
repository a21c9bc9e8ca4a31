"""By default, the response waits for an incident that is `medium` or more."""

import pytest

from tests.harness import at_pause, finish, run, running, wait_for
from tests.reference import number

USUAL = [*[39] * 9, 102, *[39] * 9, ".", *[39] * 9]
NEW_ORDER = ["[20", 102, 39, "]"]


@pytest.mark.parametrize("mode", ["audit", "enforce"])
def test_a_sequence_anomaly_is_not_held_and_a_new_call_is_held_immediately(daemon, play, mode):
    daemon.train(play, *USUAL, then="lock")
    daemon.set(response=mode, max_delay="1ms")
    run(play, *NEW_ORDER)
    assert [row["severity"] for row in daemon.incidents(play)] == ["low"]
    assert not daemon.events("response", play)

    run(play, *NEW_ORDER, number("connect"), 39, 39)
    _, severe = daemon.incidents(play)
    assert [event["incident"] for event in daemon.events("response", play)] == [severe["id"]] * 3

    daemon.set(response_severity="low")
    run(play, *[39] * 9, 102, 102)
    assert len(daemon.events("response", play)) == 4


def test_a_finding_that_only_the_daemon_can_grade_is_held_a_moment_later(daemon, play):
    daemon.train(play, *USUAL)
    daemon.set(response="audit")
    with running(play, *[39] * 9, 104, ".", 39) as process:
        at_pause(process)
        [row] = wait_for(lambda: daemon.incidents(play))
        finish(process)
    assert row["severity"] == "medium"
    assert {event["incident"] for event in daemon.events("response", play)} == {row["id"]}


def test_a_server_under_a_baseline_is_held_for_a_sensitive_call_and_no_other(daemon, play):
    daemon.train(play, *USUAL, number("accept4"))
    daemon.ask("normalize", workload=str(play))
    daemon.set(response="audit")
    run(play, *[39] * 9, number("shutdown"), 39)
    assert [row["severity"] for row in daemon.incidents(play)] == ["low"]
    assert not daemon.events("response", play)
    run(play, *[39] * 9, number("ptrace"), 39)
    assert [row["severity"] for row in daemon.incidents(play)] == ["low", "high"]
    assert len(daemon.events("response", play)) == 2
