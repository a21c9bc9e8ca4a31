"""Processes that preempt each other on one CPU, and hooks that the kernel skips.

Of the guests only sid skips any, which tests/guest/inside/test_skipping.py shows.
"""

import asyncio
import os
from contextlib import ExitStack, nullcontext

import pytest

from ebph.daemon.outputs import Health
from ebph.daemon.profiles.adoption import Adopter
from ebph.host import procfs
from ebph.kernel.layout import CONSTANTS
from ebph.kernel.loader.perf_events import TRACEFS
from ebph.kernel.program import Scope
from ebph.settings.fields import Settings
from tests.harness import at_pause, finish, go_on, run, running
from tests.kernel_side import monitoring

BUSY_CALLS = 1_000_000
ONE_CPU = ["taskset", "--cpu-list", max(os.sched_getaffinity(0))]


def start_with(daemon, file_system):
    """Start a daemon that finds `file_system` where tracefs belongs."""
    script = f'umount -q {TRACEFS}; mount -t {file_system} none {TRACEFS} && exec "$@"'
    daemon.start(within=["unshare", "--mount", "sh", "-c", script, "sh"])


def nap_beside_a_busy_process(daemon, program, third=None):
    """Returns the profiles of both, each trained alone. `third` is a context for the shared run."""
    napper, busy = program("napper"), program("play", "busy")
    daemon.train(napper, 20, then="lock")
    daemon.train(busy, "[20", 39, 110, "]", then="lock")
    with (
        third or nullcontext(),
        running(*ONE_CPU, busy, f"[{BUSY_CALLS // 2}", 39, 110, "]") as process,
    ):
        while process.poll() is None:
            run(*ONE_CPU, napper, 200)
    return daemon.inspect(napper), daemon.inspect(busy)


@pytest.mark.parametrize("file_system", ["tracefs", "tmpfs"])
def test_a_sleeper_that_shares_a_cpu_raises_no_anomaly(own, program, file_system):
    start_with(own, file_system)
    napper, busy = nap_beside_a_busy_process(own, program)
    assert (napper["anomalies"], busy["anomalies"]) == (0, 0)
    assert busy["count"] + own.counter("hook_runs_skipped") > BUSY_CALLS
    assert napper["count"] > 2000


def test_execs_that_preempt_each_other_keep_their_own_identity(own, program, tmp_path):
    """New files make the hook run long. With a copy of it for each process, no exec is lost."""
    own.start()
    files = {
        name: [program("play", f"{name}/{'deep/' * 40}{n}") for n in range(40)]
        for name in range(CONSTANTS["HOOK_COPIES"])
    }
    with ExitStack() as stack:
        script = 'for each; do "$each" 39; done'
        loops = [
            stack.enter_context(running(*ONE_CPU, "sh", "-c", script, "sh", *each))
            for each in files.values()
        ]
        assert [loop.wait() for loop in loops] == [0] * len(files)
    seen = {row["path"]: row["key"] for row in own.profiles(tmp_path / "bin")}
    assert seen == {
        str(path): str((path.stat().st_dev << 32) + path.stat().st_ino)
        for paths in files.values()
        for path in paths
    }


@pytest.fixture
def monitor(monkeypatch):
    """The kernel side alone, so that a test can take a hook away as if it were skipped."""
    monkeypatch.setattr(procfs, "is_own_child", lambda _: False)  # here the test is the daemon
    with monitoring(Settings()) as monitor:
        yield monitor


def entry_of(monitor, pid):
    return next((thread for thread in monitor.threads() if thread.tid == pid), None)


def adopt(monitor):
    asyncio.run(Adopter(monitor, Scope(under=os.getpid()), Health()).adopt(Settings()))


def test_adoption_leaves_alone_a_process_that_is_born_and_execs_meanwhile(
    monitor, program, play, monkeypatch
):
    tag, born = monitor.recorder.begin_session("under", os.getpid(), 0, every_call=False), []
    command = program("dash"), "-c", f"echo -n .; read _; exec {play} . ."
    descendants, real_uid = procfs.descendants, procfs.real_uid

    def fork_first(pids):
        if not born:
            born.append(stack.enter_context(running(*command)))
            at_pause(born[0])
        return descendants(pids)

    def has_execed():
        return os.readlink(f"/proc/{born[0].pid}/exe") == str(play)

    def exec_first(pid):
        if pid == born[0].pid and not has_execed():
            born[0].stdin.write(b"\n")
            at_pause(born[0])
        return real_uid(pid)

    monkeypatch.setattr(procfs, "descendants", fork_first)
    monkeypatch.setattr(procfs, "real_uid", exec_first)
    with ExitStack() as stack:
        adopt(monitor)
        assert has_execed()
        assert entry_of(monitor, born[0].pid).session == tag


def test_a_program_whose_exec_was_skipped_is_not_judged_as_the_one_before(monitor, program, play):
    with running(program("dash"), "-c", f"echo -n .; read _; exec {play} . .") as process:
        at_pause(process)
        shell = entry_of(monitor, process.pid).ref
        monitor.hooks.detach("sched_process_exec")
        process.stdin.write(b"\n")
        at_pause(process)
        assert entry_of(monitor, process.pid).ref == 0
        assert monitor.counters()["unwatched_calls"] > 0
        adopt(monitor)
        go_on(process)
        at_pause(process)
        assert entry_of(monitor, process.pid).ref not in (0, shell)
        finish(process)


def test_a_thread_whose_exit_was_skipped_is_forgotten(monitor, play):
    monitor.hooks.detach("sched_process_exit")
    with running(play, 39) as process:
        finish(process)
    assert entry_of(monitor, process.pid)
    adopt(monitor)
    assert not entry_of(monitor, process.pid)
