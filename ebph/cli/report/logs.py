"""Reading events.jsonl and its rotated copies, oldest first, while they may be rotating."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import ujson

from ebph.errors import EbphError, reason
from ebph.store.reading import DamagedError, open_input
from ebph.text import counted, listing

MAX_LINE_BYTES = 1 << 20
MAX_FILES = 400
_LATEST_TIME = 1 << 37
_TRIES = 3
_NAME = re.compile(r"events\.jsonl(?:[.-](?P<mark>\d[\d_-]*))?(?P<packing>\.[a-zA-Z]\w{0,3})?")
_UNPACKERS: dict[str | None, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    None: lambda stream: stream,
    ".gz": lambda stream: gzip.GzipFile(fileobj=stream),
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
_UNREADABLE = OSError, EOFError, zlib.error, lzma.LZMAError, DamagedError

Event = dict[str, Any]
"""It has a text as its `type` and a number as its `time`. Nothing else has been checked."""


class _Copy(NamedTuple):
    """One open file of the log."""

    name: str
    stream: io.BufferedReader
    packing: str | None


def parse_line(line: bytes) -> Event | None:
    """The event in a line, or None. After a power failure a line can begin with zeros."""
    try:
        event = ujson.loads(line.lstrip(b"\0"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(event, dict) or not isinstance(event.get("type"), str):
        return None
    when = event.get("time")
    return event if isinstance(when, int | float) and 0 <= when < _LATEST_TIME else None


def _lines(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """The lines that have ended, since the last may be being written. Too long a one is cut."""
    while line := stream.readline(MAX_LINE_BYTES):
        end = line
        while end and not end.endswith(b"\n"):
            end = stream.readline(MAX_LINE_BYTES)
        if end and not line.isspace():
            yield line


class EventLog:
    """The files of one instance's log. `notes` says what could not be read of them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.notes: list[str] = []
        self.damaged_lines = 0

    def exists(self) -> bool:
        """Whether there is any file of the log."""
        return bool(self._names())

    def events(self, since: float) -> Iterator[Event]:
        """The events of each file that reaches into the time since then, and of the one before."""
        with ExitStack() as stack:
            for copy in self._needed(self._open_all(stack), since):
                try:
                    for event in self._parsed(copy):
                        if event:
                            yield event
                        else:
                            self.damaged_lines += 1
                except _UNREADABLE as error:
                    self._note_unreadable(copy.name, error)

    def _names(self) -> list[str]:
        try:
            return sorted(filter(_NAME.fullmatch, os.listdir(self._folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise EbphError(f"cannot read {self._folder}: {reason(error)}", "Try sudo.") from None

    def _open_all(self, stack: ExitStack) -> list[_Copy]:
        """Open every file before any is read, so that a rotation cannot move one out of sight."""
        for _ in range(_TRIES):
            stack.close()
            self.notes.clear()
            names = self._names()
            if len(names) > MAX_FILES:
                message = f"{self._folder} has {len(names):,} copies of events.jsonl"
                raise EbphError(message, f"Move the oldest away, until {MAX_FILES} are left.")
            copies = [copy for name in names if (copy := self._open(name, stack))]
            if names == self._names():
                break
        return copies

    def _open(self, name: str, stack: ExitStack) -> _Copy | None:
        parts = _NAME.fullmatch(name)
        assert parts
        try:
            if parts["packing"] in _UNPACKERS:
                stream = stack.enter_context(open_input(self._folder / name))
                return _Copy(name, stream, parts["packing"])
            if parts["mark"]:
                raise DamagedError("it is not compressed with gzip, bzip2 or xz")
        except _UNREADABLE as error:
            self._note_unreadable(name, error)
        return None

    def _parsed(self, copy: _Copy) -> Iterator[Event | None]:
        copy.stream.seek(0)
        return map(parse_line, _lines(_UNPACKERS[copy.packing](copy.stream)))

    def _needed(self, copies: list[_Copy], since: float) -> list[_Copy]:
        """The files to read, in the order of their first events, whatever their names."""
        by_first: dict[tuple[float, str], _Copy] = {}
        # While a file is being compressed it is there twice, and the plain one is whole.
        for copy in sorted(copies, key=lambda each: each.packing is not None):
            try:
                if first := next(filter(None, self._parsed(copy)), None):
                    by_first.setdefault((first["time"], repr(first)), copy)
                elif lines := sum(1 for _ in self._parsed(copy)):
                    self.notes.append(f"{copy.name} has {counted(lines, 'line')}, and no event.")
            except _UNREADABLE as error:
                self._note_unreadable(copy.name, error)
        starts = sorted(by_first)
        begin = max((when for when, _ in starts if when <= since), default=0)
        needed = [
            by_first[start]
            for start in starts
            if start[0] >= begin or os.fstat(by_first[start].stream.fileno()).st_mtime >= since
        ]
        self._note_missing(needed)
        return needed

    def _note_missing(self, needed: list[_Copy]) -> None:
        """logrotate numbers its copies from 1, so a number that is left out is a hole."""
        present = {_number(name) for name in self._names()}
        oldest = max((_number(copy.name) for copy in needed), default=0)
        if missing := [f"events.jsonl.{n}" for n in range(1, oldest) if n not in present]:
            self.notes.append(f"The log has a hole where {listing(missing)} should be.")

    def _note_unreadable(self, name: str, error: Exception) -> None:
        cause = reason(error) if isinstance(error, OSError) else str(error)
        self.notes.append(f"{name} could not be read to its end: {cause}.")


def _number(name: str) -> int:
    """The number of a rotated copy; 0 for the log itself, and for a copy that has a date."""
    found = re.match(r"events\.jsonl\.(\d{1,3})(?:\.|$)", name)
    return int(found[1]) if found else 0
