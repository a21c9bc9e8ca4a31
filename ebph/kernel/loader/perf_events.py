"""Perf events, and attaching to sys_enter and sys_exit through one, which needs tracefs."""

import ctypes
import fcntl
import os
from pathlib import Path

from ebph.host.architecture import ARCHITECTURE
from ebph.host.root import from_here
from ebph.kernel.loader.abi import PerfEventAttributes
from ebph.kernel.loader.toolchain import checked, native

TRACEFS = "/sys/kernel/tracing"
_EVENTS = Path(from_here(TRACEFS), "events/raw_syscalls")
_PERF_EVENT_OPEN = ARCHITECTURE.number_of("perf_event_open")
_TYPE_TRACEPOINT, _FD_CLOEXEC = 2, 8
_SET_BPF = 0x40042408


def has_tracefs() -> bool:
    """Whether the tracepoints on calls can be found."""
    return os.access(_EVENTS, os.R_OK)


def open_event(attributes: PerfEventAttributes, pid: int, cpu: int) -> int:
    """The descriptor of a new perf event, as from perf_event_open(2)."""
    attributes.size = ctypes.sizeof(attributes)
    word = ctypes.c_long
    syscall = native("syscall", word, word, ctypes.c_void_p, word, word, word, word)
    return checked(syscall(_PERF_EVENT_OPEN, ctypes.byref(attributes), pid, cpu, -1, _FD_CLOEXEC))


def attach(tracepoint: str, program: int) -> int:
    """Attach a program, and return the descriptor that keeps it attached.

    The program runs for every task on every CPU, whatever task the event is for, so the event can
    stay disabled.
    """
    identifier = int((_EVENTS / tracepoint / "id").read_text())
    attributes = PerfEventAttributes(type=_TYPE_TRACEPOINT, config=identifier, disabled=True)
    event = open_event(attributes, pid=0, cpu=-1)
    try:
        fcntl.ioctl(event, _SET_BPF, program)
    except OSError:
        os.close(event)
        raise
    return event
