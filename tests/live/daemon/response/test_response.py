"""Delay and exec refusal, and the safeguards around them. Only the test's own children are held."""

import ctypes
import json
import os
import signal
import socket
import time
from contextlib import ExitStack, contextmanager

import pytest

from ebph.host import procfs
from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.layout import STRUCTS
from ebph.kernel.loader.maps import Map, u32
from tests.harness import (
    HAS_LSM,
    at_pause,
    built,
    finish,
    go_on,
    run,
    running,
    state_of,
    wait_for,
)

LONG = {"delay_factor": 10**6, "max_delay": "1h"}
ODD = [39, ".", 110, 102, 104, "."]


def enforce(daemon, play, **settings):
    daemon.train(play, 39, ".", ".", then="lock")
    daemon.set(**(LONG | settings), response="enforce")


def held(daemon):
    return {row["pid"] for row in daemon.ask("processes") if row["held"]}


@contextmanager
def holding(daemon, play):
    """A process that is held at its first anomaly."""
    with running(play, *ODD) as process:
        at_pause(process)
        go_on(process)
        wait_for(lambda: state_of(process.pid) == "T" and process.pid in held(daemon))
        yield process


def guardian_of(daemon):
    [pid] = procfs.descendants({daemon.pid})
    return pid


@pytest.mark.parametrize("mode", ["audit", "enforce"])
def test_each_call_is_held_by_the_formula_and_children_inherit_it(daemon, play, mode):
    daemon.train(play, "[20", 39, "]", "{", "[9", 39, "]", "}", then="lock")
    daemon.set(delay_factor=0.1, max_delay="12ms")
    daemon.admin("response", mode, play)
    before = daemon.status()["counters"]
    run(play, "[20", 39, "]", 110, 39, 39, 39, "{", 39, "}")
    events, [incident] = daemon.events("response", play), daemon.incidents(play)
    assert [event["delay"] for event in events[:4]] == [0.002, 0.004, 0.008, 0.012]
    assert {(each["mode"], each["incident"]) for each in events} == {(mode, incident["id"])}
    assert len({event["pid"] for event in events}) == 2
    counter = "delays" if mode == "enforce" else "delays_audited"
    assert daemon.counter(counter) - before[counter] == len(events) == 8
    if mode == "enforce":
        assert events[4]["time"] - events[0]["time"] >= 0.026
    daemon.ask("response", play, mode="default")


def test_only_normal_profiles_that_are_not_protected(daemon, program):
    def responses(name, *commands):
        play = program("play", name)
        daemon.train(play, 39, then="lock")
        for command, arguments in commands:
            daemon.ask(command, play, **arguments)
        run(play, 110)
        return len(daemon.events("response", play))

    assert responses("by-default") == 0
    assert "signal_generate" not in daemon.status()["attached"]
    daemon.set(response="enforce")
    assert responses("plain") == 1
    assert responses("exempt", ("response", {"mode": "off"})) == 0
    assert responses("training", ("unlock", {}), ("tolerize", {})) == 0
    assert [responses(name) for name in ("sshd", "sudo", "login", "ebph-admin")] == [0] * 4
    daemon.set(protect="*/listed")
    assert [responses(name) for name in ("listed", "ebph-ps")] == [0, 0]


@pytest.mark.slow
def test_what_frees_a_process_at_once(daemon, play):
    enforce(daemon, play)
    with holding(daemon, play) as process:
        line = next(
            each for each in daemon.command("ebph-ps").stdout.splitlines() if "Held" in each
        )
        assert line.split()[0] == str(process.pid)
        for how in (["--tid", process.pid], ["--all"]):
            assert json.loads(daemon.admin("release", *how, "--json").stdout)["released"]
            wait_for(lambda: state_of(process.pid) == "T")  # its next call is an anomaly too
        assert daemon.events("response", play)[-1]["lfc"] == 1
        daemon.ask("off")
        finish(process)
    daemon.ask("on")
    for free in (
        lambda: daemon.ask("accept", ids=[daemon.incidents(play)[-1]["id"]]),
        lambda: daemon.set(response="audit"),
        lambda: daemon.ask("unlock", play) and daemon.ask("tolerize", play),
    ):
        daemon.set(response="enforce")
        with holding(daemon, play) as process:
            stopped_at = len(daemon.events("anomaly", play))
            free()
            wait_for(
                lambda at=stopped_at: (
                    state_of(process.pid) != "T" or len(daemon.events("anomaly", play)) > at
                )
            )


def test_a_process_that_its_user_stopped_is_not_resumed(daemon, play):
    enforce(daemon, play)
    with holding(daemon, play) as process:
        process.send_signal(signal.SIGSTOP)
        assert daemon.ask("release", all=True)["released"] == []
        daemon.set(response="off")
        assert state_of(process.pid) == "T"
        process.send_signal(signal.SIGCONT)
        finish(process)


def test_a_traced_process_is_left_to_its_debugger(daemon, play):
    enforce(daemon, play)
    before = daemon.counter("delays_skipped")
    assert "SIGSTOP" not in run("strace", play, 110).stderr
    assert daemon.counter("delays_skipped") == before + 1


def test_a_process_that_a_debugger_took_during_a_hold_is_not_resumed(daemon, play):
    enforce(daemon, play)
    ptrace, attach, detach = ctypes.CDLL(None).ptrace, 16, 17
    with holding(daemon, play) as process:
        assert ptrace(attach, process.pid, None, None) == 0
        os.waitpid(process.pid, 0)
        daemon.set(response="off")
        assert (daemon.status()["held"], state_of(process.pid)) == (0, "t")
        assert ptrace(detach, process.pid, None, None) == 0
        finish(process)


def test_stop_and_continue_cause_no_further_anomaly(either, program):
    crowd = program("bystanders")

    def obey(process, calls):
        for call in calls:
            process.stdin.write(bytes([ARCHITECTURE.number_of(call)]))
            assert process.stdout.read(1) == b"."

    with running(crowd) as process:
        assert process.stdout.read(1) == b"."
        [child] = procfs.descendants({process.pid})
        obey(process, ["getpid"] * 10)
        wait_for(lambda: {state_of(tid) for tid in (process.pid, *procfs.tids(child))} == {"S"})
        either.ask("lock", crowd)
        either.set(response="enforce", max_delay="5ms")
        obey(process, ["getppid", *["getpid"] * 10])
    assert len(either.events("response", crowd)) > 5
    assert either.counter("calls_excused") > 0
    for event in either.events("anomaly", crowd):
        assert (event["tid"], "getppid" in event["sequence"]) == (child, True)


def test_too_many_profiles_at_once_fall_back_to_audit(daemon, program):
    plays = [program("play", f"play{number}") for number in range(3)]
    for play in plays:
        enforce(daemon, play, max_responding=2)
    with ExitStack() as stack:
        processes = [stack.enter_context(holding(daemon, play)) for play in plays[:2]]
        run(plays[2], 110, 110)
        for process in processes:
            finish(process)
    status = daemon.status()
    assert (status["response"], status["degraded"]) == ("audit", True)
    assert "fallen back to audit" in daemon.events("error")[-1]["message"]
    assert daemon.events("response", plays[2])[-1]["mode"] == "audit"
    daemon.ask("response", mode="enforce")
    assert daemon.status()["response"] == "enforce"


def test_a_server_is_kept_from_a_shell_and_goes_on_serving(daemon, program, tmp_path):
    def send(request):
        client = stack.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(address)
        client.sendall(request)
        return stack.enter_context(client.makefile())

    server, address = program("server"), f"/proc/{os.getpid()}/fd/{os.open(tmp_path, os.O_PATH)}/s"
    with running(server, address) as process, ExitStack() as stack:
        at_pause(process)
        assert [send(b"h").read() for _ in range(9)] == ["hello\n"] * 9
        daemon.ask("lock", server)
        daemon.set(response="audit")
        assert send(b"s").read() == "shell\nhello\n"

        daemon.set(response="enforce", **LONG)
        attack = send(b"s")
        [child] = wait_for(lambda: held(daemon))
        assert [send(b"h").read() for _ in range(9)] == ["hello\n"] * 9
        daemon.set(max_delay="1ms")
        os.kill(child, signal.SIGCONT)  # as an accomplice can
        assert attack.read() == "refused\nhello\n"
    refusal = daemon.status()["exec_refusal"]
    assert refusal == "lsm" or not HAS_LSM
    action = {"lsm": "refuse_exec", "kill": "kill_at_exec"}[refusal]
    refused = [each for each in daemon.events("response", server) if each["action"] != "delay"]
    assert [(each["action"], each["mode"], each["program"]) for each in refused] == [
        (action, "audit", "/bin/sh"),
        (action, "enforce", "/bin/sh"),
    ]
    # The held call is `medium`, and an incident by itself if it is reported before the rest comes.
    high = [row["id"] for row in daemon.incidents(server) if row["severity"] == "high"]
    assert [each["incident"] for each in refused] == high


def test_exec_fails_from_the_limit_on(daemon, program):
    shell = program("dash")
    daemon.train(shell, "-c", "exec /bin/true", then="lock")
    daemon.set(response="enforce", delay_factor=0)
    script = "-c", "cd /; exec /bin/true"
    run(shell, *script)
    lfc = daemon.events("anomaly", shell)[-1]["lfc"]
    daemon.set(exec_limit=lfc + 1)
    run(shell, *script)
    daemon.set(exec_limit=lfc)
    result = run(shell, *script, check=False)
    if daemon.status()["exec_refusal"] == "lsm":
        assert "Operation not permitted" in result.stderr
    else:
        assert result.returncode == -signal.SIGKILL
    stopped = daemon.events("response", shell)[-1]
    assert daemon.ask("incident", id=stopped["incident"])["programs"] == ["/bin/true"]


@contextmanager
def map_of_holds(daemon):
    """The daemon's own map of holds, found by its shape."""
    size = ctypes.sizeof(STRUCTS["hold"])
    [theirs] = [
        int(fd)
        for fd in os.listdir(f"/proc/{daemon.pid}/fdinfo")
        if b"map_type:\t1\nkey_size:\t4\nvalue_size:\t%d\nmax_entries:\t4096\n" % size
        in procfs.read(f"/proc/{daemon.pid}/fdinfo/{fd}")
    ]
    with ExitStack() as stack:
        stack.callback(os.close, handle := os.pidfd_open(daemon.pid))
        ours = ctypes.CDLL(None).syscall(ARCHITECTURE.number_of("pidfd_getfd"), handle, theirs, 0)
        stack.callback(os.close, ours)
        yield Map(ours, size)


@pytest.mark.parametrize("exit_seen", [True, False], ids=["exit seen", "exit skipped"])
def test_a_reused_pid_is_not_signalled(daemon, play, program, exit_seen):
    """The hook on exit removes a hold. Where it did not run, only the start time tells."""
    enforce(daemon, play, max_delay="2s")
    with ExitStack() as stack:
        holds = stack.enter_context(map_of_holds(daemon))
        first = stack.enter_context(holding(daemon, play))
        with daemon.stalled():
            hold = holds.get(u32(first.pid))
            first.kill()
            first.wait()
            time.sleep(2 / os.sysconf("SC_CLK_TCK"))  # start times are told apart by the tick
            heir = stack.enter_context(running(built("with_pid"), first.pid, program("sleeper")))
            assert heir.stdout.read(1) == b"."
            os.kill(first.pid, signal.SIGSTOP)
            stack.callback(os.kill, first.pid, signal.SIGKILL)
            if not exit_seen:
                holds.put(u32(first.pid), hold)
        run(play, 110)  # its hold is due after the first one's
        assert state_of(first.pid) == "T"


@pytest.mark.slow
def test_a_held_process_resumes_however_the_daemon_fails(own, play):
    own.start()
    enforce(own, play)
    own.ask("response", play, mode="enforce")
    with holding(own, play) as process:
        own.stop()
        finish(process)

    own.start(**LONG)
    with holding(own, play) as process:
        os.kill(guardian_of(own), signal.SIGKILL)
        own.kill()
        finish(process)

    own.start(delay_factor=10**6, max_delay="500ms")
    with running(play, 39, ".", 110) as process:
        at_pause(process)
        with own.stalled():
            finish(process)
    assert own.events("response", play)[-1]["mode"] == "enforce"

    own.set(**LONG)
    with running(play, *ODD) as process:
        at_pause(process)
        os.kill(own.pid, signal.SIGSTOP)
        go_on(process)
        wait_for(lambda: state_of(process.pid) == "T")
        own.kill()
        finish(process)
