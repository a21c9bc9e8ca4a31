"""Reading perf buffers and the ring buffer, as bytes."""

import contextlib
import ctypes
import mmap
import os
from collections.abc import Mapping

from ebph.errors import UnfitError
from ebph.kernel.assets import keep_order
from ebph.kernel.loader.abi import RingItem
from ebph.kernel.loader.maps import possible_cpus, u32
from ebph.kernel.loader.module import Module
from ebph.kernel.loader.toolchain import ASK_DOCTOR, native

_FULL_SIZE_CPUS = 16  # with more CPUs, each gets buffers of a quarter of the size
_FLOOD = 100  # with this many events between two checks, losses are blamed on full buffers
_PAGE_BYTES = 4096
_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_Callback = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_int, _POINTER, ctypes.c_uint32)


def _cpu_history() -> list[bytes]:
    found = []
    for path in ("/sys/devices/system/cpu/online", "/sys/power/suspend_stats/success"):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            found.append(file.read(4096))
    return found


class PerfBuffers:
    """Perf buffers, read with libbpf, which unlike bcc's reader returns even during a flood.

    `pages` names their maps in the order of reading, each with its pages of 4 KiB for one CPU. A
    host with many CPUs gets a quarter of that. libbpf has the barriers that reading takes.
    """

    def __init__(self, module: Module, pages: Mapping[str, int]) -> None:
        self._records: list[bytes] = []
        self._callback = _Callback(
            lambda _context, _cpu, data, size: self._records.append(ctypes.string_at(data, size))
        )
        self._consume = native("perf_buffer__consume", ctypes.c_int, _POINTER)
        self._maps = {module.map(name): count for name, count in pages.items()}
        self._cpus, self._lost, self._drained = _cpu_history(), 0, 0
        self._buffers = [self._open(each.fd, count) for each, count in self._maps.items()]

    def are_stale(self, lost: int) -> bool:
        """Whether the buffers must be reopened, given the total of events that were lost so far.

        A CPU's buffers stop working when it goes offline, as in a suspend, and a new CPU has none.
        Events that are lost while few arrive are a sign of that too.
        """
        cpus = _cpu_history()
        stale = cpus != self._cpus or (lost > self._lost and self._drained < _FLOOD)
        self._cpus, self._lost, self._drained = cpus, lost, 0
        return stale

    def renew(self) -> None:
        """Reopen the buffers, with new descriptors. Waiting events are not lost."""
        for each in self._maps:  # from here on, undelivered events are counted as lost
            for cpu in range(possible_cpus()):
                each.remove(u32(cpu))
        while self._buffers:
            self._consume(self._buffers[0])
            native("perf_buffer__free", None, _POINTER)(self._buffers.pop(0))
        self._buffers.extend(self._open(each.fd, count) for each, count in self._maps.items())

    def _open(self, fd: int, pages: int) -> int:
        create = native(
            "perf_buffer__new", _POINTER, ctypes.c_int, _SIZE, _Callback, *[_POINTER] * 3
        )
        if possible_cpus() > _FULL_SIZE_CPUS:
            pages //= 4
        pages = pages * _PAGE_BYTES // mmap.PAGESIZE  # arm64 may have pages of 16 or 64 KiB
        buffer: int | None = create(fd, pages, self._callback, None, None, None)
        if not buffer:
            message = f"cannot open the perf buffers: {os.strerror(ctypes.get_errno())}"
            raise UnfitError(message, ASK_DOCTOR)
        return buffer

    def descriptors(self) -> list[int]:
        """The descriptors to wait on: one becomes readable when there is an event."""
        count = native("perf_buffer__buffer_cnt", _SIZE, _POINTER)
        descriptor = native("perf_buffer__buffer_fd", ctypes.c_int, _POINTER, _SIZE)
        return [descriptor(each, cpu) for each in self._buffers for cpu in range(count(each))]

    def read(self) -> list[bytes]:
        """Take the records that are waiting."""
        for buffer in self._buffers:
            self._consume(buffer)
        records, self._records = self._records, []
        self._drained += len(records)
        return records


class Ring:
    """A ring buffer, read in place."""

    def __init__(self, module: Module, name: str) -> None:
        self.fd, self._size = module.maps[name], module.specs[name].entries
        self._consumed = memoryview(mmap.mmap(self.fd, mmap.PAGESIZE)).cast("Q")
        length = mmap.PAGESIZE + 2 * self._size  # the kernel maps the data twice, so nothing wraps
        self._memory = mmap.mmap(self.fd, length, prot=mmap.PROT_READ, offset=mmap.PAGESIZE)
        self._produced = memoryview(self._memory).cast("Q")

    def read(self) -> list[bytes]:
        """Take the items that are complete."""
        position, produced, items = self._consumed[0], self._produced[0], []
        keep_order()  # the kernel marks an item as busy before it moves its position
        while position < produced:
            at = mmap.PAGESIZE + position % self._size
            head = RingItem.from_buffer_copy(self._memory, at)
            if head.busy:
                break
            keep_order()  # the kernel writes the item before it clears the busy mark
            at += ctypes.sizeof(head)
            items.append(self._memory[at : at + head.len])
            position += ctypes.sizeof(head) + head.len + -head.len % 8
        keep_order()  # the items are copied before their room is given back
        self._consumed[0] = position
        return items
