"""The results of asking a package manager, and the checks on files that any of them needs."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from ebph.host.files import handle

MAX_CHECKED_BYTES = 1 << 30
"""A larger file is not compared with its package, and is reported as `unverified`."""
_CHUNK_BYTES = 1 << 16


class Provenance(NamedTuple):
    """The package that a file belongs to."""

    package: str
    version: str
    intact: bool | None
    """Whether the file is what the package shipped. None if there is no checksum for it, as for
    a link or a maintainer script, or if it is unreadable or over `MAX_CHECKED_BYTES`."""


class PathSet(Set[str]):
    """A set of paths, kept as one string of bytes: a third of the memory of a `frozenset`."""

    __slots__ = ("_joined",)

    def __init__(self, paths: Iterable[str]) -> None:
        self._joined = b"\0".join([b"", *sorted(set(map(os.fsencode, paths))), b""])

    def __contains__(self, path: object) -> bool:
        if not isinstance(path, str) or "\0" in path:
            return False
        return b"\0%b\0" % os.fsencode(path) in self._joined

    def __iter__(self) -> Iterator[str]:
        return map(os.fsdecode, self._joined.split(b"\0")[1:-1])

    def __len__(self) -> int:
        return self._joined.count(b"\0") - 1

    def __hash__(self) -> int:
        return self._hash()

    def __repr__(self) -> str:
        return f"PathSet({list(self)})"


@dataclass(frozen=True, slots=True)
class Install:
    """One version of a package, as it was unpacked."""

    package: str
    version: str
    time: float
    """When its files were last unpacked, in seconds since the epoch."""
    code: Set[str]
    """The real absolute paths of its executables and shared objects."""


def is_code(path: str) -> bool:
    """Whether a path is a regular file that is executable or is a shared object."""
    with suppress(OSError, ValueError):
        mode = os.lstat(path).st_mode
        if not stat.S_ISREG(mode):
            return False
        if mode & (stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH):
            return True
        if ".so" in os.path.basename(path):
            with open(path, "rb", buffering=0) as stream:
                return stream.read(4) == b"\x7fELF"
    return False


def md5_of(path: str, sha256: str | None) -> str | None:
    """The MD5 of a regular file. None if a SHA-256 is given and the bytes read do not have it."""
    with suppress(OSError), handle(path) as fd:
        status = os.fstat(fd)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_CHECKED_BYTES:
            md5, strong = hashlib.md5(usedforsecurity=False), hashlib.sha256()
            with open(f"/proc/self/fd/{fd}", "rb") as stream:
                while stream.tell() <= status.st_size and (chunk := stream.read(_CHUNK_BYTES)):
                    md5.update(chunk)
                    strong.update(chunk)
            return md5.hexdigest() if sha256 in (None, strong.hexdigest()) else None
    return None
