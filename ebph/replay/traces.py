"""Traces as arrays, whatever format they came in."""

import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ebph.model import calls
from ebph.model.pairs import WINDOW_CALLS, Window
from ebph.model.profile import Profile
from ebph.model.thread import Thread

CODES = 2048
CONTEXT = 0x8000
"""Marks a call in a stream that only fills the window."""
FORKS = frozenset(("clone", "clone3", "fork", "vfork"))
MAX_BATCH_CALLS = 50_000_000
_FIRST_FOREIGN = 1024
_WORD = re.compile(r"(?:syscall_)?(\d{1,10}|0x[0-9a-f]{1,8})|([a-z_][a-z0-9_]{0,63})", re.ASCII)

Codes = NDArray[np.uint16]
Numbers = NDArray[np.int64]


class BadTraceError(Exception):
    """A file cannot be read as traces. The arguments are the line, or 0, the cause and a remedy."""


class Vocabulary(dict[str, int]):
    """From words to codes. A call that Linux lacks gets a code of its own, or else `unknown`."""

    def __init__(self, *, keep_foreign: bool) -> None:
        self._keep_foreign = keep_foreign
        self.foreign: dict[str, int] = {}

    def __missing__(self, word: str) -> int:
        match = _WORD.fullmatch(word.lower())
        if not match:
            raise KeyError(word)
        name = match[2] or f"syscall_{int(match[1], 16 if 'x' in match[1] else 10)}"
        try:
            self[word] = calls.code_of(name)
        except KeyError:
            code = self.foreign.setdefault(name, _FIRST_FOREIGN + len(self.foreign))
            if code >= CODES:
                message = f"it has more than {CODES - _FIRST_FOREIGN} calls that Linux lacks"
                raise BadTraceError(0, message, "Check that it holds traces.") from None
            self[word] = code if self._keep_foreign else calls.UNKNOWN
        return self[word]


@dataclass
class Batch:
    """Whole traces, one after another. In `stream` a 0 empties the window; each begins with one."""

    stream: Codes
    lengths: Numbers
    """How many calls count in each."""
    unit: str
    labels: Numbers
    """The line or the PID of each, as `unit` says."""
    forks: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For a child: its parent's trace, which is an earlier one, and the calls it had made."""


def check_size(count: int) -> None:
    """Refuse more calls than can be held at once."""
    if count > MAX_BATCH_CALLS:
        message = f"more than {MAX_BATCH_CALLS:,} calls would have to be held at once"
        raise BadTraceError(0, message, "Split it into several files in one folder.")


def is_program(path: str, program: str | None) -> bool:
    """Whether an executable is the one that --program names, by its path or by its name."""
    return program in (None, path, path.rpartition("/")[2])


class Track:
    """One thread's trace, as it is built from a log of several."""

    def __init__(self, index: int, tid: int) -> None:
        self.index = index
        self.tid = tid
        self.stream = array("H", [0])
        self.length = 0
        self.seen = 0
        """How many calls the thread has made, wanted or not."""
        self.wanted = True
        self._thread = Thread(Profile())

    @property
    def window(self) -> Window:
        """The thread's last calls, newest first."""
        recent = [code & ~CONTEXT for code in self.stream[: -WINDOW_CALLS - 1 : -1]]
        return tuple(recent[: recent.index(0)] if 0 in recent else recent)

    def set_window(self, window: Iterable[int]) -> None:
        """Go on from another window."""
        self.stream.extend([0, *[code | CONTEXT for code in window][::-1]])

    def call(self, code: int) -> None:
        """Add a call."""
        self.seen += 1
        if self.wanted:
            self.stream.append(code)
            self.length += 1

    def inherit(self, parent: "Track") -> None:
        """Begin as a copy of another thread."""
        self._thread, self.wanted = parent._thread.fork(), parent.wanted
        self.set_window(parent.window)

    def execute(self) -> None:
        """Start another program."""
        self._thread.execute(self._thread.profile)
        self.set_window(())

    def switch_handler(self, *, entering: bool) -> None:
        """Enter or leave a signal handler."""
        self._thread.window = self.window
        (self._thread.enter_handler if entering else self._thread.leave_handler)()
        self.set_window(self._thread.window)


class Tracks:
    """The threads of one log. With a `program`, only the calls of that executable count."""

    def __init__(self, program: str | None) -> None:
        self._program = program
        self._all: list[Track] = []
        self._forks: dict[int, tuple[int, int]] = {}

    def begin(self, tid: int, parent: Track | None = None, made: int | None = None) -> Track:
        """A new thread. Its parent had made all its calls so far, or only `made` of them."""
        track = Track(len(self._all), tid)
        track.wanted = self._program is None
        self._all.append(track)
        if parent:
            track.inherit(parent)
            since = 0 if made is None else max(0, parent.seen - made)
            self._forks[track.index] = parent.index, max(0, parent.length - since)
        return track

    def execute(self, track: Track, path: str) -> None:
        """A thread starts another program."""
        track.execute()
        track.wanted = is_program(path, self._program)

    def batch(self) -> Batch:
        """The traces of all the threads."""
        check_size(sum(track.length for track in self._all))
        stream = np.frombuffer(b"".join(track.stream.tobytes() for track in self._all), np.uint16)
        lengths = np.array([track.length for track in self._all], np.int64)
        tids = np.array([track.tid for track in self._all], np.int64)
        return Batch(stream, lengths, "PID", tids, self._forks)
