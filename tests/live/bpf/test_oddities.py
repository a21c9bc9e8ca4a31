"""Which call, and which thread? Each case leaves no false anomaly and no entry behind."""

import os
import signal

import pytest

from ebph.host import procfs
from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.layout import CONSTANTS
from tests.harness import at_pause, built, finish, go_on, run, running, sizes, state_of, wait_for
from tests.reference import Reference


@pytest.fixture(autouse=True)
def no_leaked_entry(both):
    def entries():
        """The younger daemon is in the older one's scope, and starts threads as it needs them."""
        threads = len(procfs.tids(younger.pid))
        return sum(each.status()["thread_entries"] for each in both) - threads

    younger = max(both, key=lambda each: each.status()["started"])
    before = entries()
    yield
    wait_for(lambda: entries() <= before)


def assert_as_modelled(daemon, play, *runs):
    reference = Reference()
    for words in runs:
        run(play, *words)
        reference.play(words)
    reference.assert_matches(daemon.inspect(play))
    return {pair[0] for pair in daemon.inspect(play)["train"]}


@pytest.mark.only_on("amd64")
def test_a_32_bit_program(either, program):
    path = program("i386")
    run(path)
    nearest = [pair[:2] for pair in either.inspect(path)["train"] if pair[2] == [1]]
    assert nearest == [["getpid", "execve"], ["getppid", "write"], ["write", "getpid"]]


@pytest.mark.only_on("arm64")
def test_a_32_bit_arm_program(either, program):
    path = program("arm")
    run(path)
    nearest = {pair[1]: pair[0] for pair in either.inspect(path)["train"] if pair[2] == [1]}
    assert nearest == {
        "execve": "getpid",
        "getpid": "write",
        "write": "getppid",
        "getppid": "set_tls",
    }


@pytest.mark.only_on("amd64")
def test_int_0x80_from_64_bits_and_calls_that_seccomp_refuses(either, play):
    names = assert_as_modelled(either, play, ["i4", "i20", "i102", 462, 471])
    assert names >= {"write", "getpid", "socketcall", "mseal", "rseq_slice_yield"}
    assert not names & {"stat", "writev", "getuid"}


def test_impossible_numbers(either, play):
    odd = [-1, -7, 500, 512, 1 << 30, (1 << 30) + 39, 2**31 - 1, 2**32 + 39, 2**62, 99999]
    names = assert_as_modelled(either, play, [word for number in odd for word in (110, number)])
    assert names >= {"syscall_500", "unknown"}
    assert ("x32" in names) == (ARCHITECTURE.debian == "amd64")


def test_a_fork_inside_a_handler(either, play):
    assert_as_modelled(
        either, play, [39, "(", 110, "{", 102, "(", 104, ")", 107, "}", 108, ")", 111]
    )


def test_handlers_nested_beyond_the_stack(either, play):
    down = [word for number in range(100, 110) for word in (number, "(")]
    up = [word for number in range(120, 130) for word in (number, ")")]
    before = either.counter("handlers_too_deep")
    assert_as_modelled(either, play, [*down, *up, 39])
    assert either.counter("handlers_too_deep") == before + 6


@sizes(500, 1_000_000)
@pytest.mark.parametrize("manner", [["jump"], ["jump", "altstack"]], ids=" ".join)
def test_handlers_left_by_siglongjmp(either, program, manner, size):
    timed = program("timer_signals")
    before = either.counter("handlers_too_deep")
    either.train(timed, 300, 1, *manner)
    run(timed, size, 2, *manner)
    assert either.inspect(timed)["anomalies"] == 0
    assert either.counter("handlers_too_deep") == before


@pytest.mark.parametrize("launcher", ["exec_from_thread", "vfork_exec"])
def test_an_unusual_exec(either, program, play, launcher):
    either.train(play, 39, ".")
    with running(program(launcher), play, 39, ".") as process:
        at_pause(process)
        [row] = either.threads(play)
        assert row["tid"] == row["pid"]
        finish(process)
    profile = either.inspect(play)
    assert (profile["count"], profile["anomalies"]) == (14, 0)


def test_a_leader_that_exits_first(either, program):
    path = program("leader_exits")
    either.train(path)
    with running(path) as process:
        assert process.stdout.read(1) == b"."
        [row] = [row for row in either.ask("processes") if row["pid"] == process.pid]
        assert row["tid"] != process.pid
        finish(process)
    profile = either.inspect(path)
    assert profile["anomalies"] == 0
    assert ["getppid", "read", [1]] in profile["test"]


def test_stop_and_continue(either, program):
    path = program("sleeper")
    run(path, input="..", stdin=None)
    calls = either.ask("normalize", path)["count"]
    with running(path) as process:
        for _ in range(2):
            at_pause(process)
            for number, state in [(signal.SIGSTOP, "T"), (signal.SIGCONT, "S")] * 3:
                process.send_signal(number)
                wait_for(lambda state=state: state_of(process.pid) == state)
            go_on(process)
        finish(process)
    profile = either.inspect(path)
    assert (profile["count"], profile["anomalies"]) == (2 * calls, 0)


def test_threads_whose_ids_fall_on_one_lease(either, program):
    first, second = program("play", "first"), program("play", "second")
    words, reference = ["[300", 39, 110, "]", ".", "[300", 102, 39, "]"], Reference()
    reference.play([*[39, 110] * 300, ".", *[102, 39] * 300])
    slots = CONSTANTS["THREAD_CACHE_SLOTS"]
    pid = next(
        n
        for n in range(9999, 400, -1)
        if not any(os.path.exists(f"/proc/{each}") for each in (n, n + slots))
    )
    with running(built("with_pid"), pid, first, *words) as holder:
        assert holder.stdout.read(1) == b"."
        run(built("with_pid"), pid + slots, second, *words)
        finish(holder)
    reference.assert_matches(either.inspect(first), either.inspect(second))


def test_a_reused_pid_inherits_nothing(either, program, play):
    wild = program("play", "wild")
    either.train(wild, then="lock")
    either.train(play, 39, ".")
    with running(wild, *range(100, 130)) as first:
        first.wait()
    with running(built("with_pid"), first.pid, play, 39, ".") as second:
        at_pause(second)
        [row] = either.threads(play)
        assert (row["pid"], row["lfc"]) == (first.pid, 0)
        finish(second)
    assert either.inspect(play)["anomalies"] == 0
