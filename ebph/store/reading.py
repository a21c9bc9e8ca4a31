"""Opening an untrusted path, which may be a device, a pipe or an endless file."""

import io
import os
import select
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ebph.decoding import InvalidError, decode
from ebph.errors import reason

_Value = TypeVar("_Value")

_WRITER_MILLISECONDS = 3000
"""A pipe that has no writer after this long is refused."""
_PIECE_BYTES = 1 << 20


class DamagedError(Exception):
    """A file is not one that this version can read."""


class UnreadableError(DamagedError):
    """A file exists and may be intact, but cannot be read now."""


class ForeignError(DamagedError):
    """A profile was learnt on another architecture."""


def checked(kind: type[_Value], value: object) -> _Value:
    """Decode a value from a file or the database as `kind`, or raise DamagedError."""
    try:
        return decode(kind, value)
    except InvalidError as error:
        raise DamagedError(str(error)) from None


def _check_type(mode: int, *, pipes: bool) -> None:
    if not (stat.S_ISREG(mode) or (pipes and stat.S_ISFIFO(mode))):
        raise DamagedError("it is not a regular file" + (" or a pipe" if pipes else ""))


def _await_writer(stream: io.BufferedReader) -> None:
    """Refuse a pipe if no writer opens it soon. The stream must still be non-blocking."""
    waiting = select.poll()
    waiting.register(stream, select.POLLIN)
    if waiting.poll(_WRITER_MILLISECONDS):
        return
    # A pipe with no writer reads as end of file. An empty pipe with a writer would block.
    if not stream.peek(1) and stream.read(1) == b"":
        raise DamagedError("it is a pipe that nothing writes to")


@contextmanager
def open_input(path: str | Path, *, pipes: bool = False) -> Iterator[io.BufferedReader]:
    """Open a regular file, or with `pipes` also a pipe. Otherwise raise DamagedError or OSError."""
    try:
        _check_type(os.stat(path).st_mode, pipes=pipes)  # opening a device can have side effects
    except ValueError:
        raise DamagedError("no file can have that name") from None
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as stream:
        mode = os.fstat(stream.fileno()).st_mode
        _check_type(mode, pipes=pipes)
        if stat.S_ISFIFO(mode):
            _await_writer(stream)
            os.set_blocking(stream.fileno(), True)
        yield stream


@contextmanager
def unreadable_as_damaged() -> Iterator[None]:
    """Turn an OSError into a DamagedError."""
    try:
        yield
    except OSError as error:
        kind = DamagedError if isinstance(error, FileNotFoundError) else UnreadableError
        raise kind(f"it cannot be read: {reason(error)}") from None


def read_start(path: str | Path, limit: int) -> bytes:
    """The content of a regular file, up to one byte more than `limit`."""
    with unreadable_as_damaged(), open_input(path) as stream:
        return stream.read(min(os.fstat(stream.fileno()).st_size, limit) + 1)


def read_rest(start: bytes, stream: io.BufferedIOBase, limit: int) -> bytes:
    """`start` plus the rest of a stream, read in pieces. Raises DamagedError past `limit`."""
    content = io.BytesIO()
    content.write(start)
    while piece := stream.read(_PIECE_BYTES):
        content.write(piece)
        check_length(content.tell(), limit)
    return content.getvalue()


def check_length(length: int, limit: int) -> None:
    """Refuse a file that has more than `limit` bytes."""
    if length > limit:
        raise DamagedError(f"it is larger than {limit >> 20} MiB")
