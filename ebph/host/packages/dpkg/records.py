"""The version and state of each package."""

import os
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ebph.host.packages.dpkg.query import ABSENT, Stamp, query, settled_stamp, stamp_of

# Only the last field can have several lines, and each of its lines begins with a space.
_FORMAT = "${binary:Package}\t${Multi-Arch}\t${Version}\t${db:Status-Status}\t${Conffiles}\n"
_RECORD = re.compile(r"^(\S+)\t(\S*)\t(\S+)\t(\S+)\t(.*(?:\n .*)*)", re.MULTILINE)
_CONTROL_FIELD = re.compile(r"^([\w-]+):[ \t]*(\S+)", re.MULTILINE)


class Record(NamedTuple):
    """What dpkg knows about one package."""

    name: str
    """Its name for dpkg-query, with the architecture if that is needed: `dash`, `libc6:amd64`."""
    stem: str
    """The name of its files in the database's `info/`, without their extension."""
    version: str
    state: str = ""
    """Such as `half-installed`, `unpacked` or `installed`."""
    conffiles: str = ""
    """A line for each configuration file: its path, its MD5 as shipped, and perhaps flags."""

    @property
    def package(self) -> str:
        """Its name, without an architecture."""
        return self.name.partition(":")[0]


def _stem(name: str, multi_arch: str | None) -> str:
    return name if multi_arch == "same" else name.partition(":")[0]


def parse_control(text: str) -> Record | None:
    """The package that a control file describes."""
    fields = {name.lower(): value for name, value in _CONTROL_FIELD.findall(text)}
    if not {"package", "version"} <= fields.keys():
        return None
    name = f"{fields['package'].lower()}:{fields.get('architecture')}"
    return Record(name, _stem(name, fields.get("multi-arch")), fields["version"])


def read(path: Path) -> str:
    """A file's content, or nothing if it cannot be read."""
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def read_control(folder: Path) -> Record | None:
    """The package that dpkg is unpacking, if any. No command shows its new version."""
    return parse_control(read(folder / "tmp.ci/control"))


class Records:
    """The packages of one database. dpkg-query is run again only after dpkg has changed it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._records: dict[str, Record] = {}
        self._stamps: tuple[Stamp, Stamp | None] | None = None

    def current(self) -> dict[str, Record]:
        """Every package, by its name for dpkg-query."""
        with self._lock:
            status = stamp_of(self.folder / "status")
            updates = settled_stamp(self.folder / "updates")  # each change adds a file there
            if updates is None or (status, updates) != self._stamps:
                self._records = {} if status == ABSENT else self._ask()
                self._stamps = status, updates
            return self._records

    def _ask(self) -> dict[str, Record]:
        text = query(self.folder, "--show", f"--showformat={_FORMAT}")
        return {
            name: Record(name, _stem(name, multi_arch), version, sys.intern(state), conffiles)
            for name, multi_arch, version, state, conffiles in _RECORD.findall(text)
        }
