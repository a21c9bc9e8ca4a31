"""Which packages were unpacked recently, and which code they brought."""

import os
import threading
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ebph.host.packages.dpkg.query import Stamp, batches, query_lines, settled_stamp
from ebph.host.packages.dpkg.records import Records
from ebph.host.packages.files import Install, PathSet, is_code

_STATES_WITHOUT_FILES = ("config-files", "half-installed")


class _Unpacking(NamedTuple):
    time: float
    name: str
    version: str
    has_conffiles: bool
    """Configuration files, which can be scripts, appear only when the package is configured."""


def _code_of(folder: Path, names: list[str]) -> Iterator[PathSet]:
    """The executables and shared objects of each package, in order."""
    for batch in batches(names):
        lines = query_lines(folder, "--listfiles", "--", *batch)
        for _ in batch:
            yield PathSet(_real_code(_next_files(lines)))


def _next_files(lines: Iterator[str]) -> Iterator[str]:
    """The files of one package, up to a blank line. A diversion follows the path that it moves."""
    path = ""
    for line in takewhile(lambda line: line != "\n", lines):
        if line.startswith("/"):
            yield path
            path = line[:-1]
        elif line.startswith(("locally diverted to: ", "diverted by ")):
            path = line[:-1].partition(": ")[2]
    yield path


def _real_code(paths: Iterator[str]) -> Iterator[str]:
    real_folder = lru_cache(maxsize=16)(os.path.realpath)
    for folder, name in map(os.path.split, filter(is_code, paths)):
        yield os.path.join(real_folder(folder), name)


class Installs:
    """The packages of one database, by the time of unpacking. Only recent ones are examined."""

    def __init__(self, folder: Path, records: Records) -> None:
        self._folder = folder
        self._records = records
        self._lock = threading.Lock()
        self._stamp: Stamp | None = None
        self._unpackings: list[_Unpacking] = []
        self._recent: dict[_Unpacking, Install] = {}

    def since(self, time: float) -> list[Install]:
        """The packages that were unpacked at or after a time, oldest first."""
        with self._lock:
            stamp = settled_stamp(self._folder / "updates")  # each change by dpkg adds a file there
            if stamp is None or stamp != self._stamp:
                self._unpackings, self._stamp = sorted(self._read_unpackings()), stamp
            wanted = self._unpackings[bisect_left(self._unpackings, (time,)) :]
            if wanted != list(self._recent):
                self._examine([each for each in wanted if each not in self._recent])
                self._recent = {each: self._recent[each] for each in wanted}
            return list(self._recent.values())

    def _read_unpackings(self) -> Iterator[_Unpacking]:
        for name, record in self._records.current().items():
            if record.state not in _STATES_WITHOUT_FILES:
                with suppress(OSError):
                    has_conffiles = bool(record.conffiles) and record.state != "unpacked"
                    yield _Unpacking(self._time(record.stem), name, record.version, has_conffiles)

    def _time(self, stem: str) -> float:
        """When a package was unpacked, which writes its list and moves its checksums into place.

        The list is also written when another package takes over a file, and the checksums' inode
        also changes when the system is copied. So the earlier of the two times is right.
        dpkg-query's `db-fsys:Last-Modified` has only the first, and only in whole seconds.
        """
        listed = os.stat(f"{self._folder}/info/{stem}.list").st_mtime
        with suppress(FileNotFoundError):
            return min(listed, os.stat(f"{self._folder}/info/{stem}.md5sums").st_ctime)
        return listed

    def _examine(self, unpackings: list[_Unpacking]) -> None:
        codes = _code_of(self._folder, [each.name for each in unpackings])
        for each, code in zip(unpackings, codes, strict=True):
            self._recent[each] = Install(each.name.partition(":")[0], each.version, each.time, code)
