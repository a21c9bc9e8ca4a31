"""Opening a file of traces, which may be compressed or a pipe, and saying what is wrong with it."""

import codecs
import gzip
import io
import lzma
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ebph.errors import EbphError, reason
from ebph.recording.reader import Recording
from ebph.replay.traces import BadTraceError
from ebph.store.reading import DamagedError, open_input
from ebph.text import printable

MAX_RECORDING_BYTES = 512 << 20
"""A larger recording is refused."""
_SAMPLE_BYTES = 1 << 16
_PROGRESS_SECONDS = 2


class Progress:
    """Says on stderr how far a long read has come."""

    def __init__(self, path: Path, total: int) -> None:
        self._label = f"ebph-replay: reading {printable(str(path))}"
        self._total = total
        self._done = 0
        self._due = time.monotonic() + _PROGRESS_SECONDS

    def advance(self, count: int) -> None:
        """Count some bytes as read, and say so now and then."""
        self._done += count
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _PROGRESS_SECONDS
            share = f"{self._done / self._total:.0%}" if self._total else f"{self._done >> 20} MiB"
            print(f"{self._label}: {share}", file=sys.stderr, flush=True)


class Content(io.RawIOBase):
    """A stream whose `start` can be inspected before all of it is read. It may be a pipe."""

    def __init__(self, source: Any, progress: Progress | None = None) -> None:
        self.start: bytes = source.read(_SAMPLE_BYTES)
        self._parts = [io.BytesIO(self.start), source]
        self._progress = progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._parts[0].readinto(buffer) or self._parts[1].readinto(buffer)
        if self._progress:
            self._progress.advance(count)
        return count

    def _decoded(self, stream: Any) -> io.TextIOWrapper:
        wide = self.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig", "replace")

    def sample(self) -> str:
        """The first lines, as text."""
        sample = self._decoded(io.BytesIO(self.start)).read()
        if len(self.start) == _SAMPLE_BYTES:
            return sample.rpartition("\n")[0] or sample
        return sample

    def text(self) -> io.TextIOWrapper:
        """The whole stream, as text."""
        return self._decoded(io.BufferedReader(self, _SAMPLE_BYTES))

    def recording(self) -> Recording:
        """The whole stream, as a recording."""
        try:
            return Recording.read(io.BufferedReader(self), MAX_RECORDING_BYTES)
        except DamagedError as error:
            hint = "Make one with `ebph-admin record --every-call --max-mib 512`."
            raise BadTraceError(0, str(error), hint) from None


@contextmanager
def explained(file: Path) -> Iterator[None]:
    """Turn what goes wrong in reading a file into an EbphError."""
    try:
        yield
    except BadTraceError as error:
        line, cause, hint = error.args
        place = f"{file}, line {line}" if line else file
        raise EbphError(f"{place}: {cause}", hint) from None
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise EbphError(f"{file} is damaged: {error}", "Fetch or make it again.") from None
    except DamagedError as error:
        raise EbphError(f"cannot read {file}: {error}", "Check its path.") from None
    except OSError as error:
        hint = "Try sudo." if isinstance(error, PermissionError) else "Check its path."
        raise EbphError(f"cannot read {error.filename or file}: {reason(error)}", hint) from None


@contextmanager
def open_content(file: Path, progress: Progress | None = None) -> Iterator[Content]:
    """What a file or a pipe holds, decompressed."""
    with ExitStack() as stack:
        content = Content(stack.enter_context(open_input(file, pipes=True)), progress)
        if content.start.startswith(b"\x1f\x8b"):
            content = Content(stack.enter_context(gzip.open(io.BufferedReader(content))))
        elif content.start.startswith(b"\xfd7zXZ"):
            content = Content(stack.enter_context(lzma.open(io.BufferedReader(content))))
        yield content


def open_recording(file: Path) -> Recording:
    """The recording in a file, which may be compressed."""
    with explained(file), open_content(file) as content:
        return content.recording()
