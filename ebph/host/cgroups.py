"""The cgroup of a process, who may write to a cgroup, and the one given to --cgroup."""

import functools
import os
import re
from contextlib import suppress
from typing import Literal

from ebph.errors import UsageError
from ebph.host import procfs
from ebph.host.mounts import Mounts
from ebph.host.root import from_here

_UNIT = re.compile(r".+\.(service|scope|socket|mount|swap)", re.DOTALL)
_MAX_BYTES = 1 << 16


def parse_cgroups(text: str) -> str:
    """The cgroup v2 path in /proc/PID/cgroup. If that is the root, the pids controller's path.

    bpf/kernel/cgroups.h has the same rule.
    """
    rows = [line.split(":", 2) for line in text.split("\n") if line.count(":") >= 2]
    paths = {name: path for _, names, path in rows for name in names.split(",")}
    unified = paths.get("", "")
    return paths.get("pids", unified) if unified in ("", "/") else unified


def cgroup_of(pid: int | Literal["self"]) -> str:
    """A process's cgroup; empty if it is gone."""
    return parse_cgroups(os.fsdecode(procfs.read(f"/proc/{pid}/cgroup", _MAX_BYTES)))


def unit_of(cgroup: str) -> str | None:
    """The innermost systemd unit in a cgroup's path."""
    return next(filter(_UNIT.fullmatch, cgroup.split("/")[::-1]), None)


def hierarchies() -> list[str]:
    """The mount points under which the paths from `cgroup_of` can be found."""
    return list(map(from_here, _mount_points()))


@functools.cache
def _mount_points() -> list[str]:
    mounts = sorted(Mounts().all(), key=lambda mount: mount.type != "cgroup2")
    return [
        mount.point
        for mount in mounts
        if mount.type == "cgroup2" or (mount.type == "cgroup" and mount.point.endswith("/pids"))
    ]


def only_root_writes(cgroup: str) -> bool:
    """Whether only root can write to a cgroup, given by its path in /proc/PID/cgroup."""
    for folder in hierarchies():
        with suppress(OSError):
            status = os.stat(f"{folder}/{cgroup}")
            return status.st_uid == 0 and not status.st_mode & 0o022
    return False


def find_cgroup(path: str) -> str:
    """The folder of a cgroup, given either that folder or its path in /proc/PID/cgroup."""
    points = [mount.point for mount in Mounts().all() if mount.type == "cgroup2"]
    for candidate in (path, *(f"{point}/{path}" for point in points)):
        if os.path.isfile(f"{candidate}/cgroup.threads"):
            return os.path.realpath(candidate)
    hint = f"Name a folder under {points[0]}." if points else "No cgroup2 file system is mounted."
    raise UsageError(f"{path} is not a cgroup v2", hint)
