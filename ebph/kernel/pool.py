"""The blocks that hold profiles: kernel memory that the daemon maps, and grows as needed."""

import ctypes
import math
import os
from collections.abc import Iterator

from ebph.kernel.control import Control
from ebph.kernel.layout import CONSTANTS, STRUCTS, column
from ebph.kernel.loader.maps import create_map, map_memory, u32
from ebph.kernel.loader.module import Module

BLOCK_BYTES = ctypes.sizeof(STRUCTS["block"])
_PER_SEGMENT = CONSTANTS["SEGMENT_BLOCKS"]
_SEGMENT_BYTES = BLOCK_BYTES * _PER_SEGMENT
_ZEROS = bytes(BLOCK_BYTES)

# BPF programs cannot allocate blocks, so the daemon keeps this many ready. If it stalls and they
# run out, new programs go unwatched until it runs again, and count in `profiles_refused`.
_NEW_PROFILES = 250


class Pool:
    """Blocks by index. Block 0 is never used."""

    def __init__(self, module: Module, control: Control, max_segments: int) -> None:
        self._control = control
        self._max_segments = max_segments
        self._outer = module.map("segments")
        self._queue = module.map("free_blocks")
        self._first_segment = module.maps["first_segment"]
        self._spec = module.specs["first_segment"]
        self._segments: list[memoryview] = []
        self._unqueued: list[int] = []
        self._queued = 0
        self._released: tuple[list[int], list[int]] = [], []

    @property
    def size(self) -> int:
        """Bytes of kernel memory in all segments."""
        return len(self._segments) * _SEGMENT_BYTES

    def memory(self, index: int) -> memoryview:
        """The bytes of a block."""
        segment, place = divmod(index, _PER_SEGMENT)
        return self._segments[segment][place * BLOCK_BYTES : (place + 1) * BLOCK_BYTES]

    def column(self, field: str) -> Iterator[list[int]]:
        """One field of the head of every block, as unsigned, a segment at a time."""
        return (column(segment, "block", f"head.{field}") for segment in self._segments)

    def rows(self, *fields: str) -> Iterator[tuple[int, ...]]:
        """Several fields of the head of every block, as unsigned, a block at a time."""
        for columns in zip(*map(self.column, fields), strict=True):
            yield from zip(*columns, strict=True)

    def reserve(self, blocks: int) -> None:
        """Grow the pool, up to its limit, until `blocks` are free in addition to the headroom."""
        lacking = blocks + self._headroom() - len(self._unqueued) - self._free_in_kernel()
        first = len(self._segments)
        numbers = range(first, min(first + math.ceil(lacking / _PER_SEGMENT), self._max_segments))
        if not numbers:
            return
        fds: list[int] = []
        try:
            fds.extend(
                create_map("segment", self._spec) if n else self._first_segment for n in numbers
            )
            views = [map_memory(fd, _SEGMENT_BYTES) for fd in fds]
            self._outer.put_many([u32(number) for number in numbers], [u32(fd) for fd in fds])
        finally:
            for fd in fds[0 if first else 1 :]:  # the first segment's descriptor is the module's
                os.close(fd)
        self._segments += views
        self._unqueued += range(
            numbers.stop * _PER_SEGMENT - 1, max(first * _PER_SEGMENT - 1, 0), -1
        )

    def supply_kernel(self) -> None:
        """Top up the queue of free blocks that the BPF programs take from."""
        if self._free_in_kernel() >= self._headroom():
            return
        self.reserve(0)
        while self._unqueued and self._free_in_kernel() < self._headroom():
            self._queue.put(None, u32(self._unqueued.pop()))
            self._queued += 1

    def take(self) -> int:
        """The index of a zeroed block, or 0 if there is none."""
        self.reserve(1)
        if self._unqueued:
            return self._unqueued.pop()
        index = int.from_bytes(self._queue.pop() or b"", "little")
        if index:
            self._queued -= 1
        return index

    def release(self, indexes: list[int]) -> None:
        """Free blocks. A CPU may still be using one, so reuse waits for two calls of `recycle`."""
        self._released[0].extend(indexes)

    def recycle(self) -> None:
        """Make available the blocks that were released before the previous `recycle`."""
        warm, cold = self._released
        for index in cold:
            self.memory(index)[:] = _ZEROS
        self._unqueued += cold
        self._released = [], warm

    def _headroom(self) -> int:
        """How many blocks to keep ready for new profiles. The second signal doubles the need."""
        return _NEW_PROFILES * (2 if self._control.detect.rarity else 1)

    def _free_in_kernel(self) -> int:
        return self._queued - self._control.blocks_taken
