"""Attaching programs to the kernel. Closing a descriptor detaches.

A kernel that can preempt programs skips one that is already running on that CPU. So there the
programs for fork, exec and exit are each attached three times (HOOK_COPIES), and the first copy
that runs does the work. If all are skipped, the process is unwatched until the daemon adopts it.

The fexit hooks are slow to attach, so they stay attached while monitoring is off.
"""

import ctypes
import os
from collections.abc import Iterable

from ebph.errors import UnfitError, reason
from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.assets import LIBEBPH
from ebph.kernel.loader import perf_events
from ebph.kernel.loader.module import Module, statistic
from ebph.kernel.loader.toolchain import ASK_DOCTOR, captured_stderr, checked, native, symbol_offset

# Attached in this order, so that no thread gets an entry before the exit hook can remove it.
PROCESS_HOOKS = {
    "sched_process_exit": "on_exit",
    "sched_process_exec": "on_exec",
    "sched_process_fork": "on_fork",
}
PREEMPTION_HOOKS = {"sched_switch": "on_switch"}
ENFORCING_HOOKS = {"signal_generate": "on_signal_generate"}
KRETPROBE = "kretprobe:get_signal"
# For a new thread that does not pass sys_exit: after its clone, or after an exec by the kernel.
BIRTH_PROBES = ["kprobe:calculate_sigpending", "kretprobe:kernel_execve"]
_ENTRY, _RETURN = 0, 1
_SIDES = {"kprobe": _ENTRY, "kretprobe": _RETURN}


def call_hooks(hook_set: str, *, kretprobe: bool) -> dict[str, str]:
    """The hooks that see calls and signals, each with its program."""
    if hook_set == "accesses":
        return {}
    hooks = {"signal_deliver": "on_signal_deliver"}
    if kretprobe:
        hooks[KRETPROBE] = "on_get_signal_return"
    if hook_set == "full":
        hooks["sys_enter"] = "on_sys_enter"
    if not ARCHITECTURE.traces_births:
        hooks |= dict.fromkeys(BIRTH_PROBES, "on_sys_exit")
    return hooks | {"sys_exit": "on_sys_exit"}


def _attach_probe(kind: str, program: int, side: int, target: str, *rest: int) -> int:
    types = ctypes.c_int, ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_uint64
    attach = native(f"bpf_attach_{kind}", ctypes.c_int, *types, ctypes.c_int, ctypes.c_uint32)
    name = f"ebph_{os.getpid()}_{kind}".encode()
    with captured_stderr():
        return checked(attach(program, side, name, os.fsencode(target), *rest, 0))


class Hooks:
    """The programs of one module, and where they are attached."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._links: dict[str, list[int]] = {}
        self._last_copies: dict[str, list[int]] = {}

    @property
    def attached(self) -> list[str]:
        """The hooks that are attached."""
        return list(self._links)

    def attach(self, hook: str, function: str, copies: int = 1) -> None:
        """Attach to a tracepoint, or to a `raw:`, `lsm:`, `kprobe:` or libebph `uprobe:` hook."""
        programs = [self._module.load(function, hook, copy) for copy in range(copies)]
        self._last_copies[hook] = programs[-1:]
        self._links[hook] = [self._link(hook, program) for program in programs]

    def attach_group(self, name: str, hooks: list[str], function: str) -> None:
        """Attach to many `fexit:FUNCTION` hooks, which are then detached together under `name`."""
        programs = self._last_copies[name] = [self._module.load(function, hook) for hook in hooks]
        self._links[name] = list(map(self._link, hooks, programs))

    def _link(self, hook: str, program: int) -> int:
        try:
            return self._open_link(hook, program)
        except OSError as error:
            raise UnfitError(f"cannot attach to {hook}: {reason(error)}", ASK_DOCTOR) from None

    def _open_link(self, hook: str, program: int) -> int:
        kind, name = self._module.kind_of(hook), hook.rpartition(":")[2]
        if kind in _SIDES:
            return _attach_probe("kprobe", program, _SIDES[kind], name, 0, 0)
        if kind == "uprobe":
            offset = symbol_offset(LIBEBPH, name)
            return _attach_probe("uprobe", program, _ENTRY, str(LIBEBPH), offset, os.getpid())
        if kind == "perf_event":
            return perf_events.attach(name, program)
        attach = native("bpf_raw_tracepoint_open", ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
        return checked(attach(name.encode() if kind == "raw" else None, program))

    def detach(self, hook: str) -> None:
        """Detach from a hook, if attached."""
        for link in self._links.pop(hook, []):
            os.close(link)

    def skipped_runs(self, hooks: Iterable[str] | None = None) -> int:
        """How often the kernel skipped the programs of the given hooks, or of all hooks.

        The kernel skips a program that is already running on that CPU. A run is lost only if every
        copy missed it, so the last copy's count is an upper bound.
        """
        copies = self._last_copies
        programs = {each for hook in hooks or copies for each in copies.get(hook, ())}
        return sum(statistic(each, "recursion_misses") for each in programs)
