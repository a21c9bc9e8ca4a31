"""Reading a container's details from its runtime's files. Asking the runtime could hang."""

import re
from collections.abc import Iterable

from ebph.host.mounts import Mounts
from ebph.host.runtimes import bundles, docker, podman
from ebph.host.runtimes.store import Store
from ebph.host.users import home_of
from ebph.model.workloads.containers import Description

_USUAL_FOLDERS = (
    "/var/lib/docker",
    "/var/lib/containers/storage",
    "/run/containers/storage",
    "/run/containerd",
)
_USERS_FOLDERS = ".local/share/containers/storage", ".local/share/docker"
_IN_A_STORE = re.compile(
    r"(.+?)/(?:overlay|overlay2/\w+/merged|rootfs/overlayfs/\w+|overlay-containers/.+"
    r"|io\.containerd\.runtime\.v2\.task/.+)"
)
"""A mount point that a runtime makes. The group is the runtime's own folder."""


def _roots_stores(more: Iterable[str]) -> Iterable[Store]:
    """Root's stores, the usual ones first. Others are found from the mount points inside them."""
    yield from (Store(folder) for folder in (*more, *_USUAL_FOLDERS))
    points = (mount.point for mount in Mounts().all() if not mount.type.startswith("fuse"))
    found = {match[1] for match in map(_IN_A_STORE.fullmatch, points) if match}
    yield from (Store(folder) for folder in sorted(found.difference(_USUAL_FOLDERS)))


def _users_stores(user: int) -> Iterable[Store]:
    home = home_of(user)
    return [Store(f"{home}/{folder}", user) for folder in _USERS_FOLDERS] if home else []


def describe(container: str, user: int, more_folders: Iterable[str]) -> Description | None:
    """The details of a container by its ID. `user` is 0, or the owner of a rootless container."""
    for store in _users_stores(user) if user else _roots_stores(more_folders):
        for read in (docker.describe, bundles.describe, podman.describe):
            if description := read(store, container):
                return description
    return None
