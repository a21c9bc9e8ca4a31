"""Finding from a cgroup's path which container, service or login its processes are part of."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ebph.model.workloads.naming import bounded

LONG_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")
"""The ID that Docker, Podman, containerd and CRI-O give to a container."""

_BY_ID = re.compile(
    # `ID` with cgroupfs; `PREFIX-ID[.scope]`; and `SLICE:PREFIX:ID`, which results when a name
    # meant for systemd is given to a runtime that uses cgroupfs. Fargate has IDs of its own.
    r"(?:[^:]+\.slice:[^:]*:|[a-z0-9-]+[-:])?([0-9a-f]{64})(?:\.scope)?|([0-9a-f]{32}-\d{1,10})"
)
_BY_NAME = re.compile(
    r"lxc\.payload\.(.+)|(.+)\.libvirt-lxc|machine-lxc\\x2d(?:\d+\\x2d)?(.+)\.scope", re.DOTALL
)
_PARENTS = ("lxc", "lxc.payload", "garden")
"""Cgroups at the top whose children are containers, by name."""
_MACHINE = re.compile(r"systemd-nspawn@(.+)\.service|machine-(.+)\.scope", re.DOTALL)
"""A unit of systemd-nspawn, which has its container in `payload`."""
_SESSION = re.compile(r"session-.+\.scope")
_MANAGER = re.compile(r"user@(\d{1,10})\.service")
_USER = re.compile(r"/user[-@](\d{1,10})\.(?:slice|service)")
_HEALTH_CHECK = re.compile(r"[0-9a-f]{64}(?:-startup)?(?:-[0-9a-f]+)?\.service")
_TRANSIENT = re.compile(r"run-(?:r[0-9a-f]+|u\d+|p\d+-i\d+)\.service")
_NOT_A_SERVICE = (".scope", ".socket", ".mount", ".swap")


class Placement(NamedTuple):
    """The container, unit or login that a cgroup stands for. A container's name is its ID."""

    kind: Literal["container", "unit", "login"]
    name: str
    user: int | None = None
    """The user whose service manager it is under, if any."""


def _container_at(parts: list[str], depth: int) -> str | None:
    """The ID of the container whose cgroup is the part of a path at `depth`, if it is one."""
    part, parent = parts[depth], parts[depth - 1] if depth else ""
    if "conmon" in part.partition(".")[0].split("-") and not part.startswith("lxc."):
        return None  # a container's monitor runs outside it, in a cgroup with the same ID
    match = _BY_ID.fullmatch(part) or _BY_NAME.fullmatch(part)
    if part == "payload":
        match = _MACHINE.fullmatch(parent)
    if match:
        return bounded(next(filter(None, match.groups())).replace("\\x2d", "-"))
    return bounded(part) if part and parent in _PARENTS and not any(parts[: depth - 1]) else None


def containers_in(cgroup: str) -> Iterator[str]:
    """The IDs of the containers that a cgroup is part of, the outermost first."""
    parts = cgroup.split("/")
    return filter(None, (_container_at(parts, depth) for depth in range(len(parts))))


def user_of(cgroup: str) -> int | None:
    """The user whose session or service manager a cgroup is part of."""
    match = _USER.search(cgroup)
    return int(match[1]) if match else None


def is_transient(unit: str) -> bool:
    """Whether a unit has a name that `systemd-run` made up, which says nothing of its work."""
    return bool(_TRANSIENT.fullmatch(unit))


def _unit_name(service: str) -> str:
    """A template's instances share a name. So do the units that Podman makes for health checks."""
    if _HEALTH_CHECK.fullmatch(service):
        return "podman-healthcheck@.service"
    template, at, _ = service.partition("@")
    return bounded(f"{template}@.service" if at else service)


def _place_of_user(user: int, parts: list[str], depth: int) -> Placement:
    """A place under a user's service manager. The manager, and any scope, count as a login."""
    below = range(depth + 1, len(parts))
    if container := next(filter(None, (_container_at(parts, it) for it in below)), None):
        return Placement("container", container, user)
    if service := next((parts[it] for it in below if parts[it].endswith(".service")), None):
        return Placement("unit", _unit_name(service), user)
    return Placement("login", parts[depth], user)


def place_of(
    cgroup: str, only_root_writes: Callable[[str], bool] | None = None
) -> Placement | None:
    """The service, login or container that a cgroup is part of, if any.

    The outermost one decides, because a user with a delegated cgroup can choose any names below
    it. But some runtimes keep containers below their own unit. Those containers count if
    `only_root_writes` is true of the unit's cgroup.
    """
    parts = cgroup.split("/")
    unit, in_unit = None, False
    for depth, part in enumerate(parts):
        if container := _container_at(parts, depth):
            return Placement("container", container)
        if not in_unit and _SESSION.fullmatch(part):
            return Placement("login", bounded(part))
        if not in_unit and (manager := _MANAGER.fullmatch(part)):
            return _place_of_user(int(manager[1]), parts, depth)
        if part.endswith((".service", *_NOT_A_SERVICE)):
            if not in_unit and part.endswith(".service"):
                unit = Placement("unit", _unit_name(part))
            in_unit = True
            has_container = any(containers_in(cgroup))
            if not (
                has_container
                and only_root_writes
                and only_root_writes("/".join(parts[: depth + 1]))
            ):
                break
    return unit
