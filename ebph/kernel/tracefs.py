"""Attaching to sys_enter and sys_exit through a perf event, which only tracefs can name."""

import ctypes
import fcntl
import os
import struct
from pathlib import Path

from ebph.kernel.toolchain import checked, native

MOUNT_POINT = "/sys/kernel/tracing"
_EVENTS = Path(MOUNT_POINT, "events/raw_syscalls")
_PERF_EVENT_OPEN, _TYPE_TRACEPOINT, _DISABLED, _FD_CLOEXEC = 298, 2, 1, 8
_SET_BPF = 0x40042408
_ATTRIBUTES = struct.Struct("IIQ24xQ16x")  # struct perf_event_attr: type, size, config and flags


def is_mounted() -> bool:
    """Whether the tracepoints on calls can be found."""
    return os.access(_EVENTS, os.R_OK)


def attach(tracepoint: str, program: int) -> int:
    """Attach a program, and return the descriptor that keeps it there.

    It runs for every task on every CPU, whichever the event is for, so the event stays disabled.
    """
    identifier = int((_EVENTS / tracepoint / "id").read_text())
    attributes = _ATTRIBUTES.pack(_TYPE_TRACEPOINT, _ATTRIBUTES.size, identifier, _DISABLED)
    word = ctypes.c_long
    syscall = native("syscall", word, word, ctypes.c_char_p, word, word, word, word)
    event = checked(syscall(_PERF_EVENT_OPEN, attributes, 0, -1, -1, _FD_CLOEXEC))
    try:
        fcntl.ioctl(event, _SET_BPF, program)
    except OSError:
        os.close(event)
        raise
    return event
