"""The processes that the kernel side has stopped, and letting them go on."""

import contextlib
import ctypes
import os
import signal
from typing import NamedTuple

from ebph.kernel.layout import STRUCTS
from ebph.kernel.maps import Map, u32

_HOLD = STRUCTS["hold"]
_TICK = 10**9 // os.sysconf("SC_CLK_TCK")


class Hold(NamedTuple):
    """A `struct hold`."""

    due: int
    started: int
    ref: int
    stopped: int
    foreign: int


def _hold(value: bytes, offset: int = 0) -> Hold:
    struct = _HOLD.from_buffer_copy(value, offset)
    return Hold(*(getattr(struct, name) for name in Hold._fields))


def is_same_process(pid: int, hold: Hold) -> bool:
    """Whether a PID still belongs to the process that was held."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[19]) == hold.started // _TICK
    except (FileNotFoundError, ProcessLookupError):
        return False


class Holds:
    """The map, for the daemon and for its guardian."""

    def __init__(self, fd: int, *, avoid_preemption: bool) -> None:
        Map.avoid_preemption = self.avoid_preemption = avoid_preemption
        self.descriptor = fd
        self._map = Map(fd, ctypes.sizeof(_HOLD))

    def get(self, pid: int) -> Hold | None:
        """A process's hold."""
        value = self._map.get(u32(pid))
        return _hold(value) if value else None

    def all(self) -> dict[int, Hold]:
        """Every hold, by PID."""
        return {
            pid: _hold(values, index * ctypes.sizeof(_HOLD))
            for keys, values in self._map.batches(4)
            for index, pid in enumerate(memoryview(keys).cast("I"))
        }

    def resume(self, pid: int, hold: Hold) -> bool:
        """Continue a process, unless it is gone, has a newer hold, or someone else stopped it."""
        with contextlib.suppress(ProcessLookupError):
            handle = os.pidfd_open(pid)
            try:
                if is_same_process(pid, hold):
                    now = self.get(pid)
                    if not now or now.due != hold.due or now.foreign:
                        return False
                    signal.pidfd_send_signal(handle, signal.SIGCONT)
                    return True
            finally:
                os.close(handle)
        if self.get(pid) == hold:
            self._map.remove(u32(pid))
        return False
