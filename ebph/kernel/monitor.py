"""Loads the BPF programs, and holds the objects through which the daemon uses them."""

import ctypes
import secrets
import time
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from ebph.errors import UnfitError
from ebph.kernel import program
from ebph.kernel.accesses import Accesses, functions
from ebph.kernel.commands import Commands
from ebph.kernel.control import open_control, write_settings
from ebph.kernel.decoding import Buffers
from ebph.kernel.enforcement import Enforcement
from ebph.kernel.layout import CONSTANTS, STRUCTS, column
from ebph.kernel.loader import host
from ebph.kernel.loader.compiler import compile_source
from ebph.kernel.loader.hooks import KRETPROBE, PREEMPTION_HOOKS, PROCESS_HOOKS, Hooks, call_hooks
from ebph.kernel.loader.module import Module
from ebph.kernel.loader.toolchain import native
from ebph.kernel.pool import Pool
from ebph.kernel.probes import check_fexit
from ebph.kernel.profiles import Profiles
from ebph.kernel.recorder import KernelRecorder
from ebph.settings.fields import Settings

_COUNTERS = [field[0] for field in STRUCTS["counters"]._fields_ if field[0] != "padding"]
_CLOCK_STEP = 500_000_000
"""Nanoseconds. A smaller change of the wall clock is ignored, so event times stay steady."""


class MonitoredThread(NamedTuple):
    """A monitored thread. If it has no profile, its `ref` is 0 or no longer valid."""

    tid: int
    pid: int
    ref: int
    lfc: int
    excluded: int
    clears_lfc: int
    session: int
    origin: int


# The path in `struct thread` of each field that `threads` and `in_use` read. `tid` is the map key.
_THREAD_FIELDS = {
    "pid": "pid",
    "ref": "hot.ref",
    "lfc": "detect.lfc",
    "excluded": "identity.excluded",
    "clears_lfc": "respond.clears_lfc",
    "evidence": "record.evidence",
    "session": "record.session",
    "origin": "hot.origin",
}


def boot_time() -> int:
    """The BPF programs' clock, in nanoseconds. It never jumps, and it counts time in suspend."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class Monitor:
    """Compiles and loads the BPF programs. Nothing is monitored until `track_processes`."""

    def __init__(self, settings: Settings, scope: program.Scope, cache: Path) -> None:
        kretprobe = settings.hooks == "full" and host.has_kprobes()
        self._call_hooks = call_hooks(settings.hooks, kretprobe=kretprobe)
        self.sees_every_call = settings.sees_every_call
        if not self.sees_every_call:
            check_fexit()
        module = Module(
            compile_source(program.source(), cache),
            program.map_sizes(settings),
            program.options(scope, settings),
        )
        control = open_control(module)
        control.scope.under = scope.under or 0
        control.identity.seed = secrets.randbits(64)
        self._control = control
        self.configure(settings)
        self.follow_clock()

        self._preemptible = program.adapt_to_preemption(module, control)
        program.load_call_codes(module)
        program.load_signs(module)
        if self.sees_every_call:
            program.load_for_every_call(module)
        else:
            program.load_for_fexit(module, functions.hooks())
        if scope.cgroup is not None:
            module.map("scope_cgroup").put_cgroup(scope.cgroup)

        self._threads = module.map("threads")
        self._counters = module.memory("counter_map")
        self.hooks = Hooks(module)
        self.commands = Commands(self.hooks, control)
        self.buffers = Buffers(module)
        self.enforcement = Enforcement(module, control, self.hooks, self.commands)
        self.accesses = Accesses(module, control, self.hooks, self.commands)
        self.recorder = KernelRecorder(module, control, self.commands)
        self.pool = Pool(module, control, program.max_segments(settings))
        self.profiles = Profiles(module, control, self.pool, self.commands)

    def configure(self, settings: Settings) -> None:
        """Pass the settings to the BPF programs."""
        write_settings(self._control, settings)

    def follow_clock(self) -> None:
        """Update `wall_offset` if the wall clock has jumped."""
        before, wall, after = boot_time(), time.time_ns(), boot_time()
        offset = wall - after
        if abs(offset - self._control.wall_offset) > _CLOCK_STEP + after - before:
            self._control.wall_offset = offset

    @property
    def wall_offset(self) -> int:
        """Wall time minus boot time, in nanoseconds."""
        return self._control.wall_offset

    def wall_time(self, boot_nanoseconds: int) -> float:
        """Convert an event's time to seconds since the epoch."""
        return round(float(boot_nanoseconds + self._control.wall_offset) / 1e9, 6)

    @property
    def monitoring(self) -> bool:
        """Whether calls are being counted."""
        return bool(self._control.scope.monitoring)

    @property
    def under(self) -> int:
        """The PID given to --under, or 0 if there was none or that process has exited."""
        return self._control.scope.under

    def track_processes(self) -> None:
        """Follow forks, execs and exits, from now until the daemon ends."""
        self.pool.supply_kernel()
        copies = CONSTANTS["HOOK_COPIES"] if self._preemptible else 1
        if not self.sees_every_call:  # these are slow to attach, so `pause` leaves them attached
            self.hooks.attach_group("fexit", list(chain(*functions.hooks())), "on_access_call")
        elif self._preemptible:
            for hook, function in PREEMPTION_HOOKS.items():
                self.hooks.attach(hook, function)
        for hook, function in PROCESS_HOOKS.items():
            self.hooks.attach(hook, function, copies)

    def resume(self) -> None:
        """Start counting calls."""
        for hook, function in self._call_hooks.items():
            try:
                if hook not in self.hooks.attached:
                    self.hooks.attach(hook, function)
            except UnfitError:
                if hook != KRETPROBE:  # without the kretprobe, a tracepoint does its job
                    raise
        self._control.scope.monitoring = True

    def pause(self) -> None:
        """Detach the hooks on calls, and flush each thread's pending count to its profile."""
        self._control.scope.monitoring = False
        for hook in reversed(self._call_hooks):
            self.hooks.detach(hook)
        for thread in self.threads():
            self.commands.send("pause", thread.tid)

    def threads(self) -> list[MonitoredThread]:
        """Every monitored thread."""
        threads: list[MonitoredThread] = []
        for keys, values in self._threads.batches(4):
            if keys:
                columns = [
                    column(values, "thread", _THREAD_FIELDS[name])
                    for name in MonitoredThread._fields[1:]
                ]
                threads += map(MonitoredThread, memoryview(keys).cast("I").tolist(), *columns)
        return threads

    def in_use(self, field: Literal["ref", "origin", "evidence", "session"]) -> set[int]:
        """The values of one field across all monitored threads. Faster than `threads`."""
        batches = (values for keys, values in self._threads.batches(4) if keys)
        return set().union(*(column(it, "thread", _THREAD_FIELDS[field]) for it in batches))

    def counters(self, names: Iterable[str] = _COUNTERS) -> dict[str, int]:
        """Some fields of `struct counters`, or all, summed over the CPUs."""
        return {name: sum(column(self._counters, "counters", name)) for name in names}


def release_memory() -> None:
    """Return the allocator's free memory to the operating system."""
    native("malloc_trim", ctypes.c_int, ctypes.c_size_t)(0)
