"""Decoding a recording into its records, in order of time."""

import heapq
import io
import ipaddress
import mmap
import os
import socket
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from ebph.model.calls import code_of, name_of
from ebph.model.calls.architectures import ARCHITECTURES
from ebph.recording.format import (
    CHUNK,
    CHUNK_MARK,
    CODE_BITS,
    END_MARK,
    ENDINGS,
    FRAME,
    KIND,
    RECORD,
    VERSION,
    Chunk,
    chunk_at,
)
from ebph.recording.signatures import SIGNATURES, Wire
from ebph.store.reading import DamagedError, open_input, read_rest, unreadable_as_damaged
from ebph.store.seal import unseal
from ebph.text import valid_unicode

_MAX_HEADER_BYTES = 1 << 16
_MAX_CHUNK_BYTES = 1 << 15
_MAX_PIPED_BYTES = 1 << 30
"""A larger recording is refused if it comes through a pipe."""
_MAX_CPUS = 8192
_PLACE_BITS = 48
_LAST_TIME = 10**17
_NUMBERS = [struct.Struct(f"<{letter}").unpack_from for letter in "bhiq"]
_HEAD, _TID = struct.Struct("<HH").unpack_from, struct.Struct("<I").unpack_from
_EXITS = code_of("exit"), code_of("exit_group")
_FIELDS = {
    code: [(each.name, each.wire) for each in signature.arguments if each.wire]
    for code, signature in SIGNATURES.items()
} | {
    RECORD["THREAD"]: [("parent", Wire.INT), ("made", Wire.LONG), ("program", Wire.STRING)],
    RECORD["WINDOW"]: [("older", Wire.LONG)],
}
_NOT_CALLS = {RECORD[name]: name.lower() for name in ("THREAD", "WINDOW", "ENDED")}


class Record(NamedTuple):
    """A call; or `thread`, `window`, `ended`, or a `gap` whose result is its size in records."""

    time: int
    """Microseconds since boot."""
    tid: int
    name: str
    result: int
    arguments: dict[str, Any]
    flags: int = 0
    places: Mapping[str, str] = MappingProxyType({})
    """For each path argument, where the path starts from: see places.py."""


def _text(raw: bytes) -> str:
    return valid_unicode(os.fsdecode(raw))


def _address(raw: bytes) -> str | None:
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == socket.AF_INET and len(raw) >= 8:
        return f"{ipaddress.IPv4Address(raw[4:8])}:{port}"
    if family == socket.AF_INET6 and len(raw) >= 24:
        return f"[{socket.inet_ntop(socket.AF_INET6, raw[8:24])}]:{port}"
    if family == socket.AF_UNIX:
        return "unix:" + _text(b"@" + raw[3:] if raw[2:3] == b"\0" else raw[2:])
    return f"family {family}" if raw else None


def _vector(raw: bytes) -> list[str]:
    *whole, cut = map(_text, raw.split(b"\0"))
    return [*whole, cut.removesuffix(".") + "..."] if cut else whole


def _records(chunk: Chunk, data: bytes) -> Iterator[Record]:
    """The complete records in a chunk."""
    at, time, tid = 0, chunk.time, 0
    if chunk.lost:
        yield Record(time, 0, "gap", chunk.lost, {})
    while at < len(data):
        try:
            head, widths = _HEAD(data, at)
            at += 4
            if head & RECORD["HAS_TID"]:
                [tid], at = _TID(data, at), at + 4
            code, values, places = head & CODE_BITS, dict[str, Any](), dict[str, str]()
            for name, wire in (("", Wire.LONG), ("=", Wire.LONG), *_FIELDS.get(code, ())):
                if wire <= Wire.PAIR:
                    [value], at = _NUMBERS[widths & 3](data, at), at + (1 << (widths & 3))
                    widths >>= 2
                    if wire is Wire.PAIR:
                        value = None if value < 0 else [value & 0xFFFFFFFF, value >> 32]
                elif (length := _NUMBERS[1](data, at)[0]) < 0:
                    value, at = None, at + 2
                else:
                    [raw], at = struct.unpack_from(f"{length}s", data, at + 2), at + 2 + length
                    read = {Wire.STRING: _text, Wire.VECTOR: _vector}.get(wire, _address)
                    value = read(raw)
                    if wire is Wire.STRING:
                        value, _, places[name] = str(value).partition("\0")
                values[name] = value
            name = _NOT_CALLS.get(code) or name_of(code)
        except (struct.error, IndexError):
            return
        time, result = min(time + max(0, values.pop("")), _LAST_TIME), values.pop("=")
        if code in _EXITS:
            values["status"] = result
        elif head & RECORD["SCRIPT"] and values.get("path") in (values.get("argv") or ())[1:]:
            del values["argv"][: values["argv"].index(values["path"], 1)]  # the interpreter's words
        yield Record(time, tid, name, result, values, head, places)


class Recording:
    """A recording file. Reading skips damaged chunks, and stops where the file is truncated."""

    def __init__(self, content: bytes | mmap.mmap) -> None:
        self._content = content
        start = content.find(b"\n", content.find(b"\n", 0, 256) + 1, _MAX_HEADER_BYTES) + 1
        self.about = unseal(KIND, VERSION, content[: start or 256])
        architecture = str(self.about.get("architecture"))
        if architecture not in ARCHITECTURES:
            raise DamagedError(f"it is not for {' or '.join(ARCHITECTURES)}")
        self.architecture = ARCHITECTURES[architecture]
        offset = self.about.get("wall_offset")
        if type(offset) is not int or abs(offset) >= 1 << 63:
            raise DamagedError("its header has no time")
        self.wall_offset = offset
        """Wall time minus boot time, in nanoseconds."""
        self.ending: str | None = None
        """None if the file is cut short, or still being written."""
        self.lost = 0
        self.damaged_bytes = 0
        self._chunks = sorted(time << _PLACE_BITS | place for time, place in self._scan(start))
        """Each chunk's time and offset, packed into one number since a file can have millions."""

    @classmethod
    def open(cls, path: str | Path, *, pipes: bool = False) -> "Recording":
        """Open a recording, which may be a pipe if `pipes` is set. Raises DamagedError."""
        with unreadable_as_damaged(), open_input(path, pipes=pipes) as stream:
            if not os.fstat(stream.fileno()).st_size:
                return cls.read(stream, _MAX_PIPED_BYTES)
            return cls(mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ))

    @classmethod
    def read(cls, stream: io.BufferedIOBase, limit: int) -> "Recording":
        """The recording in a stream of up to `limit` bytes. Its header is checked first."""
        start = stream.read(_MAX_HEADER_BYTES)
        cls(start)
        return cls(read_rest(start, stream, limit))

    def wall_time(self, record: Record) -> float:
        """When a record was made, in seconds since the epoch."""
        return round(record.time / 1e6 + self.wall_offset / 1e9, 6)

    def __iter__(self) -> Iterator[Record]:
        """The records in order of time. A chunk is decoded only when its start is reached."""
        heap: list[tuple[int, int, Record, Iterator[Record]]] = []

        def push(place: int, records: Iterator[Record]) -> None:
            if record := next(records, None):
                heapq.heappush(heap, (record.time, place, record, records))

        def until(time: float) -> Iterator[Record]:
            # Only a forged file has more chunks at one time than a host can have CPUs.
            while heap and (heap[0][0] < time or len(heap) > _MAX_CPUS):
                _, place, record, records = heapq.heappop(heap)
                yield record
                push(place, records)

        for number in self._chunks:
            time, place = divmod(number, 1 << _PLACE_BITS)
            chunk = chunk_at(self._content, place - CHUNK.size)
            yield from until(time)
            push(place, _records(chunk, self._content[place : place + chunk.length]))
        yield from until(float("inf"))

    def _scan(self, at: int) -> Iterator[tuple[int, int]]:
        """The time of each chunk, and the offset of its records."""
        content, size = self._content, len(self._content)
        while (data := at + FRAME.size + CHUNK.size) <= size:
            mark, crc = FRAME.unpack_from(content, at)
            chunk = chunk_at(content, at + FRAME.size)
            after = data + chunk.length
            sane = chunk.length <= _MAX_CHUNK_BYTES and chunk.time <= _LAST_TIME
            whole = sane and zlib.crc32(content[at + FRAME.size : after]) == crc
            following = after if whole else content.find(CHUNK_MARK[:-1], at + 1)
            if mark == END_MARK and whole and chunk.tag < len(ENDINGS):
                self.ending = ENDINGS[chunk.tag]
            elif mark == CHUNK_MARK and (whole or (sane and following < 0 and after > size)):
                self.lost += chunk.lost
                yield chunk.time, data
            else:
                self.damaged_bytes += (size if following < 0 else following) - at
            at = size if following < 0 else following
