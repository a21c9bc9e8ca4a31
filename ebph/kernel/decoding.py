"""Reading the kernel's events from the perf buffers, and decoding their bytes."""

import ctypes
import ipaddress
import os
import socket
import sys
from collections.abc import Callable
from itertools import takewhile
from typing import Any, cast

from ebph.kernel import events
from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS, locate
from ebph.kernel.loader.buffers import PerfBuffers
from ebph.kernel.loader.module import Module
from ebph.model.baselines.access import Access, Kind
from ebph.model.baselines.bursts import SORTS, Burst
from ebph.model.calls import name_of
from ebph.model.pairs import Window
from ebph.model.workloads.logins import Session, terminal_name
from ebph.model.workloads.naming import abridged
from ebph.recording.places import whole_path
from ebph.text import CUT

# The size of each buffer, in pages per CPU. An event that does not fit is counted as lost. The
# buffers are read in this order, so that an event is never read before one that it depends on.
_PAGES = {
    "response_buffer": 64,
    "access_buffer": 256,
    "anomaly_buffer": 256,
    "notice_buffer": 64,
    "sequence_buffer": 64,
}
_MINOR_BITS = 20
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp", 132: "sctp", 136: "udp"}
_ACCESS_FLAGS = Access._fields[Access._fields.index("user") + 1 : Access._fields.index("created")]

_HEAD, _TIME = STRUCTS["event_head"], locate("event_head", "time")
_FILE_TEXT = locate("file_event", "text").start
_ACCESS_TEXT = locate("access_event", "text").start
_CGROUP = locate("anomaly_event", "cgroup").start
_CALLER_CONTEXT = locate("caller_event", "context").start
_COMMAND_LINE = locate("context_event", "command_line")
_COMMAND_END = locate("origin_event", "command_end")
_PLACE, _NAMES = (locate("program_event", f"place.{name}").start for name in ("kind", "names"))
_ACCESS_FIELDS = list(takewhile(lambda it: it[0] != "text", STRUCTS["access_event"]._fields_))
_ACCESS: Any = type("AccessFields", (ctypes.Structure,), {"_fields_": _ACCESS_FIELDS})
"""`struct access_event` up to its text. Most of the rest is scratch space that is not sent."""

_Head = ctypes.Structure


def _thread(head: _Head) -> tuple[int, int, int, int, int, int]:
    """The fields of a ThreadEvent."""
    return head.time, head.ref, head.pid, head.tid, head.ppid, head.uid


def _window(head: _Head) -> Window:
    return tuple(filter(None, head.window.calls[:]))


def _finding(head: _Head) -> tuple[int, int, int, int, int, int, Window, int, int]:
    """The fields of a FindingEvent."""
    return *_thread(head), _window(head), head.evidence, head.earlier_evidence


def _padded(struct: str, record: bytes) -> ctypes.Structure:
    """Parse a struct from a record that may omit the struct's unused end."""
    layout = STRUCTS[struct]
    return layout.from_buffer_copy(record.ljust(ctypes.sizeof(layout), b"\0"))


def _path(names: bytes) -> str:
    """A path from its components, which come last one first, each ending in NUL."""
    return "/" + "/".join(os.fsdecode(names).split("\0")[-2::-1])


def _cgroup(head: _Head, record: bytes) -> str:
    return (CUT if head.text_cut else "") + _path(record[_CGROUP : _CGROUP + head.text_length])


def _file_location(head: _Head, record: bytes) -> events.FileLocation:
    event = _padded("file_event", record)
    text = record[_FILE_TEXT : _FILE_TEXT + head.text_length]
    lineage_keys = [key for key in (event.lineage.place, event.lineage.inode) if key]
    deleted = event.ctime == CONSTANTS["CTIME_DELETED"]
    if event.truncated:
        return events.FileLocation(None, None, event.ctime, lineage_keys, deleted, "")
    path, inner_path = _path(text[event.name_end :]), _path(text[: event.inner_end])
    name = os.fsdecode(text[event.inner_end : event.name_end - 1])
    return events.FileLocation(path, inner_path, event.ctime, lineage_keys, deleted, name)


def _context(record: bytes) -> events.Context:
    event = _padded("context_event", record)
    text, is_cut = record[_COMMAND_LINE][: event.head.text_length], bool(event.head.text_cut)
    if event.has_title:  # the bytes after the title's NUL are environment variables
        text, ended, _ = text.partition(b"\0")
        is_cut = is_cut and not ended
    arguments = os.fsdecode(text.rstrip(b"\0")).split("\0")
    is_title = len(arguments) == 1 and bool(event.has_title or text.endswith(b"\0\0"))
    arguments[-1] += CUT if is_cut else ""
    (_, comm), *ancestors = [(it.pid, os.fsdecode(it.comm)) for it in event.ancestors if it.pid]
    device = os.makedev(*divmod(event.root_device, 1 << _MINOR_BITS))
    root = None if event.nested else (device, event.root_inode)
    has_more = bool(event.more_ancestors)
    return events.Context(comm, arguments, ancestors, is_title, is_cut, has_more, root)


def _program(record: bytes) -> str:
    """The program of an exec. If the given path may be truncated, the kernel's path is used."""
    event = _padded("program_event", record)
    given, place = os.fsdecode(event.given), record[_PLACE : _NAMES + event.place.length]
    if len(event.given) == CONSTANTS["NAME_BYTES"] - 1:
        given = CUT
    return whole_path(given, os.fsdecode(place))


def _host(endpoint: ctypes.Structure) -> str:
    packed = bytes(endpoint.address)
    if endpoint.family == socket.AF_INET:
        return str(ipaddress.IPv4Address(packed[:4]))
    address = ipaddress.IPv6Address(packed)
    return str(address.ipv4_mapped or f"[{address}]")


def _endpoint(text: bytes) -> str:
    endpoint = STRUCTS["endpoint"].from_buffer_copy(text)
    protocol = _PROTOCOLS.get(endpoint.protocol, f"protocol-{endpoint.protocol}")
    return f"{protocol} {_host(endpoint)}:{endpoint.port}"


def _source_port(facts: ctypes.Structure, text: bytes) -> int:
    is_endpoint = ENUMS["form"][facts.form] == "endpoint"
    return int(STRUCTS["endpoint"].from_buffer_copy(text).source_port) if is_endpoint else 0


def _object(facts: ctypes.Structure, text: bytes) -> str:
    """What was accessed. A path beyond 64 names or 1,024 bytes begins with `...`."""
    form = ENUMS["form"][facts.form]
    if form == "privilege":
        return ENUMS["privilege"][text[0]].replace("_", " ")
    if form == "endpoint":
        return _endpoint(text)
    if form == "abstract":
        return "@" + os.fsdecode(text.rstrip(b"\0").replace(b"\0", b"@"))
    if facts.memfd:
        return os.fsdecode(text[1:])
    return (CUT if facts.cut else "") + (os.fsdecode(text) or "/")


def _link_target(text: bytes) -> str | None:
    is_cut = len(text) == CONSTANTS["TARGET_BYTES"]
    return os.fsdecode(text[:-1]) + (CUT if is_cut else "") or None


def decode_access(record: bytes) -> events.AccessEvent:
    """Decode a record that is known to be an access."""
    event = _ACCESS.from_buffer_copy(record)
    head, facts, mark, siblings = event.head, event.facts, event.mark, event.siblings
    end = _ACCESS_TEXT + head.text_length
    flags: dict[str, Any] = {name: bool(getattr(facts, name)) for name in _ACCESS_FLAGS}
    access = Access(
        cast(Kind, ENUMS["kind"][facts.kind]),
        _object(facts, record[_ACCESS_TEXT:end]),
        bool(facts.refused),
        facts.mode,
        facts.owner,
        facts.user,
        **flags,
        created=bool(event.created),
        exclusive=bool(event.exclusive),
    )
    return events.AccessEvent(
        *_finding(head),
        lfc=head.lfc,
        access=access,
        origin=event.origin,
        rate=event.rate,
        mark=events.Mark(mark.index, mark.tag),
        siblings=events.Mark(siblings.index, siblings.tag) if siblings.tag else None,
        refusal=ENUMS["response"][event.refusal] if event.refusal else None,
        named_call=name_of(event.named_call) if event.named_call else None,
        by_ring=bool(event.by_ring),
        target=_link_target(record[end : end + event.target_size]) if event.target_size else None,
        has_clients=bool(head.has_clients),
        source_port=_source_port(facts, record[_ACCESS_TEXT:end]),
        burst=Burst(SORTS[event.burst], event.burst_files) if event.burst_files else None,
        record=record,
    )


def _flagged_call(head: _Head, record: bytes) -> events.FlaggedCallEvent:
    return events.FlaggedCallEvent(
        *_finding(head),
        call=head.call,
        missing=head.missing,
        lfc=head.lfc,
        rare=head.rare,
        origin=head.origin,
        cgroup=_cgroup(head, record),
        starts_thread=bool(head.starts_thread),
        by_package_manager=bool(head.by_package_manager),
        by_container_runtime=bool(head.runtime),
        has_clients=bool(head.has_clients),
    )


def _caller(head: _Head, record: bytes) -> events.CallerEvent:
    return events.CallerEvent(
        *_thread(head),
        cgroup=_cgroup(head, record),
        context=_context(record[_CALLER_CONTEXT:]),
        by_container_runtime=bool(head.runtime),
    )


def _origin(head: _Head, record: bytes) -> events.OriginEvent:
    event = STRUCTS["origin_event"].from_buffer_copy(record)
    program = os.fsdecode(event.program)
    start = record[_CALLER_CONTEXT:][_COMMAND_LINE][: event.caller.context.head.text_length]
    return events.OriginEvent(
        *_thread(head),
        cgroup=_cgroup(head, record),
        context=_context(record[_CALLER_CONTEXT:]),
        origin=event.origin,
        previous=event.previous,
        cause=ENUMS["cause"][event.cause],
        is_new=bool(event.is_new),
        arguments=abridged(start, record[_COMMAND_END], event.command_bytes),
        program=program[1:] if program.startswith("/memfd:") else program,
        is_script=bool(event.is_script),
        folder=os.fsdecode(event.folder) or "/",
        session=Session(
            terminal_name(*divmod(event.terminal, 1 << _MINOR_BITS)),
            _host(event.client).strip("[]") if event.client.family else None,
        ),
    )


def _signal(head: _Head, record: bytes) -> events.SignalEvent:
    event = STRUCTS["life_event"].from_buffer_copy(record)
    return events.SignalEvent(*_thread(head), event.origin, head.origin, event.code)


def _exit(head: _Head, record: bytes) -> events.ExitEvent:
    event = STRUCTS["life_event"].from_buffer_copy(record)
    return events.ExitEvent(
        *_thread(head), event.origin, event.born, event.code, bool(event.is_flood)
    )


# One decoder for each member of `enum event` in bpf/shared/events.h.
_DECODERS: dict[str, Callable[[_Head, bytes], events.Event]] = {
    "file": lambda head, record: events.FileEvent(*_thread(head), _file_location(head, record)),
    "start_normal": lambda head, _: events.LifeCycleEvent(head.time, head.ref, "start_normal"),
    "pairs_absorbed": lambda head, _: events.LifeCycleEvent(head.time, head.ref, "pairs_absorbed"),
    "anomaly_limit": lambda head, _: events.LimitEvent(*_thread(head), "anomaly_limit", head.lfc),
    "tolerize_limit": lambda head, _: events.LimitEvent(*_thread(head), "tolerize_limit", head.lfc),
    "new_sequence": lambda head, _: events.NewSequenceEvent(
        *_thread(head), _window(head), head.call, head.missing, head.lfc
    ),
    "anomaly": _flagged_call,
    "rare_call": _flagged_call,
    "exec": lambda head, record: events.ExecEvent(*_finding(head), _program(record)),
    "context": lambda head, record: events.ContextEvent(*_thread(head), _context(record)),
    "caller": _caller,
    "access": lambda _, record: decode_access(record),
    "origin": _origin,
    "signal": _signal,
    "exit": _exit,
    "delay": lambda head, _: events.DelayEvent(
        *_thread(head), head.lfc, bool(head.enforced), head.delay
    ),
    "refuse_exec": lambda head, record: events.ExecRefusalEvent(
        *_thread(head), head.lfc, bool(head.enforced), _program(record)
    ),
    "foreign_stop": lambda head, _: events.HoldChangedEvent(head.pid),
}
_BY_KIND = [_DECODERS[kind] for kind in ENUMS["event"]]


def decode(record: bytes) -> events.Event:
    """Decode one record from the perf buffers."""
    head = _HEAD.from_buffer_copy(record)
    kind: int = head.kind
    return _BY_KIND[kind](head, record)


def time_of(record: bytes) -> int:
    """The time of an event, without decoding the rest."""
    return int.from_bytes(record[_TIME], sys.byteorder)


class Buffers(PerfBuffers):
    """The perf buffers that carry events."""

    def __init__(self, module: Module) -> None:
        super().__init__(module, _PAGES)

    def in_order(self) -> list[bytes]:
        """Take the waiting records, oldest first."""
        return sorted(self.read(), key=time_of)
