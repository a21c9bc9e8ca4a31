"""Attaching programs to the kernel. Closing a descriptor detaches, with no need of tracefs."""

import ctypes
import os

from ebph.errors import UnfitError, reason
from ebph.kernel.assets import LIBEBPH
from ebph.kernel.module import Module
from ebph.kernel.toolchain import ASK_DOCTOR, bcc, captured_stderr, checked, native

# In order of attaching: no thread gets an entry until its exit would remove it again.
PROCESS_HOOKS = {
    "sched_process_exit": "on_exit",
    "sched_process_exec": "on_exec",
    "sched_process_fork": "on_fork",
}
ENFORCING_HOOKS = {"signal_generate": "on_signal_generate"}
KRETPROBE = "kretprobe:get_signal"
_ENTRY, _RETURN = 0, 1


def call_hooks(hook_set: str, *, kretprobe: bool) -> dict[str, str]:
    """The hooks that see calls and signals, each with its program."""
    hooks = {"signal_deliver": "on_signal_deliver"}
    if kretprobe:
        hooks[KRETPROBE] = "on_get_signal_return"
    if hook_set == "full":
        hooks["sys_enter"] = "on_sys_enter"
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
        self._links: dict[str, int] = {}

    @property
    def attached(self) -> list[str]:
        """The hooks in force."""
        return list(self._links)

    def attach(self, hook: str, function: str) -> None:
        """Attach to a tracepoint, `lsm:HOOK`, KRETPROBE, or `uprobe:SYMBOL` in libebph.so."""
        kind, _, name = hook.rpartition(":")
        program = self._module.load(function, hook)
        try:
            if kind == "kretprobe":
                link = _attach_probe("kprobe", program, _RETURN, name, 0, 0)
            elif kind == "uprobe":
                library = os.fsencode(LIBEBPH)
                offset = bcc().BPF._check_path_symbol(library, name.encode(), None, -1)[1]
                link = _attach_probe("uprobe", program, _ENTRY, str(LIBEBPH), offset, os.getpid())
            else:
                attach = native(
                    "bpf_raw_tracepoint_open", ctypes.c_int, ctypes.c_char_p, ctypes.c_int
                )
                link = checked(attach(None, program))
        except OSError as error:
            message = f"cannot attach to {hook}: {reason(error)}"
            raise UnfitError(message, ASK_DOCTOR) from None
        self._links[hook] = link

    def detach(self, hook: str) -> None:
        """Detach from a hook, if attached."""
        if hook in self._links:
            os.close(self._links.pop(hook))

    def skipped_runs(self) -> int:
        """How often the kernel did not run a program because it was already running on that CPU."""
        total = 0
        for program in self._module.loaded.values():
            with open(f"/proc/self/fdinfo/{program}") as info:
                total += sum(int(line.split()[1]) for line in info if "recursion_misses" in line)
        return total
