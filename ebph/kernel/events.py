"""The kernel side's events, as values, and the buffers that they come through."""

import ctypes
import os
from typing import NamedTuple

from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS, locate
from ebph.kernel.loader.buffers import PerfBuffers
from ebph.kernel.loader.module import Module
from ebph.model import rarity
from ebph.model.pairs import Window

_HEAD, _FILE, _CONTEXT = (STRUCTS[name] for name in ("event_head", "file_event", "context_event"))
_FILE_TEXT, _COMMAND_LINE = locate("file_event", "text"), locate("context_event", "command_line")
# Pages for each CPU. They are read in this order, so no event comes ahead of one that it builds on.
_PAGES = {"response_buffer": 64, "anomaly_buffer": 256, "notice_buffer": 64, "sequence_buffer": 64}


class Sighting(NamedTuple):
    """Where the kernel saw a file executed. The paths are None if they were too long or deep."""

    path: str | None
    inner_path: str | None
    ctime: int
    trail: list[int]
    """The keys by which a file that replaces it will find its profile."""
    deleted: bool
    """The file has no name left, so its paths may be another file's by now."""
    launch_name: str
    """What was given to exec, as far as it was read; empty if this was no exec."""


class Context(NamedTuple):
    """A process's name and arguments, and the PID and name of each ancestor, parent first."""

    comm: str
    arguments: list[str]
    ancestors: list[tuple[int, str]]


class KernelEvent(NamedTuple):
    """One event, with `time` in nanoseconds since boot and `sequence` oldest first."""

    time: int
    ref: int
    pid: int
    tid: int
    ppid: int
    uid: int
    lfc: int
    rare: int
    evidence: int
    delay: int
    enforced: int
    missing: int
    kind: str
    sequence: list[int]
    path: str = ""
    """The cgroup of an anomaly or a rare call, or the program of an exec."""
    sighting: Sighting | None = None
    context: Context | None = None

    @property
    def window(self) -> Window:
        """The calls before the last one of `sequence`."""
        return tuple(self.sequence[-2::-1])

    @property
    def score(self) -> int:
        """The LFC and the count of rare calls, weighed into one number."""
        return rarity.score(self.lfc, self.rare)


_COPIED = KernelEvent._fields[: KernelEvent._fields.index("kind")]


def _path(names: bytes) -> str:
    return "/" + "/".join(os.fsdecode(names).split("\0")[-2::-1])


def _padded(struct: type[ctypes.Structure], record: bytes) -> ctypes.Structure:
    return struct.from_buffer_copy(record.ljust(ctypes.sizeof(struct), b"\0"))


def _sighting(record: bytes, length: int) -> Sighting:
    event = _padded(_FILE, record)
    text = record[_FILE_TEXT.start :][:length]
    trail = [key for key in (event.lineage.place, event.lineage.inode) if key]
    deleted = event.ctime == CONSTANTS["CTIME_DELETED"]
    if event.truncated:
        return Sighting(None, None, event.ctime, trail, deleted, "")
    path, inner_path = _path(text[event.name_end :]), _path(text[: event.inner_end])
    name = os.fsdecode(text[event.inner_end : event.name_end - 1])
    return Sighting(path, inner_path, event.ctime, trail, deleted, name)


def _context(record: bytes, length: int) -> Context:
    text = record[_COMMAND_LINE][:length].rstrip(b"\0")
    if length == CONSTANTS["COMMAND_LINE_BYTES"]:
        text += b"..."
    line = _padded(_CONTEXT, record).ancestors
    (_, comm), *ancestors = [(each.pid, os.fsdecode(each.comm)) for each in line if each.pid]
    return Context(comm, os.fsdecode(text).split("\0"), ancestors)


def decode(record: bytes) -> KernelEvent:
    """An event from its bytes."""
    head = _HEAD.from_buffer_copy(record)
    kind, length = ENUMS["event"][head.kind], head.text_length
    fields = {name: getattr(head, name) for name in _COPIED}
    text = record[ctypes.sizeof(_HEAD) :][:length]
    if kind == "file":
        fields["sighting"] = _sighting(record, length)
    elif kind == "context":
        fields["context"] = _context(record, length)
    else:
        fields["path"] = os.fsdecode(text[:-1]) if kind in ("exec", "refuse_exec") else _path(text)
    sequence = [call for call in (*head.window.calls[::-1], head.call) if call]
    return KernelEvent(kind=kind, sequence=sequence, **fields)


class Buffers(PerfBuffers):
    """The perf buffers that carry events."""

    def __init__(self, module: Module) -> None:
        super().__init__(module, _PAGES)

    def drain(self) -> list[KernelEvent]:
        """Take the waiting events, in order of time."""
        return sorted(map(decode, self.read()), key=lambda event: event.time)
