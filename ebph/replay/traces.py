"""Traces as arrays, whatever format they came in."""

import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ebph.model import calls
from ebph.model.pairs import WINDOW_CALLS, Window
from ebph.model.thread import HANDLER_DEPTH

CODES = 2048
CONTEXT = 0x8000
"""Marks a call in a stream that only fills the window."""
FORKS = frozenset(("clone", "clone3", "fork", "vfork"))
MAX_BATCH_CALLS = 50_000_000
"""The most calls in one line, one file with PIDs or one run of `strace -ff`. More are refused."""
MAX_THREADS = 1 << 22
"""As many as Linux can have PIDs. A log or a recording with more threads is refused."""
MAX_SPELLINGS = 1 << 14
"""How many spellings of calls are cached. Case and leading zeros allow any number of them."""
_FIRST_FOREIGN = 1024
"""Codes from here up to CODES are for calls that Linux lacks. A file with more is refused."""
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
            code = calls.code_of(name)
        except KeyError:
            code = self.foreign.setdefault(name, _FIRST_FOREIGN + len(self.foreign))
            if code >= CODES:
                message = f"it has more than {CODES - _FIRST_FOREIGN} calls that Linux lacks"
                raise BadTraceError(0, message, "Check that it holds traces.") from None
            code = code if self._keep_foreign else calls.UNKNOWN
        if len(self) < MAX_SPELLINGS:
            self[word] = code
        return code


@dataclass
class Batch:
    """Whole traces, end to end. In `stream` a 0 empties the window, and starts each trace."""

    stream: Codes
    lengths: Numbers
    """The number of counted calls in each trace."""
    unit: str
    labels: Numbers
    """The line number or the PID of each trace, as `unit` says."""
    forks: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For a child: its parent's trace, which is an earlier one, and the calls it had made."""
    files: dict[int, Path] = field(default_factory=dict)
    """The file of each label, if they came from several."""


def check_size(count: int) -> None:
    """Refuse more calls than can be held at once."""
    if count > MAX_BATCH_CALLS:
        message = f"more than {MAX_BATCH_CALLS:,} calls would have to be held at once"
        raise BadTraceError(0, message, "Split it into several files in one folder.")


def check_threads(count: int) -> None:
    """Refuse more threads than can be held at once."""
    if count > MAX_THREADS:
        message = f"it has more than {MAX_THREADS:,} threads"
        raise BadTraceError(0, message, "Split it into several files in one folder.")


def is_program(path: str, program: str | None) -> bool:
    """Whether an executable is the one that --program names, by its path or by its name."""
    return program in (None, path, path.rpartition("/")[2])


class Track:
    """One thread's trace, as it is built from a log of several. A log can have millions."""

    __slots__ = (
        *("_depth", "_next_window", "_saved", "_suspect", "_tracks"),
        *("index", "length", "seen", "stream", "tid", "wanted"),
    )

    def __init__(self, tracks: "Tracks", index: int, tid: int, *, wanted: bool) -> None:
        self._tracks = tracks
        self.index = index
        self.tid = tid
        self.wanted = wanted
        self.stream = array("H", [0])
        self.length = 0
        self.seen = 0
        """How many calls the thread has made, wanted or not."""
        self._next_window: Window | None = None
        """The window for the next call, if it is not simply the last calls in the stream."""
        self._depth = 0
        self._saved: tuple[Window, ...] = ()
        """The windows that the first HANDLER_DEPTH of `_depth` signal handlers interrupted."""
        self._suspect: tuple[int, Window] | None = None
        """Where in the stream a handler may have begun, and the window there."""

    @property
    def window(self) -> Window:
        """The thread's last calls, newest first."""
        if self._next_window is not None:
            return self._next_window
        recent = [code & ~CONTEXT for code in self.stream[: -WINDOW_CALLS - 1 : -1]]
        return tuple(recent[: recent.index(0)] if 0 in recent else recent)

    def set_window(self, window: Window) -> None:
        """Replace the thread's window."""
        self._next_window = window

    def _write_window(self) -> None:
        if self._next_window is not None:
            self.stream.extend([0, *[code | CONTEXT for code in reversed(self._next_window)]])
            self._next_window = None

    def call(self, code: int) -> None:
        """Add a call."""
        self.seen += 1
        if self.wanted:
            self._write_window()
            self.stream.append(code)
            self.length += 1
            self._tracks.calls += 1
            check_size(self._tracks.calls)

    def inherit(self, parent: "Track") -> None:
        """Begin as a copy of another thread."""
        self.wanted, self._next_window = parent.wanted, parent.window
        self._depth, self._saved = parent._depth, parent._saved
        if parent._suspect:
            self._suspect = 0, parent._suspect[1]

    def execute(self) -> None:
        """Start another program."""
        self._next_window, self._depth, self._saved, self._suspect = (), 0, (), None

    def enter_handler(self) -> None:
        """Start a signal handler."""
        self._saved = (*self._saved, self.window)[:HANDLER_DEPTH]
        self._depth, self._next_window = self._depth + 1, ()

    def suspect_handler(self) -> None:
        """Note a signal that seems to run no handler. A later sigreturn shows that it did."""
        if not self._depth:
            self._suspect = len(self.stream), self.window

    def leave_handler(self) -> bool:
        """Return from a signal handler, and say whether the log showed a signal for it."""
        if self._depth:
            self._depth -= 1
            self._next_window = self._saved[self._depth] if self._depth < HANDLER_DEPTH else ()
            self._saved = self._saved[: self._depth]
            return True
        suspect, self._suspect = self._suspect, None
        start, self._next_window = suspect or (0, ())
        if start:
            first_call = start
            while first_call < len(self.stream) and not 0 < self.stream[first_call] < CONTEXT:
                first_call += 1
            self.stream.insert(first_call, 0)
        return bool(suspect)


class Tracks:
    """The threads of one log. With a `program`, only the calls of that executable count."""

    def __init__(self, program: str | None) -> None:
        self._program = program
        self._all: list[Track] = []
        self._forks: dict[int, tuple[int, int]] = {}
        self.calls = 0

    def begin(self, tid: int, parent: Track | None = None, made: int | None = None) -> Track:
        """A new thread. Its parent had made all its calls so far, or only `made` of them."""
        check_threads(len(self._all) + 1)
        track = Track(self, len(self._all), tid, wanted=self._program is None)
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
        stream = array("H")
        for track in self._all:
            stream += track.stream
        lengths = np.fromiter((track.length for track in self._all), np.int64)
        tids = np.fromiter((track.tid for track in self._all), np.int64)
        self._all = []  # break the reference cycles, so that the tracks are freed at once
        return Batch(np.frombuffer(stream, np.uint16), lengths, "PID", tids, self._forks)
