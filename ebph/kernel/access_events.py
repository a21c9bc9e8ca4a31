"""The kernel side's events on accesses and origins, as values."""

import ctypes
import ipaddress
import os
import socket
from itertools import takewhile
from typing import NamedTuple, cast

from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS, locate
from ebph.model.baselines.access import Access, Kind
from ebph.model.calls import name_of
from ebph.text import CUT

_TEXT = locate("access_event", "text").start
_FIELDS = list(takewhile(lambda field: field[0] != "text", STRUCTS["access_event"]._fields_))
_Fixed = type("Fixed", (ctypes.Structure,), {"_fields_": _FIELDS})
"""The fields before the text. The whole struct is mostly scratch space that is not sent."""
_FLAGS = Access._fields[Access._fields.index("user") + 1 :]
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp", 132: "sctp", 136: "udp"}


class Mark(NamedTuple):
    """A place in the kernel's cache of sightings, and the tag that stands for one there."""

    place: int
    tag: int


class SeenAccess(NamedTuple):
    """An access that was not in the kernel's cache."""

    access: Access
    origin: int
    rate: int
    """Which of its origin's rates it was sent under: its kind's, or that of possible secrets."""
    mark: Mark
    siblings: Mark | None
    """What would stand for all files like this one in its folder."""
    refusal: str | None
    """For a program that a locked baseline does not have: `audit` or `enforce`."""
    named_call: str | None
    """The call, such as `chmod`, if it gave the object by name and left no descriptor."""
    by_ring: bool
    """Whether it was a request of io_uring, and no call."""
    target: str | None
    """What a new link leads to, as the process gave it."""


class NewOrigin(NamedTuple):
    """How the first process of an origin began."""

    origin: int
    previous: int
    cause: str
    program: str
    is_script: bool
    folder: str


def _endpoint(text: bytes) -> str:
    endpoint = STRUCTS["endpoint"].from_buffer_copy(text)
    protocol = _PROTOCOLS.get(endpoint.protocol, f"protocol-{endpoint.protocol}")
    packed = bytes(endpoint.address)
    if endpoint.family == socket.AF_INET:
        return f"{protocol} {ipaddress.IPv4Address(packed[:4])}:{endpoint.port}"
    address = ipaddress.IPv6Address(packed)
    return f"{protocol} {address.ipv4_mapped or f'[{address}]'}:{endpoint.port}"


def _object(facts: ctypes.Structure, text: bytes) -> str:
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


def _target(text: bytes) -> str | None:
    is_cut = len(text) == CONSTANTS["TARGET_BYTES"]
    return os.fsdecode(text[:-1]) + (CUT if is_cut else "") or None


def seen_access(record: bytes, length: int) -> SeenAccess:
    """An access from its event, whose text has `length` bytes."""
    event = _Fixed.from_buffer_copy(record)  # type: ignore[attr-defined]
    facts, mark, siblings = event.facts, event.mark, event.siblings
    access = Access(
        cast(Kind, ENUMS["kind"][facts.kind]),
        _object(facts, record[_TEXT : _TEXT + length]),
        bool(facts.refused),
        facts.mode,
        facts.owner,
        facts.user,
        *[bool(getattr(facts, name)) for name in _FLAGS],
    )
    return SeenAccess(
        access,
        event.origin,
        event.rate,
        Mark(mark.index, mark.tag),
        Mark(siblings.index, siblings.tag) if siblings.tag else None,
        ENUMS["response"][event.refusal] if event.refusal else None,
        name_of(event.named_call) if event.named_call else None,
        bool(event.by_ring),
        _target(record[_TEXT + length :][: event.target_size]) if event.target_size else None,
    )


def new_origin(record: bytes) -> NewOrigin:
    """An origin from its event."""
    event = STRUCTS["origin_event"].from_buffer_copy(record)
    program, folder = os.fsdecode(event.program), os.fsdecode(event.folder) or "/"
    if program.startswith("/memfd:"):
        program = program[1:]
    cause = ENUMS["cause"][event.cause]
    return NewOrigin(event.origin, event.previous, cause, program, bool(event.is_script), folder)
