"""What a cgroup's path says about a process, and the cgroup given to --cgroup."""

import os
import re

from ebph.errors import UsageError
from ebph.host.mounts import Mounts
from ebph.wire.replies import CgroupFields

_UNIT = re.compile(r".+\.(service|scope|socket|mount|swap)", re.DOTALL)
_CONTAINER = re.compile(r"(?:[a-z-]+[-:])?([0-9a-f]{64})(?:\.scope)?|lxc\.payload\.(.+)")


def describe_cgroup(path: str) -> CgroupFields:
    """The cgroup, the innermost systemd unit and the innermost container; None for none."""
    parts = path.split("/")[::-1]
    unit = next((part for part in parts if _UNIT.fullmatch(part)), None)
    match = next(filter(None, map(_CONTAINER.fullmatch, parts)), None)
    return {"cgroup": path, "unit": unit, "container": match[1] or match[2] if match else None}


def find_cgroup(path: str) -> str:
    """The folder of a cgroup, named by that folder or as /proc/PID/cgroup names it."""
    points = [mount.point for mount in Mounts().all() if mount.type == "cgroup2"]
    for candidate in (path, *(f"{point}/{path}" for point in points)):
        if os.path.isfile(f"{candidate}/cgroup.threads"):
            return os.path.realpath(candidate)
    hint = f"Name a folder under {points[0]}." if points else "No cgroup2 file system is mounted."
    raise UsageError(f"{path} is not a cgroup v2", hint)
