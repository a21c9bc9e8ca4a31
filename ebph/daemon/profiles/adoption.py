"""Adoption: giving a profile to running threads that the kernel side did not see start.

This happens to a thread that was running before the daemon, was moved into the monitored cgroup,
started while a table was full, or had its profile deleted. It also happens if the kernel skipped
the hook on the thread's fork or exec.
"""

import os
import time

from ebph.daemon.outputs import Health
from ebph.daemon.workers import Worker
from ebph.host import loaders, procfs, scripts
from ebph.kernel.loader.hooks import PROCESS_HOOKS
from ebph.kernel.monitor import Monitor, MonitoredThread
from ebph.kernel.program import Scope
from ebph.settings.fields import Settings

_PASSES = 4
_LONGEST_PAUSE = 30


class Adopter:
    """Finds the threads that have no profile by walking /proc, off the main thread."""

    def __init__(self, monitor: Monitor, scope: Scope, health: Health) -> None:
        self._monitor = monitor
        self._scope = scope
        self._health = health
        self._worker = Worker("adopt", on_host=True)
        self._misses = 0
        self._pause = 0.0
        self._last = 0.0

    async def adopt(self, settings: Settings, *, excluded_too: bool = False) -> None:
        """Adopt every thread in scope that has no profile.

        It takes several passes, since threads may fork during a pass.
        """
        for _ in range(_PASSES):
            if not await self._worker.run(self._pass, settings, excluded_too):
                break
            excluded_too = False
            self._monitor.pool.supply_kernel()
        self._misses, self._last = self._count_misses(), time.monotonic()

    async def adopt_if_needed(self, settings: Settings) -> None:
        """Adopt threads if some calls are not being monitored. Back off if that does not help."""
        waited = time.monotonic() - self._last
        if self._count_misses() == self._misses:
            self._pause = 0 if waited > 1 else self._pause
        elif waited >= self._pause and self._monitor.monitoring:
            self._pause = min(2 * self._pause + 0.5, _LONGEST_PAUSE)
            await self.adopt(settings)

    def _count_misses(self) -> int:
        counters = self._monitor.counters()
        skipped = self._monitor.hooks.skipped_runs(PROCESS_HOOKS)
        return counters["unwatched_calls"] + counters["threads_refused"] + skipped

    def _pass(self, settings: Settings, excluded_too: bool) -> int:
        monitor, scope = self._monitor, self._scope
        threads = monitor.threads()
        self._forget_ended(threads)
        served = {
            thread.tid
            for thread in threads
            if (thread.excluded and not excluded_too)
            or (thread.ref and monitor.profiles.exists(thread.ref))
        }
        if scope.under is None:
            pids = set(procfs.pids())
        else:
            known = {thread.pid for thread in threads}
            pids = known | procfs.descendants((known | {monitor.under}) - {0})
        allowed = None if scope.cgroup is None else procfs.cgroup_threads(scope.cgroup)
        adopted = 0
        for pid in pids - {os.getpid()}:
            tids = [tid for tid in procfs.tids(pid) if tid not in served]
            if tids and procfs.is_own_child(pid):  # see belongs_in_scope in bpf/core/scope.h
                continue
            inside = [tid for tid in tids if allowed is None or tid in allowed]
            # A thread outside the cgroup may later have children inside it.
            if scope.under is not None:
                self._enter(pid, list(set(tids) - set(inside)), 0, None)
            if inside := [tid for tid in inside if _runs_a_program(pid, tid)]:
                adopted += self._adopt_process(pid, inside, settings)
        return adopted

    def _forget_ended(self, threads: list[MonitoredThread]) -> None:
        """Remove the entries of threads whose exit the kernel skipped."""
        ended = [thread for thread in threads if not os.path.exists(f"/proc/{thread.tid}")]
        entered = {thread.tid for thread in self._monitor.threads()} if ended else set()
        for thread in ended:
            # During an exec, a thread takes its leader's ID before its entry is moved.
            in_exec = thread.pid not in entered and os.path.exists(f"/proc/{thread.pid}")
            if thread.tid in entered and not in_exec:
                self._monitor.commands.send("forget", thread.tid)

    def _adopt_process(self, pid: int, tids: list[int], settings: Settings) -> int:
        program = _program_of(tids[0])
        try:
            script = self._open_script(tids[0]) if settings.scripts == "own" else None
            fd, loading = loaders.open_program(tids[0]) if script is None else (script, False)
        except OSError:
            return 0
        try:
            ref = self._monitor.commands.send("enrol", fd).ref
        finally:
            os.close(fd)
        entered = self._enter(pid, tids, ref, program, loading=loading)
        return entered if ref else 0

    def _open_script(self, tid: int) -> int | None:
        try:
            return scripts.open_script(tid)
        except scripts.ScriptGoneError:
            self._health.counts["scripts_missed"] += 1
            return None

    def _enter(
        self, pid: int, tids: list[int], ref: int, program: object, *, loading: bool = False
    ) -> int:
        commands, entered = self._monitor.commands, 0
        uid = procfs.real_uid(pid) if tids else 0
        for tid in tids:
            if not commands.adopt(pid, tid, ref, uid=uid, loading=loading):
                continue
            entered += 1
            # If the thread exited or ran another program just before it was adopted, no hook will
            # correct its entry.
            changed = (ref and _program_of(tid) != program) or (loading and loaders.mapped(tid))
            if changed or not _runs_a_program(pid, tid):
                commands.send("forget", tid)
        return entered


def _runs_a_program(pid: int, tid: int) -> bool:
    task = procfs.task(pid, tid)
    return task is not None and task.runs_a_program


def _program_of(tid: int) -> tuple[int, int] | None:
    try:
        status = os.stat(f"/proc/{tid}/exe")
    except OSError:
        return None
    return status.st_dev, status.st_ino
