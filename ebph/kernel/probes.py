"""Trying each kernel feature with a program that does nothing, for `ebph-admin doctor`."""

import functools
from typing import Any

from ebph.errors import UnfitError
from ebph.kernel import host, program
from ebph.kernel.commands import Commands
from ebph.kernel.hooks import KRETPROBE, PROCESS_HOOKS, Hooks, call_hooks
from ebph.kernel.monitor import open_control
from ebph.kernel.toolchain import compile_source, load_function
from ebph.settings import Settings

TRACEPOINTS = PROCESS_HOOKS | call_hooks("full", kretprobe=False)
_IDLE = "int %s(void *ctx) { return 0; }\n"


@functools.cache
def _idle_module() -> Any:
    return compile_source(_IDLE % "on_tracepoint" + _IDLE % "on_probe")


@functools.cache
def _real_module() -> Any:
    return compile_source(
        program.source(Settings(max_profiles=1), program.Scope(), kretprobe=False)
    )


def _try_hook(hook: str, function: str) -> None:
    hooks = Hooks(_idle_module())
    hooks.attach(hook, function)
    hooks.detach(hook)


def check_programs() -> None:
    """The real programs compile and pass the verifier. They are not attached."""
    for function in TRACEPOINTS.values():
        load_function(_real_module(), function, "RAW_TRACEPOINT")


def check_tracepoint(name: str) -> None:
    """A raw tracepoint can be attached to."""
    _try_hook(name, "on_tracepoint")


def check_kretprobe() -> None:
    """get_signal can be probed."""
    if not host.has_kprobes():
        hint = "Nothing is lost: signal_deliver stands in. It needs CONFIG_KPROBE_EVENTS."
        raise UnfitError("this kernel has no kprobes", hint)
    _try_hook(KRETPROBE, "on_probe")


def check_commands() -> None:
    """A call into libebph.so reaches the kernel and is answered."""
    host.check_uprobes()
    Commands(Hooks(_real_module()), open_control(_real_module())).send("pause", 0)


def check_lsm() -> None:
    """A BPF LSM program would be called."""
    hint = "Detection does not need it. It takes CONFIG_BPF_LSM, and bpf in the lsm= boot option."
    active = host.security_setting("lsm")
    if active is not None and "bpf" not in active.split(","):
        raise UnfitError("bpf is not among the active security modules", hint)
    try:
        compile_source(_IDLE % "lsm__bprm_check_security").cleanup()  # bcc attaches it by its name
    except UnfitError:
        raise UnfitError("the kernel refuses BPF LSM programs", hint) from None
