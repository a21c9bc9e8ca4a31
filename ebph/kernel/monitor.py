"""The running kernel side, put together."""

import ctypes
import secrets
import time
from pathlib import Path
from typing import NamedTuple

from ebph.errors import UnfitError
from ebph.kernel import host, preemption, program
from ebph.kernel.buffers import Buffers
from ebph.kernel.commands import Commands
from ebph.kernel.compiler import compile_source
from ebph.kernel.control import open_control
from ebph.kernel.enforcement import Enforcement
from ebph.kernel.hooks import KRETPROBE, PREEMPTION_HOOKS, PROCESS_HOOKS, Hooks, call_hooks
from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS
from ebph.kernel.maps import Map, map_memory, possible_cpus, put_cgroup
from ebph.kernel.module import Module
from ebph.kernel.pool import Pool
from ebph.kernel.profiles import Profiles
from ebph.kernel.recorder import KernelRecorder
from ebph.kernel.toolchain import native
from ebph.settings.fields import Settings

_THREAD = STRUCTS["thread"]
_THREAD_BYTES = ctypes.sizeof(_THREAD)
_COUNTERS = [name for name, _ in STRUCTS["counters"]._fields_ if name != "padding"]
_COUNTER_WORDS = ctypes.sizeof(STRUCTS["counters"]) // 8
_CLOCK_STEP = 500_000_000


class Watched(NamedTuple):
    """A thread in scope. Its ref is 0, or no longer valid, if it has no profile."""

    tid: int
    pid: int
    ref: int
    lfc: int
    excluded: int
    pardoned: int
    evidence: int
    session: int


def boot_time() -> int:
    """The kernel side's clock, in nanoseconds: it never steps, and runs on through a suspend."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _thread_column(values: bytes, field: str) -> list[int]:
    at = getattr(_THREAD, field)
    view = memoryview(values)
    typed = view.cast("Q") if at.size == 8 else view.cast("I") if at.size == 4 else view
    return typed[at.offset // at.size :: _THREAD_BYTES // at.size].tolist()


class Monitor:
    """Compiles and loads the kernel side. Nothing is watched until `track_processes`."""

    def __init__(self, settings: Settings, scope: program.Scope, cache: Path) -> None:
        kretprobe = settings.hooks == "full" and host.has_kprobes()
        self._call_hooks = call_hooks(settings.hooks, kretprobe=kretprobe)
        module = Module(
            compile_source(program.source(), cache),
            program.map_sizes(settings),
            program.options(scope),
        )
        control = open_control(module)
        control.under = scope.under or 0
        control.seed = secrets.randbits(64)
        self.control = control
        self.module = module
        self.configure(settings)
        self.follow_clock()

        self._preemptible = preemption.adapt(module, control)
        program.load_call_codes(module)
        program.load_stages(module)
        if scope.cgroup is not None:
            put_cgroup(module.maps["scope_cgroup"], 0, scope.cgroup)

        self._threads = Map(module.maps["threads"], _THREAD_BYTES)
        size = 8 * _COUNTER_WORDS * possible_cpus()
        self._counters = memoryview(map_memory(module.maps["counter_map"], size))[:size].cast("Q")
        self.hooks = Hooks(module)
        self.commands = Commands(self.hooks, control)
        self.buffers = Buffers(module)
        self.enforcement = Enforcement(module, control, self.hooks, self.commands)
        self.recorder = KernelRecorder(module, control, self.commands)
        self.pool = Pool(module, control, program.max_segments(settings))
        self.profiles = Profiles(module, control, self.pool, self.commands)

    def configure(self, settings: Settings) -> None:
        """Put the settings that the kernel side uses in force."""
        control = self.control
        control.normal_wait = round(settings.normal_wait * 1e9)
        control.normal_factor = round(settings.normal_factor * 1000)
        control.anomaly_limit = settings.anomaly_limit
        control.tolerize_limit = settings.tolerize_limit
        control.settle_on_steps = settings.settle_on == "steps"
        control.rarity = settings.detectors == "combined"
        control.rarity_limit = settings.rarity_limit
        control.event_interval = 10**9 // settings.event_rate
        control.event_burst = settings.event_burst
        control.log_sequences = settings.log_sequences
        control.response = ENUMS["response"].index(settings.response)
        control.delay_unit = round(settings.delay_factor * 1e7)
        control.max_delay = round(settings.max_delay * 1e9)
        control.exec_limit = settings.exec_limit
        control.evidence_time = round(settings.evidence_time * 1e9) * settings.evidence
        control.evidence_size = settings.evidence_kib << 10
        control.max_profiles = settings.max_profiles
        control.inherit = settings.on_replace == "inherit"
        control.scripts = settings.scripts == "own"

    def follow_clock(self) -> None:
        """Take note of a step of the wall clock."""
        before, wall, after = boot_time(), time.time_ns(), boot_time()
        offset = wall - after
        if abs(offset - self.control.wall_offset) > _CLOCK_STEP + after - before:
            self.control.wall_offset = offset

    @property
    def wall_offset(self) -> int:
        """Wall time less boot time, in nanoseconds."""
        return int(self.control.wall_offset)

    def wall_time(self, boot_nanoseconds: int) -> float:
        """An event's time, in seconds since the epoch."""
        return round(float(boot_nanoseconds + self.control.wall_offset) / 1e9, 6)

    @property
    def monitoring(self) -> bool:
        """Whether calls are being counted."""
        return bool(self.control.monitoring)

    @property
    def under(self) -> int:
        """The PID given to --under while that process lives, and then 0."""
        return int(self.control.under)

    def track_processes(self) -> None:
        """Follow forks, execs and exits, from now until the daemon ends."""
        self.pool.supply_kernel()
        copies = 1
        if self._preemptible:
            copies = CONSTANTS["HOOK_COPIES"]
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
                if hook != KRETPROBE:  # the tracepoint stands in
                    raise
        self.control.monitoring = True

    def pause(self) -> None:
        """Stop counting calls, at no further cost to them. Counters become exact."""
        self.control.monitoring = False
        for hook in reversed(self._call_hooks):
            self.hooks.detach(hook)
        for thread in self.threads():
            self.commands.send("pause", thread.tid)

    def threads(self) -> list[Watched]:
        """Every thread in scope."""
        threads: list[Watched] = []
        for keys, values in self._threads.batches(4):
            if keys:
                columns = [
                    _thread_column(values, field.replace("session", "demanded"))
                    for field in Watched._fields[1:]
                ]
                threads += map(Watched, memoryview(keys).cast("I").tolist(), *columns)
        return threads

    def counters(self) -> dict[str, int]:
        """The fields of `struct counters`, summed over the CPUs."""
        return {name: sum(self._counters[at::_COUNTER_WORDS]) for at, name in enumerate(_COUNTERS)}


def release_memory() -> None:
    """Give back to the system what the allocator holds and does not use."""
    native("malloc_trim", ctypes.c_int, ctypes.c_size_t)(0)
