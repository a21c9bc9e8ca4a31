"""What keeps incidents few: folding, logins, absorbing; and that noise hides nothing."""

import pwd

import pytest

from ebph.model.profile import BUSY_CALLS
from tests.harness import at_pause, finish, run, running, separate_cgroup, wait_for
from tests.reference import number

USUAL = [*[39] * 9, 102, *[39] * 9, 104, *[39] * 9]
NEW_ORDER = [*[39] * 9, 104, 102]
OTHER_ORDER = [*[39] * 9, 102, 104]


def test_a_programs_low_findings_are_one_incident_a_day_even_across_a_restart(own, play):
    own.start()
    own.train(play, *USUAL, then="lock")
    for _ in range(5):
        run(play, *NEW_ORDER)
    [first] = own.incidents(play)
    own.restart()
    run(play, *OTHER_ORDER)
    [row] = own.incidents(play)
    assert (first["count"], row["count"], row["id"], row["time"]) == (5, 6, 1, first["time"])
    assert {event["incident"] for event in own.events("anomaly", play)} == {row["id"]}
    assert len(own.events("incident", play)) == 1

    own.restart()
    own.ask("accept", ids=[row["id"]])
    run(play, *NEW_ORDER)
    run(play, *OTHER_ORDER)
    assert len(own.events("anomaly", play)) == row["anomalies"]
    run(play, *[39] * 9, 102, 102)
    assert [it["state"] for it in own.incidents(play)] == ["accepted", "open"]


@pytest.mark.parametrize(("name", "severity"), [("systemd-executor", "low"), ("server", "high")])
def test_a_new_request_from_root_to_the_service_manager_is_low(daemon, program, name, severity):
    manager, serving = program("play", name), [*USUAL, number("accept4")]
    daemon.train(manager, *serving)
    run(manager, *serving, number("mount"))
    assert [row["severity"] for row in daemon.incidents(manager)] == [severity]


def test_a_shell_amid_noise_has_its_own_process_user_time_and_evidence(daemon, program):
    """The server is known to start programs, so only a new order comes before the shell."""
    server, nobody = program("/usr/bin/python3", "server"), pwd.getpwnam("nobody").pw_uid
    code = """if True:
        import os, sys
        for line in sys.stdin:
            exec(line)
            os.write(1, b".")
    """
    start = "pid = os.fork() or (os.setuid({}), os.execv('/bin/sh', ['sh', '-c', '{}'])); os.wait()"
    daemon.set(evidence_kib=4)
    with running(server, "-ISc", code, env={"PYTHONHOME": "/usr"}) as process:

        def do(line):
            process.stdin.write(line.encode() + b"\n")
            assert process.stdout.read(1) == b"."

        for line in ["os.getpid(); os.getuid(); os.write(2, b'')", start.format(0, ":")] * 3:
            do(line)
        daemon.ask("lock", server)
        do("[(os.getuid(), os.getpid(), os.write(2, b'')) for _ in range(1000)]")
        [noise] = daemon.reported(server)
        do(start.format(nobody, "exec /usr/bin/id -u >&2"))
    low, shell = daemon.incidents(server)
    assert (low["id"], low["severity"], low["programs"]) == (noise["id"], "low", [])
    assert (shell["severity"], shell["user"], shell["ppid"]) == ("high", "nobody", process.pid)
    assert shell["cmdline"] == "sh -c 'exec /usr/bin/id -u >&2'"
    assert shell["time"] > noise["last_time"]
    whole = daemon.ask("incident", id=shell["id"])
    assert [it["id"] for it in whole["earlier"]] == [noise["id"]]
    assert whole["evidence"]["summary"]["programs"][-1] == "/usr/bin/id -u"


def test_evidence_has_what_led_up_to_a_finding_and_marks_what_is_new(daemon, play):
    write, socket = number("write"), number("socket")
    daemon.train(play, *USUAL, *[write] * 9, ".", *[write] * 9, then="lock")
    with running(play, *NEW_ORDER, *[39] * 9, *[write] * 9, ".", *[write] * 9, socket) as process:
        at_pause(process)
        daemon.reported(play)
        finish(process)
    _, row = daemon.incidents(play)
    evidence = daemon.ask("incident", id=row["id"])["evidence"]
    assert evidence["lead_up"] == ["write"] * 8
    names = [call["call"] for call in evidence["calls"]]
    assert names[-12:] == ["read", *["write"] * 9, "socket", "exit_group"]
    assert [call["call"] for call in evidence["calls"] if call.get("new")] == ["socket"]
    assert [call["time"] < row["time"] for call in evidence["calls"][-3:]] == [True, False, False]


def test_in_a_login_a_tools_new_sequences_are_only_anomalies(daemon, program):
    tool, server, locked = (program("play", name) for name in ("tool", "server", "locked"))
    daemon.train(tool, *USUAL)
    daemon.train(server, number("listen"), *USUAL)
    daemon.train(locked, *USUAL, then="lock")
    with separate_cgroup("session-7.scope") as [_, session]:
        in_login = "sh", "-c", f'echo $$ > {session}/cgroup.procs; exec "$@" <>/dev/ptmx', "sh"
        for path in (tool, server, locked):
            run(*in_login, path, *NEW_ORDER)
            assert not daemon.incidents(path)
            run(*in_login, path, *USUAL, number("connect"))
    assert {event["incident"] for event in daemon.events("anomaly", tool)} == {None}
    assert not daemon.incidents(tool)
    assert [row["severity"] for it in (server, locked) for row in daemon.incidents(it)] == [
        "high"
    ] * 2


def test_a_new_port_of_a_busy_server_is_never_drift(daemon, play):
    opening = [number(name) for name in ("socket", "bind", "listen")]
    daemon.set(drift_after=100)
    daemon.train(play, "[200", 39, "]", *opening, *USUAL)
    run(play, *[39] * 9, 102, 39, *opening)
    [row] = daemon.incidents(play)
    assert (row["severity"], row["new_calls"]) == ("medium", [])
    assert "called listen" in row["reason"]


def test_a_busy_program_settles_unaided_and_absorbs_a_pair_that_recurs(daemon, play):
    """By the thesis's rule, the late call would keep it training for far longer."""
    daemon.set(normal_wait="200ms", normal_factor=10**4)
    run(play, *USUAL, f"[{BUSY_CALLS // 2}", 39, "]", 110, f"[{BUSY_CALLS // 2}", 39, "]")
    wait_for(lambda: daemon.inspect(play)["status"] == "normal")
    for _ in range(40):
        run(play, *NEW_ORDER)
    anomalies = daemon.inspect(play)["anomalies"]
    run(play, *NEW_ORDER)
    profile = daemon.inspect(play)
    assert (profile["status"], profile["anomalies"]) == ("normal", anomalies)
    assert len(daemon.events("pairs_absorbed", play)) == 1
    assert [(row["severity"], row["anomalies"]) for row in daemon.incidents(play)] == [
        ("low", anomalies)
    ]


@pytest.mark.parametrize("status", ["normalize", "lock"])
def test_a_burst_that_recurs_is_absorbed_too_unless_the_profile_is_locked(daemon, play, status):
    daemon.set(anomaly_limit=3, tolerize_limit=2)
    daemon.train(play, f"[{BUSY_CALLS}", 39, "]", *USUAL, then=status)
    for _ in range(6):
        run(play, "[20", 102, 104, "]")
        if status == "normalize" and len(daemon.events("tolerize_limit", play)) == 4:
            wait_for(lambda: daemon.events("pairs_absorbed", play))
    [row] = daemon.incidents(play)
    assert len(daemon.events("tolerize_limit", play)) == (0 if status == "lock" else 4)
    assert row["count"] == (6 if status == "lock" else 4)
