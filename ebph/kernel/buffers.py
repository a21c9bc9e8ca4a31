"""The perf buffers."""

import contextlib
import ctypes
import os

from ebph.errors import UnfitError
from ebph.kernel.events import KernelEvent, decode
from ebph.kernel.maps import Map, possible_cpus, u32
from ebph.kernel.module import Module
from ebph.kernel.toolchain import ASK_DOCTOR, native

# Pages for each CPU, on a host with up to _FULL_SIZE_CPUS of them; a larger one gets a quarter.
# They are read in this order, so that no event comes ahead of the one that it builds on.
_PAGES = {"response_buffer": 64, "anomaly_buffer": 256, "notice_buffer": 64, "sequence_buffer": 64}
_FULL_SIZE_CPUS = 16
_FLOOD = 100
_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_Callback = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_int, _POINTER, ctypes.c_uint32)


def _cpu_history() -> list[bytes]:
    found = []
    for path in ("/sys/devices/system/cpu/online", "/sys/power/suspend_stats/success"):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            found.append(file.read(4096))
    return found


class Buffers:
    """Read with libbpf, which unlike bcc's reader returns even while a flood goes on."""

    def __init__(self, module: Module) -> None:
        self._records: list[bytes] = []
        self._callback = _Callback(
            lambda _context, _cpu, data, size: self._records.append(ctypes.string_at(data, size))
        )
        self._consume = native("perf_buffer__consume", ctypes.c_int, _POINTER)
        self._maps = {module.maps[name]: pages for name, pages in _PAGES.items()}
        self._cpus, self._lost, self._drained = _cpu_history(), 0, 0
        self._buffers = [self._open(fd, pages) for fd, pages in self._maps.items()]

    def are_stale(self, lost: int) -> bool:
        """A CPU's buffers die when it goes offline, as in a suspend, and a new CPU has none.

        `lost` is the total of lost events. Losses while little arrives give that away too.
        """
        cpus = _cpu_history()
        stale = cpus != self._cpus or (lost > self._lost and self._drained < _FLOOD)
        self._cpus, self._lost, self._drained = cpus, lost, 0
        return stale

    def renew(self) -> None:
        """Open them again, with new descriptors. What was waiting comes with the next `drain`."""
        for fd in self._maps:  # from here on, what does not get through is counted
            for cpu in range(possible_cpus()):
                Map(fd).remove(u32(cpu))
        while self._buffers:
            self._consume(self._buffers[0])
            native("perf_buffer__free", None, _POINTER)(self._buffers.pop(0))
        self._buffers.extend(self._open(fd, pages) for fd, pages in self._maps.items())

    def _open(self, fd: int, pages: int) -> int:
        create = native(
            "perf_buffer__new", _POINTER, ctypes.c_int, _SIZE, _Callback, *[_POINTER] * 3
        )
        pages //= 1 if possible_cpus() <= _FULL_SIZE_CPUS else 4
        buffer: int | None = create(fd, pages, self._callback, None, None, None)
        if not buffer:
            message = f"cannot open the perf buffers: {os.strerror(ctypes.get_errno())}"
            raise UnfitError(message, ASK_DOCTOR)
        return buffer

    def descriptors(self) -> list[int]:
        """One of these becomes readable when there is an event."""
        count = native("perf_buffer__buffer_cnt", _SIZE, _POINTER)
        descriptor = native("perf_buffer__buffer_fd", ctypes.c_int, _POINTER, _SIZE)
        return [descriptor(each, cpu) for each in self._buffers for cpu in range(count(each))]

    def drain(self) -> list[KernelEvent]:
        """The waiting events, in order of time."""
        for buffer in self._buffers:
            self._consume(buffer)
        records, self._records = self._records, []
        self._drained += len(records)
        return sorted(map(decode, records), key=lambda event: event.time)
