"""Turning a path that a process passed to a call into an absolute path.

The kernel side (bpf/report/places.h) records a *place* with each path: the folder that the path
starts from, the descriptor that it goes through, or the file itself.
"""

import re
from enum import IntEnum

from ebph.text import CUT

UNKNOWN = " (folder unknown)"
"""Follows a path that could have meant any of several files."""
_DELETED = " (deleted)"
_DESCRIPTOR = re.compile(r"/(dev|proc/self)/fd/\d+")
_INDIRECT = re.compile(r"/dev/fd/|/dev/std|/proc/[\w-]+/(task/\d+/)?(fd/|(cwd|root|exe)(/|$))")


class Kind(IntEnum):
    """How a place relates to the path that a process gave, as in `enum place_kind`."""

    FOLDER = 0
    DESCRIPTOR = 1
    FILE = 2


class State(IntEnum):
    """What is known of a place, as in `enum place_state`."""

    WHOLE = 0
    DELETED = 1
    CUT = 2
    UNKNOWN = 3


def _steps(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _is_direct(path: str) -> bool:
    """Whether a path means the same to every process with the same root."""
    return path.startswith("/") and not _INDIRECT.match("/" + "/".join(_steps(path)))


def _joined(names: list[str], rest: str, state: int) -> str:
    """Join a place and the rest of a path. A later `..` is kept, since it may follow a link."""
    steps = _steps(rest)
    while steps[:1] == [".."] and names and state == State.WHOLE:
        names, steps = names[:-1], steps[1:]
    start = CUT if state == State.CUT else ""
    return f"{start}/{'/'.join(names + steps)}{_DELETED if state == State.DELETED else ''}"


def whole_path(given: str, place: str = "") -> str:
    """The file that a path meant. Without a `place`, the path is taken to start at the root.

    A place is encoded as its kind, its state, and its names, innermost first and NUL-terminated.
    """
    kind, state = map(ord, place[:2]) if len(place) >= 2 else (Kind.FOLDER, State.UNKNOWN)
    names = [name for name in place[2:].split("\0")[::-1] if name not in ("", "/")]
    is_direct = _is_direct(given)
    if state >= State.UNKNOWN or (is_direct and kind == Kind.FILE):
        return given if is_direct else given + UNKNOWN
    if kind == Kind.FILE:
        return _joined(names, "", state)
    if kind == Kind.DESCRIPTOR:
        descriptor = _DESCRIPTOR.match(given)
        if descriptor and names:  # a pipe or a socket has none
            return _joined(names, given[descriptor.end() :], state)
        return given + UNKNOWN
    path = _joined(names, given, state)
    return given + UNKNOWN if _INDIRECT.match(path) or _INDIRECT.match(given) else path
