"""The version and state of each package, from dpkg's status file and its journal.

dpkg rewrites `status` only when it ends, and after every 250 changes. Until then each change is a
numbered file in `updates/`, which holds the package's whole record.
"""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ebph.host.packages.folder import Stamp, read, stamp_of

_FIELDS = (b"package", b"version", b"status", b"architecture", b"multi-arch", b"conffiles")
_TRIES = 5


class Record(NamedTuple):
    """What dpkg knows of one package."""

    instance: str
    """Its name in `info/`, which has the architecture if several can be installed at once."""
    version: str
    state: str
    """Such as `half-installed`, `unpacked` or `installed`. A control file has none."""
    conffiles: bytes
    """A line for each configuration file: its path, its MD5 as shipped, and perhaps flags."""

    @property
    def package(self) -> str:
        """Its name, without an architecture."""
        return self.instance.partition(":")[0]


def parse_records(lines: Iterable[bytes]) -> Iterator[Record]:
    """The records in a status, journal or control file. What makes no sense is passed over."""
    fields: dict[bytes, bytes] = {}
    name = b""
    for line in chain(lines, [b""]):
        if line.startswith((b" ", b"\t")):
            if name == b"conffiles":
                fields[name] += line
        elif line.strip():
            name, _, value = line.partition(b":")
            name = name.lower()
            if name in _FIELDS:
                fields[name] = value.strip()
        else:
            if fields.get(b"package") and fields.get(b"version"):
                yield _record(fields)
            fields, name = {}, b""


def _record(fields: dict[bytes, bytes]) -> Record:
    instance = fields[b"package"].lower()
    if fields.get(b"multi-arch") == b"same":
        instance += b":" + fields.get(b"architecture", b"")
    state = fields.get(b"status", b"").rpartition(b" ")[2]
    return Record(
        instance.decode(errors="replace"),
        fields[b"version"].decode(errors="replace"),
        sys.intern(state.decode(errors="replace")),
        fields.get(b"conffiles", b""),
    )


def _read_records(path: Path) -> dict[str, Record]:
    with path.open("rb") as lines:
        records = parse_records(lines)
        return {each.instance: each for each in records if each.state != "not-installed"}


def incoming(folder: Path) -> Record | None:
    """The control file of the package that dpkg is unpacking, if it is."""
    return next(parse_records(read(folder / "tmp.ci/control").splitlines(keepends=True)), None)


class Records:
    """The packages of one database. The status file is read again only when it is replaced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._written: dict[str, Record] = {}
        self._stamp: Stamp | None = None

    def current(self) -> dict[str, Record]:
        """Every package's latest record, by its name in `info/`."""
        with self._lock:
            for _ in range(_TRIES):
                # A file that has gone, or a new status, means that dpkg folded its journal in.
                with suppress(OSError):
                    records = self._status() | self._journal()
                    if stamp_of(self._folder / "status") == self._stamp:
                        return records
            return self._written

    def _status(self) -> dict[str, Record]:
        path = self._folder / "status"
        if (stamp := stamp_of(path)) != self._stamp:
            try:
                self._written = _read_records(path)
            except FileNotFoundError:
                self._written = {}
            self._stamp = stamp
        return self._written

    def _journal(self) -> dict[str, Record]:
        records: dict[str, Record] = {}
        for name in sorted(filter(str.isdigit, os.listdir(self._folder / "updates"))):
            records |= _read_records(self._folder / "updates" / name)
        return records
