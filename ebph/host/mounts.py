"""The daemon's view of the host's mounted file systems."""

import os
import re
import select
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ebph.host import procfs
from ebph.host.root import HOST


class Mount(NamedTuple):
    """The folder `root` of a file system, mounted at `point`."""

    device: int
    root: str
    point: str
    type: str


def _unescape(field: bytes) -> str:
    return os.fsdecode(
        re.sub(rb"\\([0-3][0-7]{2})", lambda octal: bytes([int(octal[1], 8)]), field)
    )


def parse_mountinfo(text: bytes) -> list[Mount]:
    """The lines of /proc/PID/mountinfo."""
    mounts = []
    for line in filter(None, text.split(b"\n")):
        fields = line.split(b" ")
        device = os.makedev(*map(int, fields[2].split(b":")))
        kind = fields[fields.index(b"-", 6) + 1]
        mounts.append(Mount(device, *map(_unescape, (fields[3], fields[4], kind))))
    return mounts


class Mounts:
    """The mount table, read again only when the kernel says that it changed."""

    def __init__(self) -> None:
        self._source = open("/proc/self/mountinfo", "rb", buffering=0)  # noqa: SIM115
        self._changes = select.poll()
        self._changes.register(self._source, select.POLLPRI)
        self._mounts: list[Mount] = []

    def all(self) -> list[Mount]:
        """Every mount."""
        if self._changes.poll(0) or not self._mounts:
            self._source.seek(0)
            self._mounts = [
                mount._replace(point=mount.point.removeprefix(HOST) or "/")
                for mount in parse_mountinfo(self._source.readall())
                if f"{mount.point}/".startswith(f"{HOST}/")
            ]
        return self._mounts

    def locate(self, device: int, inner_path: str, seen_as: str) -> str | None:
        """A path on the host to a file, from its path within its file system. Prefers `seen_as`."""
        paths = _paths_to(self.all(), device, inner_path)
        return seen_as if seen_as in paths else next(iter(paths), None)


def paths_in_other_namespaces(device: int, inner_path: str) -> Iterator[str]:
    """Paths to a file through the root of one process in each mount namespace that has it."""
    seen = set()
    for pid in sorted(procfs.pids(), reverse=True):
        try:
            view = os.readlink(f"/proc/{pid}/ns/mnt"), os.readlink(f"/proc/{pid}/root")
            if view in seen:
                continue
            mounts = parse_mountinfo(Path(f"/proc/{pid}/mountinfo").read_bytes())
        except OSError:
            continue
        seen.add(view)
        yield from (f"/proc/{pid}/root{path}" for path in _paths_to(mounts, device, inner_path))


def _paths_to(mounts: list[Mount], device: int, inner_path: str) -> list[str]:
    return [
        mount.point.rstrip("/") + (inner_path + "/").removeprefix(root).removesuffix("/")
        for mount in mounts
        if mount.device == device
        for root in [mount.root.rstrip("/")]
        if (inner_path + "/").startswith(root + "/")
    ]
