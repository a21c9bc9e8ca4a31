"""The kernel side's events, as values, and the buffers that they come through."""

import ctypes
import os
import sys
from typing import NamedTuple

from ebph.kernel.access_events import NewOrigin, SeenAccess, new_origin, seen_access
from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS, locate
from ebph.kernel.loader.buffers import PerfBuffers
from ebph.kernel.loader.module import Module
from ebph.model import rarity
from ebph.model.pairs import Window
from ebph.recording.places import whole_path
from ebph.text import CUT

_HEAD, _FILE, _CONTEXT = (STRUCTS[name] for name in ("event_head", "file_event", "context_event"))
_FILE_TEXT, _COMMAND_LINE = locate("file_event", "text"), locate("context_event", "command_line")
_PLACE, _NAMES = (locate("program_event", f"place.{name}").start for name in ("kind", "names"))
_MINOR_BITS = 20
# Pages for each CPU. They are read in this order, so no event comes ahead of one that it builds on.
_PAGES = {
    "response_buffer": 64,
    "access_buffer": 256,
    "anomaly_buffer": 256,
    "notice_buffer": 64,
    "sequence_buffer": 64,
}
_TIME = locate("event_head", "time")
_CALLER_CONTEXT = locate("caller_event", "context").start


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
    is_title: bool = False
    """The process has written one text over its arguments."""
    arguments_cut: bool = False
    ancestors_cut: bool = False
    root: tuple[int, int] | None = None
    """The device and inode of its root folder; None in a user or PID namespace of its own."""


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
    lead_up: int
    """The tag of the milder evidence that its thread gave until now, or 0."""
    installs: int
    """The thread of an anomaly or a rare call is the package manager's."""
    runtime: int
    """The thread of such a finding, or of a caller, is a container runtime's."""
    missing: int
    kind: str
    sequence: list[int]
    path: str = ""
    """The cgroup of an anomaly, a rare call, a caller or an origin; or the program of an exec."""
    sighting: Sighting | None = None
    context: Context | None = None
    starts_thread: bool = False
    """The call is a clone that makes a thread, and no process."""
    seen: SeenAccess | None = None
    new_origin: NewOrigin | None = None
    origin: int = 0
    """That of the thread of an anomaly or a rare call."""
    record: bytes = b""
    """The bytes of an access, in which it takes a fraction of the room while it waits."""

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


def _context(record: bytes) -> Context:
    event = _padded(_CONTEXT, record)
    text, is_cut = record[_COMMAND_LINE][: event.head.text_length], bool(event.head.text_cut)
    if event.has_title:  # what follows its end is the environment
        text, ended, _ = text.partition(b"\0")
        is_cut = is_cut and not ended
    arguments = os.fsdecode(text.rstrip(b"\0")).split("\0")
    is_title = len(arguments) == 1 and bool(event.has_title or text.endswith(b"\0\0"))
    arguments[-1] += CUT if is_cut else ""
    line = event.ancestors
    (_, comm), *ancestors = [(each.pid, os.fsdecode(each.comm)) for each in line if each.pid]
    device = os.makedev(*divmod(event.root_device, 1 << _MINOR_BITS))
    root = None if event.nested else (device, event.root_inode)
    return Context(comm, arguments, ancestors, is_title, is_cut, bool(event.more_ancestors), root)


def _program(record: bytes) -> str:
    """The program of an exec. A path that fills its room may be cut, so the kernel's is used."""
    event = _padded(STRUCTS["program_event"], record)
    given, place = os.fsdecode(event.given), record[_PLACE : _NAMES + event.place.length]
    if len(event.given) == CONSTANTS["NAME_BYTES"] - 1:
        given = CUT
    return whole_path(given, os.fsdecode(place))


def time_of(record: bytes) -> int:
    """The time of an event, from its bytes."""
    return int.from_bytes(record[_TIME], sys.byteorder)


def decode(record: bytes) -> KernelEvent:
    """An event from its bytes."""
    head = _HEAD.from_buffer_copy(record)
    kind, length = ENUMS["event"][head.kind], head.text_length
    fields = {name: getattr(head, name) for name in _COPIED}
    text = record[ctypes.sizeof(_HEAD) :][:length]
    if kind == "file":
        fields["sighting"] = _sighting(record, length)
    elif kind == "context":
        fields["context"] = _context(record)
    elif kind == "access":
        fields["seen"], fields["record"] = seen_access(record, length), record
    elif kind in ("exec", "refuse_exec"):
        fields["path"] = _program(record)
    else:
        fields["path"] = (CUT if head.text_cut else "") + _path(text)
        fields["starts_thread"], fields["origin"] = bool(head.starts_thread), head.origin
        if kind in ("caller", "origin"):
            fields["context"] = _context(record[_CALLER_CONTEXT:])
        if kind == "origin":
            fields["new_origin"] = new_origin(record)
    sequence = [call for call in (*head.window.calls[::-1], head.call) if call]
    return KernelEvent(kind=kind, sequence=sequence, **fields)


class Buffers(PerfBuffers):
    """The perf buffers that carry events."""

    def __init__(self, module: Module) -> None:
        super().__init__(module, _PAGES)

    def in_order(self) -> list[bytes]:
        """Take the waiting events, in order of time, as bytes for `decode`."""
        return sorted(self.read(), key=time_of)
