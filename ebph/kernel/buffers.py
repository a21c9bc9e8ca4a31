"""The perf buffers, and the events that come out of them."""

import ctypes
import os
from typing import NamedTuple

from ebph.errors import UnfitError
from ebph.kernel.layout import ENUMS, STRUCTS
from ebph.kernel.maps import possible_cpus
from ebph.kernel.module import Module
from ebph.kernel.toolchain import ASK_DOCTOR, native

# Pages for each CPU, on a host with up to _FULL_SIZE_CPUS of them; a larger one gets a quarter.
# They are read in this order, so that an anomaly never comes ahead of the news of its file.
_PAGES = {"anomaly_buffer": 256, "notice_buffer": 64, "sequence_buffer": 64}
_FULL_SIZE_CPUS = 16
_HEAD, _FILE = STRUCTS["event_head"], STRUCTS["file_event"]
_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_Callback = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_int, _POINTER, ctypes.c_uint32)


class Sighting(NamedTuple):
    """Where the kernel saw a file executed. The paths are None if they were too long or deep."""

    path: str | None
    inner_path: str | None
    ctime: int
    trail: list[int]


class KernelEvent(NamedTuple):
    """One event, with `time` in nanoseconds since boot and `sequence` oldest first."""

    time: int
    kind: str
    ref: int
    pid: int
    tid: int
    ppid: int
    uid: int
    lfc: int
    sequence: list[int]
    missing: int
    cgroup: str
    sighting: Sighting | None


def _path(names: bytes) -> str:
    return "/" + "/".join(os.fsdecode(names).split("\0")[-2::-1])


def _sighting(record: bytes, length: int) -> Sighting:
    event = _FILE.from_buffer_copy(record.ljust(ctypes.sizeof(_FILE), b"\0"))
    text = record[_FILE.text.offset :][:length]
    trail = [key for key in (event.lineage.place, event.lineage.inode) if key]
    if event.truncated:
        return Sighting(None, None, event.ctime, trail)
    inner = event.inner_length
    return Sighting(_path(text[inner:]), _path(text[:inner]), event.ctime, trail)


def _decode(record: bytes) -> KernelEvent:
    head = _HEAD.from_buffer_copy(record)
    kind = ENUMS["event"][head.kind]
    return KernelEvent(
        *(head.time, kind, head.ref, head.pid, head.tid, head.ppid, head.uid, head.lfc),
        sequence=[call for call in (*head.window.calls[::-1], head.call) if call],
        missing=head.missing,
        cgroup=_path(record[ctypes.sizeof(_HEAD) :][: head.text_length])
        if kind == "anomaly"
        else "",
        sighting=_sighting(record, head.text_length) if kind == "file" else None,
    )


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
        return sorted(map(_decode, records), key=lambda event: event.time)
