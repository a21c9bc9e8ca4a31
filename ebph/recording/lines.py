"""A record as strace would print it."""

import errno
import mmap
import os
import signal
import socket
from collections.abc import Mapping
from typing import Any

from ebph.model.calls import code_of
from ebph.model.calls.architectures import ARCHITECTURES, Architecture
from ebph.recording.places import UNKNOWN
from ebph.recording.reader import Record
from ebph.recording.signatures import SIGNATURES
from ebph.text import printable

_AT_FDCWD, _SOCKET_TYPE_BITS, _MAX_ERRNO = -100, 0xF, 4095
_NAMELESS = os.O_TMPFILE & ~os.O_DIRECTORY
_RESTARTS = {
    512: "ERESTARTSYS",
    513: "ERESTARTNOINTR",
    514: "ERESTARTNOHAND",
    516: "ERESTART_RESTARTBLOCK",
}


def _named(module: object, prefix: str, names: str) -> dict[str, int]:
    return {prefix + name: getattr(module, prefix + name) for name in names.split()}


def _in_order(prefix: str, first: int, names: str) -> dict[str, int]:
    return {prefix + name: first << place for place, name in enumerate(names.split())}


def _open_flags(architecture: Architecture) -> dict[str, int]:
    flags = _named(os, "O_", "CREAT EXCL NOCTTY TRUNC APPEND NONBLOCK SYNC DSYNC DIRECT NOFOLLOW")
    flags |= _named(os, "O_", "NOATIME CLOEXEC PATH TMPFILE DIRECTORY")
    flags |= architecture.open_flags
    return flags | {"O_TMPFILE": _NAMELESS | flags["O_DIRECTORY"]}


_CLONE = """VM FS FILES SIGHAND PIDFD PTRACE VFORK PARENT THREAD NEWNS SYSVSEM SETTLS PARENT_SETTID
    CHILD_CLEARTID DETACHED UNTRACED CHILD_SETTID NEWCGROUP NEWUTS NEWIPC NEWUSER NEWPID NEWNET"""
_FLAGS = {
    "bits": {},
    "protection": _named(mmap, "PROT_", "READ WRITE EXEC"),
    "map": _named(mmap, "MAP_", "SHARED PRIVATE ANONYMOUS DENYWRITE POPULATE")
    | {"MAP_FIXED": 0x10},
    "at": _in_order(
        "AT_", 0x100, "SYMLINK_NOFOLLOW REMOVEDIR SYMLINK_FOLLOW NO_AUTOMOUNT EMPTY_PATH"
    ),
    "clone_args": _in_order("CLONE_", 0x100, _CLONE),
    "type": _named(socket, "SOCK_", "CLOEXEC NONBLOCK"),
}
_FLAGS["clone"] = _FLAGS["clone_args"]
_FLAGS_BY_ARCHITECTURE = {
    name: _FLAGS | dict.fromkeys(("open", "open_extra", "how"), _open_flags(architecture))
    for name, architecture in ARCHITECTURES.items()
}
_ACCESS = 3, dict(enumerate(("O_RDONLY", "O_WRONLY", "O_RDWR")))
_SIGNALS = {each.value: each.name for each in signal.Signals}
# The part of a number that is not flags, and its names.
_CHOICES = {
    "open": _ACCESS,
    "how": _ACCESS,
    "clone": (0xFF, _SIGNALS),
    "type": (_SOCKET_TYPE_BITS, {each.value: each.name for each in socket.SocketKind}),
}
_NAMES = {
    "dirfd": {_AT_FDCWD: "AT_FDCWD"},
    "signal": _SIGNALS,
    "domain": {each.value: each.name for each in socket.AddressFamily},
}


def _flags(style: str, value: int, flags: Mapping[str, int]) -> str:
    mask, names = _CHOICES.get(style, (0, {}))
    words, value = [], value % (1 << (64 if style.startswith("clone") else 32))
    if value & mask in names:
        words, value = [names[value & mask]], value & ~mask
    for name, bits in flags.items():
        if value & bits == bits:
            words, value = [*words, name], value & ~bits
    return "|".join([*words, hex(value)] if value else words) or "0"


def _shown(style: str, value: Any, architecture: Architecture) -> str:
    if isinstance(value, str):
        return '"' + printable(value.replace('"', '\\"')) + '"'
    if isinstance(value, list):
        return f"[{', '.join(_shown('', each, architecture) for each in value)}]"
    if value is None:
        return "NULL"
    if style in (flags := _FLAGS_BY_ARCHITECTURE[architecture.name]):
        return _flags(style, value, flags[style])
    if style in ("hex", "mode"):
        return f"{value % (1 << 64):#x}" if style == "hex" else f"0{value & 0xFFFF:02o}"
    return _NAMES.get(style, {}).get(value) or str(value)


def error_of(record: Record) -> str | None:
    """The name of the error that a call returned, if it did."""
    if "status" in record.arguments or not -_MAX_ERRNO <= record.result < 0:
        return None
    number = -record.result
    return _RESTARTS.get(number) or errno.errorcode.get(number) or f"E{number}"


def line_of(record: Record, files: Mapping[str, str], architecture: Architecture) -> str:
    """A call, the end of a thread, or a gap; without its time and thread.

    `files` maps an argument's name to the file that its path resolved to, shown after the path.
    """
    name, result, given = record.name, record.result, record.arguments
    if name == "gap":
        return f"--- {result:,} records lost ---"
    if name == "ended":
        killer = _SIGNALS.get(result & 0x7F, result & 0x7F)
        return f"+++ killed by {killer} +++" if killer else "+++ ended with its process +++"
    if "status" in given:
        return f"{name}({result}) = ?"
    signature, words = SIGNATURES.get(code_of(name)), ["..."]
    if signature:
        words = [
            _shown(a.style, given[a.name], architecture) if a.wire else "..."
            for a in signature.arguments
        ]
        for index, argument in enumerate(signature.arguments):
            if (file := files.get(argument.name)) and not file.endswith(UNKNOWN):
                words[index] += f"<{printable(file)}>"
    if name in ("open", "openat") and not given["flags"] & (os.O_CREAT | _NAMELESS):
        words.pop()  # the mode means nothing
    outcome = hex(result) if name.startswith("mmap") else str(result)
    if error := error_of(record):
        outcome = f"? {error}" if -result in _RESTARTS else f"-1 {error} ({os.strerror(-result)})"
    return f"{name}({', '.join(words)}) = {outcome}"
