"""The perf buffers."""

import ctypes
import os

from ebph.errors import UnfitError
from ebph.kernel.events import KernelEvent, decode
from ebph.kernel.maps import possible_cpus
from ebph.kernel.module import Module
from ebph.kernel.toolchain import ASK_DOCTOR, native

# Pages for each CPU, on a host with up to _FULL_SIZE_CPUS of them; a larger one gets a quarter.
# They are read in this order, so that no event comes ahead of the one that it builds on.
_PAGES = {"response_buffer": 64, "anomaly_buffer": 256, "notice_buffer": 64, "sequence_buffer": 64}
_FULL_SIZE_CPUS = 16
_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_Callback = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_int, _POINTER, ctypes.c_uint32)


class Buffers:
    """Read with libbpf, which unlike bcc's reader returns even while a flood goes on."""

    def __init__(self, module: Module) -> None:
        self._records: list[bytes] = []
        self._callback = _Callback(
            lambda _context, _cpu, data, size: self._records.append(ctypes.string_at(data, size))
        )
        self._consume = native("perf_buffer__consume", ctypes.c_int, _POINTER)
        self._buffers = [self._open(module.maps[name], pages) for name, pages in _PAGES.items()]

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
        return sorted(map(decode, records), key=lambda event: event.time)
