"""Others' stops during a hold: one that takes effect is theirs, and no other strands a process."""

import ctypes
import os
import signal
from contextlib import contextmanager, suppress
from signal import SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU

import pytest

from ebph.host import procfs
from tests.harness import new_cgroup, run, running, state_of, wait_for
from tests.live.daemon.response.test_response import LONG, guardian_of, held

LIBC = ctypes.CDLL(None)
PTRACE_CONT, PTRACE_ATTACH, PTRACE_DETACH, PTRACE_SEIZE = 7, 16, 17, 0x4206
WAIT_ALL = 0x40000000
JOB = {"process_group": 0}
SERVICE = {"start_new_session": True}


class Target:
    """A running `stoppable`, perhaps below a launcher."""

    def __init__(self, daemon, path, process):
        self.daemon, self.path, self.process = daemon, path, process
        assert process.stdout.read(1) == b"."
        [self.pid] = {row["pid"] for row in daemon.threads(path)}
        wait_for(lambda: self.states() == {"S"})

    def states(self):
        return {state_of(tid) for tid in procfs.tids(self.pid)} - {"Z"}

    def hold(self):
        """Have one call held, and no later one."""
        self.daemon.ask("lock", self.path)
        self.daemon.set(**LONG, response="enforce")
        self.process.stdin.write(bytes([110]))
        wait_for(lambda: self.states() == {"T"} and self.pid in held(self.daemon))
        self.daemon.set(delay_factor=0)

    def send(self, number, to="process"):
        if to == "thread":
            assert LIBC.tgkill(self.pid, self.pid, number) == 0
        else:
            os.kill(-self.pid if to == "group" else self.pid, number)

    def release(self):
        return self.daemon.ask("release", all=True)["released"]

    def assert_runs(self, output=b"."):
        wait_for(lambda: self.states() == {"S"}, "the process to run again")
        assert sorted(self.process.stdout.read(9)) == sorted(output)

    def assert_released(self, output=b"."):
        assert self.pid in self.release()
        self.assert_runs(output)

    def assert_left_stopped(self):
        assert (self.daemon.status()["held"], self.release()) == (0, [])
        self.daemon.set(response="off")
        assert self.states() == {"T"}


@pytest.fixture
def start(program):
    @contextmanager
    def started(daemon, way="default", within=(), **options):
        path = program("stoppable")
        with running(*within, path, way, **options) as process:
            target = Target(daemon, path, process)
            try:
                yield target
            finally:
                for pid in procfs.descendants({process.pid}):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)

    return started


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("way", "place", "number", "to"),
    [
        ("default", SERVICE, SIGTSTP, "process"),
        slow("default", SERVICE, SIGTTIN, "group"),
        slow("default", SERVICE, SIGTTOU, "thread"),
        slow("ignored", JOB, SIGTSTP, "process"),
        ("blocked", JOB, SIGTTIN, "process"),
        slow("blocked-in-leader", JOB, SIGTSTP, "thread"),
        slow("leader-gone", JOB, SIGSTOP, "thread"),
        slow("leader-gone", JOB, SIGCONT, "thread"),
    ],
)
def test_a_stop_signal_with_no_effect_leaves_no_process_stopped(
    daemon, start, way, place, number, to
):
    with start(daemon, way, **place) as target:
        target.hold()
        target.send(number, to)
        target.release()
        target.assert_runs()


@pytest.mark.parametrize(
    ("way", "place", "number", "to"),
    [
        ("default", JOB, SIGTSTP, "process"),
        slow("default", JOB, SIGTTIN, "group"),
        slow("default", JOB, SIGTTOU, "thread"),
        slow("blocked-in-leader", JOB, SIGTSTP, "process"),
        slow("blocked", SERVICE, SIGSTOP, "thread"),
    ],
)
def test_a_signal_that_stops_is_left_to_its_sender(daemon, start, way, place, number, to):
    with start(daemon, way, **place) as target:
        target.hold()
        target.send(number, to)
        target.assert_left_stopped()
        target.send(SIGCONT)
        target.assert_runs()


@pytest.mark.slow
def test_a_job_is_not_orphaned_while_any_member_has_a_parent_outside_it(daemon, start):
    with start(daemon, within=["sh", "-c", '"$@"; :', "-"], **JOB) as target:
        target.hold()
        target.send(SIGTSTP)
        target.assert_left_stopped()


@pytest.mark.slow
def test_a_handled_stop_reaches_its_handler(daemon, start):
    with start(daemon, "handled", **JOB) as target:
        target.hold()
        target.send(SIGTSTP)
        target.assert_released(b"h.")


@pytest.mark.slow
@pytest.mark.parametrize("to", ["process", "thread"])
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_blocked_stop_waits_until_it_is_unblocked(daemon, start, when, to):
    with start(daemon, "blocked", **JOB) as target:
        if when == "before":
            target.send(SIGTSTP, to)
        target.hold()
        if when == "during":
            target.send(SIGTSTP, to)
        target.assert_released()
        target.process.stdin.write(b"u")
        wait_for(lambda: target.states() == {"T"})


@pytest.mark.slow
def test_the_init_of_a_pid_namespace_is_stopped_only_from_outside(daemon, start):
    with start(daemon, within=["unshare", "--pid", "--fork"], **JOB) as target:
        target.hold()
        target.send(SIGTSTP)
        run("nsenter", "--pid", "--target", target.pid, "sh", "-c", "kill -STOP 1")
        target.assert_released()
        target.hold()
        target.send(SIGSTOP)
        target.assert_left_stopped()


@pytest.mark.slow
def test_a_process_continued_while_response_was_off_can_be_held_again(daemon, start):
    with start(daemon) as target:
        target.hold()
        target.send(SIGSTOP)
        target.assert_left_stopped()
        target.send(SIGCONT)
        target.assert_runs()
        target.hold()
        target.assert_released()


def trace(request, tid, number=0):
    assert LIBC.ptrace(request, tid, None, ctypes.c_long(number)) == 0
    if request != PTRACE_DETACH:
        assert os.WIFSTOPPED(os.waitpid(tid, WAIT_ALL)[1])


@pytest.mark.slow
@pytest.mark.parametrize("attach", [PTRACE_ATTACH, PTRACE_SEIZE])
def test_a_debugger_that_comes_and_goes_leaves_the_hold(daemon, start, attach):
    with start(daemon) as target:
        target.hold()
        trace(attach, target.pid)
        trace(PTRACE_DETACH, target.pid)
        target.assert_released()


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["taken back", "let through", "left pending"])
def test_the_stop_of_a_debugger_counts_unless_it_is_taken_back(daemon, start, fate):
    """To attach to a stopped process, gdb sends it a SIGSTOP and takes that back."""
    with start(daemon) as target:
        target.hold()
        trace(PTRACE_ATTACH, target.pid)
        target.send(SIGSTOP, "thread")
        if fate != "left pending":
            trace(PTRACE_CONT, target.pid)
        if fate == "let through":
            trace(PTRACE_CONT, target.pid, SIGSTOP)
        trace(PTRACE_DETACH, target.pid)
        wait_for(lambda: target.states() == {"T"})
        if fate == "taken back":
            target.assert_released()
        else:
            target.assert_left_stopped()


@pytest.mark.slow
def test_a_hold_that_ends_in_a_frozen_cgroup_is_over_at_the_thaw(daemon, start):
    with new_cgroup() as [cgroup], start(daemon, **SERVICE) as target:
        (cgroup / "cgroup.procs").write_text(str(target.pid))
        target.hold()
        (cgroup / "cgroup.freeze").write_text("1")
        wait_for(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text())
        target.send(SIGTSTP)
        assert target.release() == [target.pid]
        (cgroup / "cgroup.freeze").write_text("0")
        wait_for(lambda: target.process.stdout.read(1) == b".")


@pytest.mark.slow
@pytest.mark.parametrize("stopped_by_user", [False, True])
def test_parents_that_stop_with_their_child_go_on_with_it(daemon, start, stopped_by_user):
    nsenter = ["nsenter", "--pid=/proc/self/ns/pid"]
    with start(daemon, within=nsenter * 2, **SERVICE) as target:
        family = {target.process.pid} | procfs.descendants({target.process.pid})
        target.hold()
        wait_for(lambda: [state_of(pid) for pid in family] == ["T"] * 3)
        if stopped_by_user:
            target.send(SIGSTOP)
            target.assert_left_stopped()
            assert {state_of(pid) for pid in family} == {"T"}
        else:
            daemon.ask("release", tid=target.pid)
            wait_for(lambda: {state_of(pid) for pid in family} == {"S"})


@pytest.mark.slow
@pytest.mark.parametrize("end", ["stop", "guardian", "tripwire"])
def test_every_safeguard_continues_a_service_that_was_sent_sigtstp(own, start, end):
    own.start()
    with start(own, **SERVICE) as target:
        target.hold()
        target.send(SIGTSTP)
        own.status()
        if end == "tripwire":
            os.kill(guardian_of(own), signal.SIGKILL)
        (own.stop if end == "stop" else own.kill)()
        target.assert_runs()
