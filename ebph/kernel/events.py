"""The kernel side's events, as values."""

import ctypes
import os
from typing import Any, NamedTuple

from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS
from ebph.model.pairs import Window
from ebph.model.rarity import ANOMALY_WEIGHT

_HEAD, _FILE, _CONTEXT = (STRUCTS[name] for name in ("event_head", "file_event", "context_event"))


class Sighting(NamedTuple):
    """Where the kernel saw a file executed. The paths are None if they were too long or deep."""

    path: str | None
    inner_path: str | None
    ctime: int
    trail: list[int]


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
    """Of the cgroup of an anomaly or a rare call; of the program of an exec."""
    sighting: Sighting | None = None
    context: Context | None = None

    @property
    def window(self) -> Window:
        """The calls before the last one of `sequence`."""
        return tuple(self.sequence[-2::-1])

    @property
    def score(self) -> int:
        """Both signals as one number."""
        return ANOMALY_WEIGHT * self.lfc + self.rare


_COPIED = KernelEvent._fields[: KernelEvent._fields.index("kind")]


def _path(names: bytes) -> str:
    return "/" + "/".join(os.fsdecode(names).split("\0")[-2::-1])


def _padded(struct: Any, record: bytes) -> Any:
    return struct.from_buffer_copy(record.ljust(ctypes.sizeof(struct), b"\0"))


def _sighting(record: bytes, length: int) -> Sighting:
    event = _padded(_FILE, record)
    text = record[_FILE.text.offset :][:length]
    trail = [key for key in (event.lineage.place, event.lineage.inode) if key]
    if event.truncated:
        return Sighting(None, None, event.ctime, trail)
    inner = event.inner_length
    return Sighting(_path(text[inner:]), _path(text[:inner]), event.ctime, trail)


def _context(record: bytes, length: int) -> Context:
    text = record[_CONTEXT.command_line.offset :][:length].rstrip(b"\0")
    text += b"..." * (length == CONSTANTS["COMMAND_LINE_BYTES"])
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
        fields["path"] = os.fsdecode(text[:-1]) if kind.endswith("exec") else _path(text)
    sequence = [call for call in (*head.window.calls[::-1], head.call) if call]
    return KernelEvent(kind=kind, sequence=sequence, **fields)
