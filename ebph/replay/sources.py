"""Finding trace files, opening them, and telling their formats apart."""

import codecs
import gzip
import io
import lzma
import os
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ebph.errors import EbphError, reason
from ebph.recording.format import MAGIC
from ebph.recording.reader import Recording
from ebph.replay import strace, words
from ebph.replay.recorded import read_recording
from ebph.replay.traces import BadTraceError, Batch, Vocabulary
from ebph.store.folder import DamagedError
from ebph.text import printable

FORMATS = "lines", "unm", "strace"
_SAMPLE_BYTES = 1 << 16
_MAX_RECORDING_BYTES = 512 << 20
_PROGRESS_SECONDS = 2


def recognise(sample: str) -> str:
    """The format of a text, from its first lines."""
    rows = [(n, line) for n, line in enumerate(sample.split("\n"), 1) if line.strip()]
    if not rows:
        return "lines"
    if strace.LINE.match(rows[0][1]) or strace.REMARK.match(rows[0][1]):
        return "strace"
    words.check_names(sample)
    split = [line.split() for _, line in rows]
    pids = [row[0] for row in split if len(row) == 2 and row[0].removeprefix("-").isdecimal()]
    if len(rows) > 1 and all(len(row) == 1 for row in split):
        hint = "Put each trace on one line, or give --format lines if each is a single call."
        raise BadTraceError(rows[0][0], "the format is ambiguous: every line has one word", hint)
    if 2 * len(pids) <= len(rows) and not (len(pids) > 1 and pids[0] == split[0][0] == pids[1]):
        return "lines"
    if len(set(pids)) == len(pids):
        message = "the format is ambiguous: these are traces of two calls, or `PID call` lines"
        raise BadTraceError(rows[0][0], message, "Give --format lines or --format unm.")
    return "unm"


def _files(path: Path) -> list[Path]:
    """A file, or those in a tree that are not hidden."""
    if not path.is_dir():
        return [path]

    def refuse(error: OSError) -> None:
        raise error

    found = []
    for folder, folders, names in os.walk(path, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(each for each in found if stat.S_ISREG(each.stat().st_mode))


class _Resumed(io.RawIOBase):
    """A stream whose start was read to see what it is, whole again. It may be a pipe."""

    def __init__(self, source: Any, progress: "Progress | None" = None) -> None:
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


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    """Turn what goes wrong in reading a file into an EbphError."""
    try:
        yield
    except BadTraceError as error:
        line, cause, hint = error.args
        place = f"{file}, line {line}" if line else file
        raise EbphError(f"{place}: {cause}", hint) from None
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise EbphError(f"{file} is damaged: {error}", "Fetch or make it again.") from None
    except OSError as error:
        hint = "Try sudo." if isinstance(error, PermissionError) else "Check its path."
        raise EbphError(f"cannot read {error.filename or file}: {reason(error)}", hint) from None


def _decompressed(stack: ExitStack, file: Path, progress: Progress | None = None) -> _Resumed:
    raw = _Resumed(stack.enter_context(file.open("rb")), progress)
    if raw.start.startswith(b"\x1f\x8b"):
        return _Resumed(stack.enter_context(gzip.open(io.BufferedReader(raw))))
    if raw.start.startswith(b"\xfd7zXZ"):
        return _Resumed(stack.enter_context(lzma.open(io.BufferedReader(raw))))
    return raw


def _recording_in(raw: _Resumed) -> Recording:
    content = io.BufferedReader(raw).read(_MAX_RECORDING_BYTES + 1)
    if len(content) > _MAX_RECORDING_BYTES:
        raise BadTraceError(0, "it is larger than 512 MiB", "Record for less long.")
    try:
        return Recording(content)
    except DamagedError as error:
        hint = "Make one with `ebph-admin record --every-call`."
        raise BadTraceError(0, str(error), hint) from None


def open_recording(file: Path) -> Recording:
    """The recording in a file, which may be compressed."""
    with _explained(file), ExitStack() as stack:
        return _recording_in(_decompressed(stack, file))


@dataclass
class Reader:
    """Reads files of `format`, or of whatever format each has."""

    vocabulary: Vocabulary
    format: str | None = None
    program: str | None = None

    def read(self, path: Path) -> Iterator[tuple[Path, Batch]]:
        """The traces in a file or a tree, of which there is at least one."""
        found = False
        with _explained(path):
            files = _files(path)
            progress = Progress(path, sum(each.stat().st_size for each in files))
        for file in files:
            with _explained(file):
                for batch in self._read_file(file, progress):
                    found = found or bool(batch.lengths.any())
                    yield file, batch
        if not found:
            whose = f" of {self.program}" if self.program else ""
            raise EbphError(f"{path} holds no calls{whose}", "Check that it is the right path.")

    def _read_file(self, file: Path, progress: Progress) -> Iterator[Batch]:
        with ExitStack() as stack:
            raw = _decompressed(stack, file, progress)
            if raw.start.startswith(MAGIC):
                yield from read_recording(_recording_in(raw), self.program)
                return
            wide = raw.start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            encoding = "utf-16" if wide else "utf-8-sig"
            sample = io.TextIOWrapper(io.BytesIO(raw.start), encoding, "replace").read()
            if len(raw.start) == _SAMPLE_BYTES:
                sample = sample.rpartition("\n")[0] or sample
            text = io.TextIOWrapper(io.BufferedReader(raw, _SAMPLE_BYTES), encoding, "replace")
            kind = self.format or recognise(sample)
            if kind == "strace":
                yield from strace.read_strace(text, self.vocabulary, self.program)
            elif self.program:
                raise BadTraceError(0, "it does not name programs", "Leave out --program.")
            else:
                read = words.read_unm if kind == "unm" else words.read_lines
                yield from read(text, self.vocabulary)
