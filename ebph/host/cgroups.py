"""What a cgroup's path says about a process, and the cgroup given to --cgroup."""

import os
import re
from contextlib import suppress

from ebph.errors import UsageError
from ebph.host.mounts import Mounts
from ebph.model.workloads.naming import CONTAINER
from ebph.wire.replies import CgroupFields

_UNIT = re.compile(r".+\.(service|scope|socket|mount|swap)", re.DOTALL)


def describe_cgroup(path: str) -> CgroupFields:
    """The cgroup, the innermost systemd unit and the innermost container; None for none."""
    parts = path.split("/")[::-1]
    unit = next((part for part in parts if _UNIT.fullmatch(part)), None)
    match = next(filter(None, map(CONTAINER.fullmatch, parts)), None)
    return {"cgroup": path, "unit": unit, "container": match[1] or match[2] if match else None}


def only_root_writes(cgroup: str) -> bool:
    """Whether a cgroup, as /proc/PID/cgroup names it, is delegated to no user. For `place_of`."""
    for mount in Mounts().all():
        if mount.type == "cgroup2":
            with suppress(OSError):
                status = os.stat(f"{mount.point}/{cgroup}")
                return status.st_uid == 0 and not status.st_mode & 0o022
    return False


def find_cgroup(path: str) -> str:
    """The folder of a cgroup, named by that folder or as /proc/PID/cgroup names it."""
    points = [mount.point for mount in Mounts().all() if mount.type == "cgroup2"]
    for candidate in (path, *(f"{point}/{path}" for point in points)):
        if os.path.isfile(f"{candidate}/cgroup.threads"):
            return os.path.realpath(candidate)
    hint = f"Name a folder under {points[0]}." if points else "No cgroup2 file system is mounted."
    raise UsageError(f"{path} is not a cgroup v2", hint)
