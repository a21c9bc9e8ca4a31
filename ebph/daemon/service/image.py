"""Checks on the container, for a daemon that runs from ebpH's own container image."""

import os
from collections.abc import Callable

from ebph.errors import UnfitError
from ebph.host.root import HOST
from ebph.kernel.loader import host
from ebph.paths import Paths

_INITIAL_CGROUP_NAMESPACE = 0xEFFFFFFB


def _passes(check: Callable[[], None]) -> bool:
    try:
        check()
    except UnfitError:
        return False
    return True


def _is_mounted(folder: os.PathLike[str]) -> bool:
    """Whether a folder is mounted from outside the container, and so survives its removal."""
    return os.path.isdir(folder) and os.stat(folder).st_dev != os.stat("/").st_dev


def check_container(paths: Paths) -> None:
    """Raise UnfitError if the container lacks anything, naming the options to run it with."""
    if not HOST:
        return
    has_cgroups = os.stat("/proc/self/ns/cgroup").st_ino == _INITIAL_CGROUP_NAMESPACE
    needs = (
        (_passes(host.check_privileges), "root's privileges", "--privileged"),
        (_passes(host.check_pid_namespace), "the host's PID namespace", "--pid=host"),
        (has_cgroups, "the host's cgroup namespace", "--cgroupns=host"),
        (os.path.isdir(f"{HOST}/proc/1"), "the host's files", f"-v /:{HOST}:ro,rslave"),
        (_is_mounted(paths.profiles), "a place for profiles", f"-v /var/lib/ebpH:{paths.profiles}"),
        (_is_mounted(paths.logs), "a place for logs", f"-v /var/log/ebpH:{paths.logs}"),
    )
    if missing := [(what, option) for is_met, what, option in needs if not is_met]:
        lacks, options = zip(*missing, strict=True)
        message = f"this container lacks {', '.join(lacks)}"
        raise UnfitError(message, f"Run it with {' '.join(options)}")
