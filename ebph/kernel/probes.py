"""Checks of the kernel features that ebpH needs, for `ebph-admin doctor`."""

import functools
from pathlib import Path
from typing import NamedTuple

from ebph.errors import UnfitError
from ebph.kernel import program
from ebph.kernel.accesses import functions, sockets
from ebph.kernel.commands import Commands
from ebph.kernel.control import Control, open_control
from ebph.kernel.loader import host, perf_events
from ebph.kernel.loader.bytecode import Bytecode
from ebph.kernel.loader.compiler import compile_source
from ebph.kernel.loader.hooks import (
    ENFORCING_HOOKS,
    KRETPROBE,
    PREEMPTION_HOOKS,
    PROCESS_HOOKS,
    Hooks,
    call_hooks,
)
from ebph.kernel.loader.module import Module
from ebph.kernel.loader.offsets import LSM_HOOK
from ebph.settings.fields import Settings

TRACEPOINTS = (
    PROCESS_HOOKS | call_hooks("full", kretprobe=False) | ENFORCING_HOOKS | PREEMPTION_HOOKS
)
IDLE = Bytecode({}, {"idle": bytes.fromhex("b700000000000000 9500000000000000")})  # return 0


class _RealModule(NamedTuple):
    module: Module
    control: Control
    preemptible: bool


@functools.cache
def _real(cache: Path) -> _RealModule:
    """The kernel side as the daemon would load it here, with small tables."""
    code = compile_source(program.source(), cache)
    module = Module(code, program.map_sizes(Settings(max_profiles=1)))
    control = open_control(module)
    return _RealModule(module, control, program.adapt_to_preemption(module, control))


def check_hook(hook: str) -> None:
    """Raise UnfitError unless a hook can be attached to."""
    hooks = Hooks(Module(IDLE, {}))
    hooks.attach(hook, "idle")
    hooks.detach(hook)


def check_programs(cache: Path) -> None:
    """Raise UnfitError unless the real programs compile and verify. They are not attached."""
    program.load_for_every_call(_real(cache).module)
    for hook, function in (TRACEPOINTS | sockets.hooks()).items():
        _real(cache).module.load(function, hook)


def describe_preemption(cache: Path) -> str:
    """What this kernel's preemption means for the calls that ebpH sees."""
    if not _real(cache).preemptible:
        return "this kernel does not preempt ebpH's programs"
    if perf_events.has_tracefs():
        return "calls are watched through perf events, which are not preempted"
    return (
        f"calls may be skipped until a restart after `mount -t tracefs none {perf_events.TRACEFS}`"
    )


def check_kretprobe() -> None:
    """Raise UnfitError unless get_signal can be probed."""
    if not host.has_kprobes():
        hint = "Nothing is lost: signal_deliver stands in. It needs CONFIG_KPROBE_EVENTS."
        raise UnfitError("this kernel has no kprobes", hint)
    check_hook(KRETPROBE)


def check_fexit() -> None:
    """Raise UnfitError unless a program can be attached to the return of a kernel function."""
    hint = (
        'Only `hooks = "accesses"` needs it; `exit-only` is the next cheapest. '
        "It takes CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS."
    )
    try:
        check_hook(functions.hooks()[0][0])
    except UnfitError:
        raise UnfitError("the kernel refuses programs on fexit", hint) from None


def check_commands(cache: Path) -> None:
    """Raise EbphError unless a call into libebph.so reaches the kernel and is answered."""
    host.check_uprobes()
    Commands(Hooks(_real(cache).module), _real(cache).control).send("pause", 0)


def check_lsm() -> str:
    """Raise UnfitError unless a BPF LSM program would be called, and describe its benefit."""
    hint = (
        "A response then kills at exec, where it would make execve fail. "
        "It takes CONFIG_BPF_LSM, and bpf in the lsm= boot option."
    )
    active = host.security_setting("lsm")
    if active is not None and "bpf" not in active.split(","):
        raise UnfitError("bpf is not among the active security modules", hint)
    try:
        check_hook(LSM_HOOK)
    except UnfitError:
        raise UnfitError("the kernel refuses BPF LSM programs", hint) from None
    return "a response makes execve fail with EPERM"
