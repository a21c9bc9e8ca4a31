"""The kernel side's source, completed with what only the running daemon knows."""

import os
from dataclasses import dataclass

from ebph.kernel.assets import BPF_SOURCES
from ebph.kernel.layout import CONSTANTS, HEADER
from ebph.kernel.offsets import kernel_offsets
from ebph.kernel.toolchain import inline_includes
from ebph.model import calls
from ebph.settings import Settings

# Beyond a block each, profiles may together borrow as many again, and this many more.
_SPARE_BLOCKS = 1024


@dataclass(frozen=True)
class Scope:
    """Which processes are watched. With neither field set, all but the daemon."""

    under: int | None = None
    cgroup: str | None = None


def max_segments(settings: Settings) -> int:
    """How many segments of blocks there can be."""
    return (2 * settings.max_profiles + _SPARE_BLOCKS) // CONSTANTS["SEGMENT_BLOCKS"] + 1


def _i386_number(name: str) -> int:
    code = calls.code_of(name)
    return next(number for number in range(calls.NATIVE_CALLS) if calls.i386_code(number) == code)


def defines(values: dict[str, int]) -> str:
    """Constants as lines of C."""
    return "".join(f"#define {name} {int(value)}\n" for name, value in values.items())


def source(settings: Settings, scope: Scope, *, kretprobe: bool) -> str:
    """The text that bcc compiles."""
    constants = {
        "DAEMON_PID": os.getpid(),
        "SCOPE_UNDER": scope.under is not None,
        "SCOPE_CGROUP": scope.cgroup is not None,
        "WITH_KRETPROBE": kretprobe,
        "MAX_THREADS": settings.max_threads,
        "MAX_PROFILES": settings.max_profiles,
        "MAX_SEGMENTS": max_segments(settings),
        "NATIVE_CALLS": calls.NATIVE_CALLS,
        "CODE_X32": calls.X32,
        "CODE_UNKNOWN": calls.UNKNOWN,
        "CODE_EXECVE": calls.code_of("execve"),
        "CODE_RESTART_SYSCALL": calls.code_of("restart_syscall"),
        "CODE_RT_SIGRETURN": calls.code_of("rt_sigreturn"),
        "NR_RT_SIGRETURN": calls.code_of("rt_sigreturn") - 1,
        "NR_I386_RT_SIGRETURN": _i386_number("rt_sigreturn"),
        "NR_I386_SIGRETURN": _i386_number("sigreturn"),
    }
    body = inline_includes(BPF_SOURCES / "ebph.c")
    return defines(constants | kernel_offsets()) + body + HEADER.assertions()
