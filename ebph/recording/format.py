"""The recording file: a sealed header, then chunks as the kernel side made them."""

import mmap
import struct
import zlib
from typing import NamedTuple

from ebph.host.architecture import ARCHITECTURE
from ebph.store.seal import seal

KIND, VERSION = "recording", 1
MAGIC = b"ebpH recording "
CHUNK_MARK, END_MARK = b"\xebPHc", b"\xebPHe"
FRAME = struct.Struct("<4sI")
"""A mark, and the CRC-32 of the chunk."""
ENDINGS = "stopped", "time limit", "size limit", "processes ended"

# The first two bytes of a record: the code of a call or THREAD, WINDOW or ENDED, and flags.
CODE_BITS = 0x3FF
RECORD = {
    "THREAD": 1021,
    "WINDOW": 1022,
    "ENDED": 1023,
    "HAS_TID": 1 << 10,
    "UNCOUNTED": 1 << 11,
    "EXECED": 1 << 12,
    "SCRIPT": 1 << 13,
    "NEWBORN": 1 << 14,
}


class Chunk(NamedTuple):
    """The header of each run of records. The kernel side's `struct chunk` is made from this.

    In a file's last chunk, `tag` is its ending, and `records` and `lost` are the totals.
    """

    time: int
    """Boot time in microseconds."""
    tag: int
    length: int
    """The size of the records, in bytes."""
    records: int
    lost: int


CHUNK = struct.Struct("<QIIII")
"""The width of each field of a Chunk."""


def chunk_at(data: bytes | mmap.mmap, offset: int = 0) -> Chunk:
    """The Chunk that starts at `offset`."""
    return Chunk(*CHUNK.unpack_from(data, offset))


def header(wall_offset: int, **about: object) -> bytes:
    """The start of a file. `wall_offset` is wall time minus boot time, in nanoseconds."""
    fields = {"architecture": ARCHITECTURE.name, "wall_offset": wall_offset, **about}
    return seal(KIND, VERSION, fields)


def framed(chunk: bytes, mark: bytes = CHUNK_MARK) -> bytes:
    """A chunk and its records, with the mark and CRC that precede them in a file."""
    return FRAME.pack(mark, zlib.crc32(chunk)) + chunk


def gap(time: int, lost: int) -> bytes:
    """A chunk that only says how many records are missing."""
    return framed(CHUNK.pack(time, 0, 0, 0, min(lost, 0xFFFFFFFF)))


def end(time: int, ending: str, records: int, lost: int) -> bytes:
    """The last chunk, with the totals."""
    totals = min(records, 0xFFFFFFFF), min(lost, 0xFFFFFFFF)
    return framed(CHUNK.pack(time, ENDINGS.index(ending), 0, *totals), END_MARK)
