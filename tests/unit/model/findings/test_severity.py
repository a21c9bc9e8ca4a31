"""Severity, drift and reasons."""

import pytest

from ebph.model.calls import code_of
from ebph.model.findings.severity import is_drift, of_call
from ebph.model.incident import FlaggedCall, RunContext, known_calls
from ebph.wire.incidents import summarize
from tests.incidents import (
    BUSY,
    LEARNING,
    LOGIN,
    SERVING,
    WATCHED,
    access,
    execute,
    feed,
    flagged,
    new_grouping,
    source,
)

HELPER = WATCHED._replace(is_helper=True)
MANAGER = RunContext(is_service_manager=True)


def incident_of(*calls, **whose):
    grouping = new_grouping()
    return [feed(grouping, call, **whose) for call in calls][-1]


@pytest.mark.parametrize(
    ("call", "whose", "expected"),
    [
        (flagged(), {}, "low"),
        (flagged(missing=0, lfc=0), {}, "low"),
        (flagged(lfc=128), {}, "low"),
        (flagged("getpid"), {}, "medium"),
        (flagged("connect"), {}, "high"),
        (flagged("clone")._replace(starts_thread=True), {}, "medium"),
        (flagged("listen"), {"known": SERVING}, "medium"),
        (flagged("listen"), {"known": SERVING, "around": WATCHED}, "low"),
        (flagged("connect"), {"around": LEARNING}, "high"),
        (flagged("ptrace"), {"around": WATCHED}, "medium"),
        (flagged("connect"), {"around": HELPER}, "low"),
        (flagged("connect"), {"around": LOGIN}, "low"),
        (flagged("mount"), {"around": MANAGER, "known": SERVING}, "low"),
        (flagged("mount"), {"around": MANAGER, "is_locked": True}, "high"),
    ],
)
def test_the_severity_of_a_call(call, whose, expected):
    assert of_call(call, source(**whose)) == expected


@pytest.mark.parametrize("around", [None, LEARNING, WATCHED, HELPER, LOGIN])
def test_a_locked_programs_new_call_or_a_servers_sensitive_call_is_always_severe(around):
    locked, server = source(around=around, is_locked=True), source(around=around, known=SERVING)
    assert of_call(flagged("getpid"), locked) == "medium"
    assert of_call(flagged("connect"), locked) == of_call(flagged("ptrace"), server) == "high"


@pytest.mark.parametrize("call", ["chmod", "fchownat", "link", "vfork", "connect", "setgid"])
def test_a_watching_baseline_judges_an_everyday_sensitive_call_by_its_object(call):
    assert of_call(flagged(call), source(around=WATCHED, known=SERVING)) == "low"
    assert of_call(flagged(call), source(around=LEARNING, known=SERVING)) == "high"


@pytest.mark.parametrize(
    ("around", "expected"), [(WATCHED, "low"), (LOGIN, "low"), (LEARNING, "high")]
)
def test_a_servers_process_with_no_clients_is_left_to_its_baseline_or_its_user(around, expected):
    off_duty = around._replace(is_off_duty=True)
    assert of_call(flagged("chroot"), source(around=off_duty, known=SERVING)) == expected
    assert of_call(flagged("chroot"), source(around=off_duty, is_locked=True)) == "high"


@pytest.mark.parametrize(
    ("around", "expected"),
    [
        (None, "medium"),
        (LEARNING, "medium"),
        (LOGIN, "medium"),
        (WATCHED._replace(watched=WATCHED.watched - {"write"}), "medium"),
        (WATCHED, "low"),
    ],
)
def test_another_new_call_of_a_server_is_never_drift_and_low_only_under_a_baseline(
    around, expected
):
    incident = incident_of(flagged("getpid"), around=around, known=SERVING, trained=BUSY)
    assert (incident.severity, is_drift(incident, 1)) == (expected, False)


@pytest.mark.parametrize(
    ("call", "around", "expected"),
    [
        (flagged(), None, "medium"),
        (flagged(lfc=13), None, "high"),
        (flagged("getpid"), LEARNING, "high"),
        (flagged(lfc=13), WATCHED, "low"),
        (flagged("ptrace"), WATCHED, "medium"),
        (flagged("clone"), LOGIN, "low"),
        (flagged("mount"), MANAGER, "low"),
    ],
)
def test_an_exec_is_a_sign_unless_a_baseline_judges_it_or_a_person_typed_it(call, around, expected):
    grouping = new_grouping()
    first = feed(grouping, call, around=around)
    assert execute(grouping, "/bin/sh") is first
    assert (first.severity, first.programs) == (expected, ["/bin/sh"])


def test_the_execve_that_begins_a_program_is_not_a_known_call():
    execve, read, write = map(code_of, ("execve", "read", "write"))
    assert known_calls({(read, execve): 1, (read, write): 2}) == {read, write}
    assert execve in known_calls({(execve, read): 1})


def test_drift_is_known_steps_in_a_busy_profile_or_any_low_anomaly_in_a_login():
    assert is_drift(incident_of(flagged(), trained=BUSY), BUSY)
    assert is_drift(incident_of(flagged("mmap", missing=1), trained=BUSY), BUSY)
    assert is_drift(incident_of(flagged("clone", missing=1, lfc=99), around=LOGIN), BUSY)
    assert not is_drift(incident_of(flagged(), trained=BUSY - 1), BUSY)
    for call in (flagged(missing=1), flagged(missing=0), flagged(lfc=13), flagged("bind")):
        assert not is_drift(incident_of(call, trained=BUSY), BUSY)
    assert not is_drift(incident_of(flagged("getpid"), trained=BUSY, around=HELPER), BUSY)


def test_what_a_response_acts_on_is_no_drift():
    grouping = new_grouping()
    incident = feed(grouping, flagged(), around=LOGIN)
    assert grouping.add_response("delay (audit)", FlaggedCall(0, 10, 10, 1), 0) == incident.id
    assert not grouping.is_drift(incident)


def test_the_reason_names_a_new_step_before_an_earlier_anomaly():
    calls = flagged(), flagged("close", missing=1), flagged("write", missing=1)
    reason = "cat called close right after write, which it never did in 1.0 M calls"
    assert summarize(incident_of(*calls, trained=BUSY), "cat", "cat", 0)["reason"] == reason


def test_the_reason_mentions_calls_only_if_they_are_more_severe_than_the_accesses():
    grouping = new_grouping()
    incident = feed(grouping, flagged("ptrace"), around=WATCHED, known=SERVING)
    access(grouping, "write", "/a", "medium")
    reason = summarize(incident, "httpd", "httpd", 0, "web")["reason"]
    assert reason == "httpd called ptrace, which it never did in 0 calls; web wrote to /a"
    access(grouping, "run", "/bin/sh", "high", pid=11, ppid=10)
    assert (
        summarize(incident, "httpd", "httpd", 0, "web")["reason"]
        == "web ran /bin/sh, and wrote to /a"
    )
