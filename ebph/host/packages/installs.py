"""Which packages were unpacked lately, and which code they brought."""

import os
import stat
import threading
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ebph.host.packages.folder import Stamp, settled_stamp
from ebph.host.packages.lists import diversions
from ebph.host.packages.records import Records

_WITHOUT_WHOLE_FILES = ("config-files", "half-installed")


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
    """One version of a package, as dpkg unpacked it."""

    package: str
    version: str
    time: float
    """When its files were last unpacked, in seconds since the epoch."""
    code: Set[str]
    """The real absolute paths of its executables and shared objects."""


class _Unpacking(NamedTuple):
    time: float
    instance: str
    version: str
    has_conffiles: bool
    """Configuration files, some of them scripts, get their names only when it is configured."""


def _is_code(path: bytes) -> bool:
    with suppress(OSError, ValueError):
        mode = os.lstat(path).st_mode
        if not stat.S_ISREG(mode):
            return False
        if mode & (stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH):
            return True
        if b".so" in os.path.basename(path):
            with open(path, "rb", buffering=0) as stream:
                return stream.read(4) == b"\x7fELF"
    return False


class Installs:
    """The packages of one database by their times. Only the recent ones' files are looked at."""

    def __init__(self, folder: Path, records: Records) -> None:
        self._folder = folder
        self._journal = str(folder / "updates")
        self._records = records
        self._lock = threading.Lock()
        self._stamp: Stamp | None = None
        self._unpackings: list[_Unpacking] = []
        self._recent: dict[_Unpacking, Install] = {}

    def since(self, time: float) -> list[Install]:
        """The packages that were unpacked at or after a time, oldest first."""
        with self._lock:
            stamp = settled_stamp(self._journal)  # every step of dpkg adds a file there
            has_changed = stamp is None or stamp != self._stamp
            if has_changed:
                self._unpackings, self._stamp = sorted(self._read_unpackings()), stamp
            wanted = self._unpackings[bisect_left(self._unpackings, (time,)) :]
            if has_changed or len(wanted) != len(self._recent):
                self._recent = {each: self._install(each) for each in wanted}
            return list(self._recent.values())

    def _read_unpackings(self) -> Iterator[_Unpacking]:
        for instance, record in self._records.current().items():
            if record.state not in _WITHOUT_WHOLE_FILES:
                with suppress(OSError, ValueError):
                    has_conffiles = bool(record.conffiles) and record.state != "unpacked"
                    yield _Unpacking(self._time(instance), instance, record.version, has_conffiles)

    def _time(self, instance: str) -> float:
        """When a package was unpacked, which writes its list and moves its checksums into place.

        The list is also written when another package takes over a file, and the checksums' inode
        also changes when the system is copied. So the earlier of the two times is right.
        """
        listed = os.stat(f"{self._folder}/info/{instance}.list").st_mtime
        with suppress(FileNotFoundError):
            return min(listed, os.stat(f"{self._folder}/info/{instance}.md5sums").st_ctime)
        return listed

    def _install(self, unpacking: _Unpacking) -> Install:
        if known := self._recent.get(unpacking):
            return known
        package = unpacking.instance.partition(":")[0]
        code = PathSet(self._code(unpacking.instance, package))
        return Install(package, unpacking.version, unpacking.time, code)

    def _code(self, instance: str, package: str) -> Iterator[str]:
        diverted = diversions(self._folder)
        moved = {each.original: each.moved_to for each in diverted if each.diverter != package}
        real_folder = lru_cache(maxsize=16)(os.path.realpath)
        with suppress(OSError), open(f"{self._folder}/info/{instance}.list", "rb") as lines:
            for line in lines:
                listed = line.removesuffix(b"\n")
                if _is_code(path := moved.get(listed, listed)):
                    folder, name = os.path.split(os.fsdecode(path))
                    yield os.path.join(real_folder(folder), name)
