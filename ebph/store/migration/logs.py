"""Importing history from events.jsonl and its rotated copies, which earlier releases used."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypedDict

import ujson

from ebph.decoding import Seconds, decode
from ebph.errors import reason
from ebph.store import history
from ebph.store.history import Entry
from ebph.store.reading import DamagedError, open_input
from ebph.text import counted

MAX_LINE_BYTES = 1 << 20
_MAX_ENTRIES = 100_000
"""For each topic. The newest are kept."""
_STARTING_SECONDS = 60
"""A daemon logged the programs that it adopted before it logged that it had started."""
_NAME = re.compile(r"events\.jsonl(?:[.-]\d[\d_-]*)?(?P<suffix>\.[a-zA-Z]\w{0,3})?")
_DECOMPRESSORS: dict[str | None, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    None: lambda stream: stream,
    ".gz": lambda stream: gzip.GzipFile(fileobj=stream),
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
_UNREADABLE = OSError, EOFError, zlib.error, lzma.LZMAError, DamagedError


class _Heading(TypedDict):
    type: str
    time: Seconds


def _event(line: bytes) -> dict[str, Any] | None:
    """The event in a line, if it has one. After a power failure a line can begin with zeros."""
    with suppress(ValueError, RecursionError):
        decode(_Heading, event := ujson.loads(line.lstrip(b"\0")))
        return dict(event)
    return None


def _lines(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """The complete lines, since the last may still be being written. A very long line is cut."""
    while line := stream.readline(MAX_LINE_BYTES):
        end = line
        while end and not end.endswith(b"\n"):
            end = stream.readline(MAX_LINE_BYTES)
        if end and not line.isspace():
            yield line


class _Collector:
    """Turns events, oldest first, into history."""

    def __init__(self) -> None:
        self.topics: dict[str, deque[Entry]] = defaultdict(deque)
        self._recent_times: deque[float] = deque()
        """Times of recent events, a second apart, and of one from before any start under way."""
        self._has_run = False

    def add(self, event: dict[str, Any]) -> None:
        """Add an event. Fields that are not valid raise ValueError."""
        when, recent = event["time"], self._recent_times
        if not self.topics:
            self._keep(history.of_beginning(when))
        while len(recent) > 1 and recent[1] < when - _STARTING_SECONDS:
            recent.popleft()
        # These releases marked a start and a stop only by the wording of a message.
        message = str(event.get("message")) if event["type"] == "daemon" else ""
        if " is monitoring as PID " in message:
            if recent and (self._has_run or recent[0] < when - _STARTING_SECONDS):
                self._keep(history.of_monitoring("alive", recent[0]))
            self._keep(history.of_monitoring("started", when))
            recent.clear()
        elif message == "ebpH has stopped":
            self._keep(history.of_monitoring("stopped", when))
        self._has_run |= event["type"] in ("daemon", "command")
        if not recent or when >= recent[-1] + 1:
            recent.append(when)
        if entry := history.of_event(event):
            self._keep(entry)

    def entries(self) -> list[Entry]:
        """The entries for all events that have been added."""
        last = [history.of_monitoring("alive", when) for when in list(self._recent_times)[-1:]]
        return [entry for topic in self.topics.values() for entry in topic] + last

    def _keep(self, entry: Entry) -> None:
        topic = self.topics[entry.topic]
        if topic and topic[-1][:3] == entry[:3]:
            entry = topic.pop().plus(entry)
        topic.append(entry)
        if len(topic) > _MAX_ENTRIES:
            self._keep(history.of_trimming(topic.popleft().last_time))


def read(folder: Path, period: tuple[float, float], problems: list[str]) -> list[Entry]:
    """The history of a period in a folder of logs. `problems` gets what could not be read."""
    collector, damaged = _Collector(), 0
    with ExitStack() as stack:
        for name, stream in _open_all(folder, stack, problems):
            try:
                for event in map(_event, _lines(stream)):
                    try:
                        if event and period[0] < event["time"] < period[1]:
                            collector.add(event)
                        damaged += not event
                    except ValueError:
                        damaged += 1
            except _UNREADABLE as error:
                problems.append(_unreadable(name, error))
    if damaged:
        problems.append(f"the logs have {counted(damaged, 'damaged line')}")
    return collector.entries()


def _open_all(
    folder: Path, stack: ExitStack, problems: list[str]
) -> list[tuple[str, io.BufferedIOBase]]:
    """Open the log's files, and return them in the order of their first events.

    All are opened before any is read in full, so that a log rotation cannot make one be missed.
    """
    by_first_event: dict[tuple[float, str], tuple[str, io.BufferedIOBase]] = {}
    names = filter(None, map(_NAME.fullmatch, os.listdir(folder) if folder.is_dir() else []))
    # While a file is being compressed both copies exist, and only the plain one is complete.
    for name in sorted(names, key=lambda it: (bool(it["suffix"]), it[0])):
        try:
            if name["suffix"] not in _DECOMPRESSORS:
                raise DamagedError("it is not compressed with gzip, bzip2 or xz")
            stream = _DECOMPRESSORS[name["suffix"]](
                stack.enter_context(open_input(folder / name[0]))
            )
            if first := next(filter(None, map(_event, _lines(stream))), None):
                stream.seek(0)
                by_first_event.setdefault((first["time"], repr(first)), (name[0], stream))
        except _UNREADABLE as error:
            problems.append(_unreadable(name[0], error))
    return [by_first_event[key] for key in sorted(by_first_event)]


def _unreadable(name: str, error: Exception) -> str:
    cause = reason(error) if isinstance(error, OSError) else error
    return f"{name} could not be read to its end: {cause}"
