"""Identifying and hashing executables.

Any user can change where a path leads, so a file is read only after the kernel side has confirmed
that it is the expected one.
"""

import functools
import hashlib
import os
from collections.abc import Generator, Iterable

from ebph.host.files import handle
from ebph.kernel.commands import Answer, Commands
from ebph.model.state import FileId

MAX_HASHED_BYTES = 2 << 30
"""A larger file is not hashed, so reinstalling it counts as new content."""
_CHUNK_BYTES = 1 << 16
_SLICE_BYTES = 1 << 21


def identify(commands: Commands, path: str) -> Answer | None:
    """The kernel side's identity for the file at `path`, or None if there is no file."""
    try:
        with handle(path) as fd:
            return commands.send("identify", fd)
    except (OSError, ValueError):
        return None


def is_at(commands: Commands, file: FileId, path: str) -> bool:
    """Whether a path leads to exactly this version of a file."""
    found = identify(commands, path)
    return found is not None and found.file == file


def is_absent(path: str) -> bool:
    """Whether a path is known not to exist. Other errors, such as EACCES, give False."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def hash_in_slices(
    commands: Commands, file: FileId, paths: Iterable[str]
) -> Generator[str | None, None, None]:
    """Hash a file, yielding None after each slice and the SHA-256 at the end.

    No hash is yielded if none of the paths leads to this version of the file.
    """
    for path in paths if file.size <= MAX_HASHED_BYTES else ():
        try:
            with handle(path) as fd:
                if commands.send("identify", fd).file != file:
                    continue
                with open(f"/proc/self/fd/{fd}", "rb", buffering=0) as stream:
                    digest = hashlib.sha256()
                    while stream.tell() <= file.size and (chunk := stream.read(_CHUNK_BYTES)):
                        digest.update(chunk)
                        if stream.tell() % _SLICE_BYTES < len(chunk):
                            yield None
                unchanged = commands.send("identify", fd).file == file
        except OSError:
            continue
        if unchanged:
            yield digest.hexdigest()
            return


@functools.lru_cache(1024)
def _hash_as_of(_ctime: int, commands: Commands, file: FileId, path: str) -> str | None:
    """A file's hash, cached by ctime, because thousands of imports may name one large file."""
    return next(filter(None, hash_in_slices(commands, file, [path])), None)


def enrol(commands: Commands, path: str, sha256: str | None) -> int:
    """Create a profile for the program at `path`, unless it has one, and return its ref.

    Returns 0 on failure, or if `sha256` is given and the file has other content.
    """
    found = identify(commands, path) if os.path.isfile(path) else None
    if not found:
        return 0
    try:
        with handle(path) as fd:
            ctime = os.fstat(fd).st_ctime_ns
            if sha256 and _hash_as_of(ctime, commands, found.file, path) != sha256:
                return 0
            answer = commands.send("enrol", fd)
    except OSError:
        return 0
    return answer.ref if answer.file == found.file else 0
