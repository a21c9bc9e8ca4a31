"""Reading the holds of processes that the BPF programs have stopped, and continuing them."""

import contextlib
import ctypes
import os
import signal
from typing import NamedTuple

from ebph.host import procfs, signals
from ebph.kernel.layout import STRUCTS, numbers
from ebph.kernel.loader.maps import Map, u32

_HOLD = STRUCTS["hold"]
_TICK = 10**9 // os.sysconf("SC_CLK_TCK")


class Hold(NamedTuple):
    """A process that is stopped as a response: a `struct hold` of bpf/shared/response.h."""

    due: int
    started: int
    ref: int
    stopped: int
    foreign: int
    owed: int
    child: int


def _hold(pid: int, value: bytes) -> Hold:
    hold = Hold(*numbers(_HOLD.from_buffer_copy(value), Hold._fields))
    # A SIGSTOP from the process's debugger counts as someone else's stop while it is pending.
    if signals.pending(pid, among=hold.owed & signals.bit(signal.SIGSTOP)):
        return hold._replace(foreign=True)
    return hold


def is_same_process(pid: int, hold: Hold) -> bool:
    """Whether a PID still belongs to the process that was held."""
    return procfs.start_ticks(pid) == hold.started // _TICK


class Holds:
    """The map of holds, for the daemon and its guardian. `avoid_preemption` is as for Map."""

    def __init__(self, fd: int, *, avoid_preemption: bool) -> None:
        self.avoid_preemption = avoid_preemption
        self.descriptor = fd
        self._map = Map(fd, ctypes.sizeof(_HOLD), avoid_preemption=avoid_preemption)

    def get(self, pid: int) -> Hold | None:
        """A process's hold."""
        value = self._map.get(u32(pid))
        return _hold(pid, value) if value else None

    def all(self) -> dict[int, Hold]:
        """Every hold, by PID."""
        return {pid: _hold(pid, value) for pid, value in self._map.by_number().items()}

    def resume(self, pid: int, hold: Hold) -> bool:
        """Continue a process, unless it is gone, has a newer hold, or someone else stopped it."""
        with contextlib.suppress(ProcessLookupError):
            # This comes first, since pidfd_open fails if the PID now belongs to a thread.
            if is_same_process(pid, hold):
                handle = os.pidfd_open(pid)
                try:
                    if is_same_process(pid, hold):
                        return self._continue(pid, handle, hold)
                finally:
                    os.close(handle)
        if self.get(pid) == hold:
            self._map.remove(u32(pid))
        return False

    def clear(self) -> None:
        """Forget every hold. With the hooks detached, no SIGCONT or exit would remove one."""
        for pid in self._map.by_number():
            self._map.remove(u32(pid))

    def _continue(self, pid: int, handle: int, hold: Hold) -> bool:
        """Send SIGCONT, and then send again each pending stop signal that SIGCONT discarded.

        The process may handle such a signal, or unblock it later. The signal then has the effect
        that it would have had without the hold.
        """
        now = self.get(pid)
        if not now or now.due != hold.due or now.foreign:
            return False
        discarded = signals.pending(pid, among=now.owed)
        signal.pidfd_send_signal(handle, signal.SIGCONT)
        for each in discarded:
            signals.send_again(pid, handle, each)
        return True
