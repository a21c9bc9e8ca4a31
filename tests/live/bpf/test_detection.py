"""Learning and reporting, with ordinary programs."""

import os
import re
import time

import pytest

from ebph.host.architecture import ARCHITECTURE
from ebph.model import calls
from ebph.model.profile import Profile, Rules
from ebph.model.thread import Thread
from tests.harness import HOME, at_pause, finish, go_on, run, running, wait_for
from tests.reference import Reference, named, number


def test_the_thesis_example(daemon, program):
    daemon.set(normal_wait="3s")
    anomaly = program("anomaly")
    run(anomaly)
    assert daemon.inspect(anomaly)["status"] == "training"
    wait_for(lambda: run(anomaly) and daemon.inspect(anomaly)["status"] != "training")
    frozen = daemon.inspect(anomaly)
    assert frozen["status"] == "frozen"
    wait_for(lambda: daemon.inspect(anomaly)["status"] == "normal")
    [turned] = daemon.events("start_normal", anomaly)
    assert turned["time"] >= frozen["normal_time"] - 0.001

    for _ in range(5):
        run(anomaly)
    assert daemon.events("anomaly", anomaly) == []

    before = time.time()
    with running(anomaly, "please") as process:
        process.wait()
    [event] = daemon.events("anomaly", anomaly)
    status = anomaly.stat()
    key = str((status.st_dev << 32) + status.st_ino)
    assert before - 0.5 < event["time"] < time.time() + 0.5
    assert (event["pid"], event["tid"], event["ppid"]) == (process.pid, process.pid, os.getpid())
    assert (event["uid"], event["key"], event["lfc"]) == (0, key, 1)
    assert (len(event["sequence"]), event["sequence"][-3:]) == (9, ["brk", "write", "write"])
    assert ["write", "write", [1]] in event["pairs"]
    assert event["mismatches"] == sum(len(pair[2]) for pair in event["pairs"])
    sequence = ", ".join(event["sequence"]).upper()
    line = f"WARNING: Anomalies in PID {process.pid} (anomaly {key}): {sequence}"
    pattern = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d " + re.escape(line)
    assert any(re.fullmatch(pattern, each) for each in daemon.log())


@pytest.mark.parametrize(
    "command",
    [["ls", "-lR", "bpf"], ["tar", "cf", "/dev/zero", "libebph"], ["find", "ebph", "-size", "+1"]],
    ids=lambda command: command[0],
)
def test_pairs_are_those_that_strace_shows(either, program, tmp_path, command):
    tool, trace = program(command[0]), tmp_path / "trace"
    run("strace", "-o", trace, tool, *command[1:], cwd=HOME)
    names = re.findall(r"^(\w+)\(.*= [^?\n]+$", trace.read_text(), re.MULTILINE)
    thread = Thread(Profile())
    for name in names:
        thread.call(calls.code_of(name), Rules())
    profile = either.inspect(tool)
    assert profile["count"] == len(names) > 50
    assert profile["train"] == named(thread.profile.train)


@pytest.mark.parametrize("manner", [[], ["altstack"]], ids=str)
def test_timer_signals_at_random_points_raise_no_anomaly(either, program, manner):
    timed = program("timer_signals")
    either.train(timed, 2, 1, *manner)
    run(timed, 500, 2, *manner)
    profile = either.inspect(timed)
    assert (profile["status"], profile["anomalies"]) == ("normal", 0)
    assert profile["count"] > 500 * 30


def test_a_program_that_uses_every_call_gets_exact_pairs(daemon, play):
    usable = [n for n in range(calls.NATIVE_CALLS) if n != number("uretprobe")]  # that one kills
    compat, least = (range(424), 590) if ARCHITECTURE.debian == "amd64" else ((), 360)
    words = usable + [f"i{n}" for n in compat] + usable[::7] + usable[::-3]
    reference = Reference()
    for step in (words, "normalize", words, words[::-1]):
        if step == "normalize":
            daemon.ask(step, play)
            reference.profile.normalize()
        else:
            run(play, *step)
            reference.play(step)
        reference.assert_matches(daemon.inspect(play))
    assert len({pair[0] for pair in daemon.inspect(play)["train"]}) > least


@pytest.mark.parametrize(("detectors", "kib"), [("pairs", 10), ("combined", 20)])
def test_a_typical_profile_takes_memory_only_for_the_signals_in_use(
    daemon, program, detectors, kib
):
    daemon.set(detectors=detectors)
    tool = program("tar")
    daemon.train(tool, "cf", "/dev/zero", HOME / "libebph")
    assert daemon.inspect(tool)["memory"] == kib << 10


def test_counters_trail_by_at_most_256_calls_and_end_exact(daemon, play):
    daemon.set(normal_factor=10**6)
    with running(play, "[1000", 39, "]", ".") as process:
        at_pause(process)
        assert 1005 - 256 <= daemon.inspect(play)["count"] <= 1005
        finish(process)
    assert daemon.inspect(play)["count"] == 1006


def test_a_command_takes_effect_at_a_running_threads_next_call(daemon, play):
    with running(play, "[20", 39, "]", ".", 110) as process:
        at_pause(process)
        daemon.ask("normalize", tid=process.pid)
        finish(process)
    assert [event["sequence"][-1] for event in daemon.events("anomaly", play)] == [
        "read",
        "getppid",
    ]


def test_an_lfc_outlasts_exec(daemon, program):
    wrapper, anomaly = program("env"), program("anomaly")
    run(wrapper, "true")
    daemon.ask("reset", wrapper)
    daemon.ask("lock", wrapper)
    run(wrapper, anomaly)
    profile = daemon.inspect(anomaly)
    assert profile["count"] > 20
    assert (profile["train_count"], profile["train"]) == (0, [])


def test_new_sequences_are_logged_on_request(daemon, play):
    run(play, 39)
    daemon.ask("set", name="log_sequences", value=1)
    run(play, 39, 110)
    [event] = daemon.events("new_sequence", play)
    assert event["sequence"] == ["execve", "prctl", "seccomp", "rt_sigaction", "getpid", "getppid"]


def test_off_counts_nothing_and_on_forms_no_pair_across_the_gap(either, play, program):
    with running(play, 39, ".", 110, ".", 102) as process:
        at_pause(process)
        either.ask("off")
        before = either.status()
        go_on(process)
        at_pause(process)
        unseen = program("anomaly")
        run(unseen)
        assert not before["monitoring"]
        assert either.status()["syscalls"] == before["syscalls"]
        assert either.profiles(unseen) == []
        either.ask("on")
        finish(process)
    pairs = either.inspect(play)["train"]
    assert [pair for pair in pairs if pair[0] == "getuid"] == [["getuid", "read", [1]]]
    assert not [pair for pair in pairs if "getppid" in pair]
