"""What the daemon needs of the host, checked before anything is compiled."""

import os
import platform

from ebph.errors import UnfitError
from ebph.host.architecture import ARCHITECTURE, MACHINE
from ebph.host.root import from_here
from ebph.kernel.loader import toolchain
from ebph.minimum import REMEDY, shortfall

_INITIAL_PID_NAMESPACE = 0xEFFFFFFC
_CAP_SYS_ADMIN = 21
_PROBES = "/sys/bus/event_source/devices"


def check_architecture() -> None:
    """Refuse a machine whose call numbers and registers the kernel side does not know."""
    if ARCHITECTURE.name != MACHINE:
        message = f"ebpH runs only on x86-64 and arm64, and this machine is {MACHINE}"
        raise UnfitError(message, "There is no build for it.")


def _check_version(name: str, version: str) -> str:
    if problem := shortfall(name, version):
        raise UnfitError(problem, REMEDY)
    return version


def check_kernel() -> str:
    """The kernel's release. Before 6.1, maps that allocate on demand are unsafe in a probe."""
    return _check_version("Linux", platform.release())


def check_bcc() -> str:
    """The version of bcc, which must be installed and recent enough."""
    return _check_version("bcc", toolchain.bcc().__version__)


def check_libbpf() -> str:
    """The version of libbpf. Before 1.0, its functions have other arguments and results."""
    return _check_version("libbpf", toolchain.libbpf_version())


def check_privileges() -> None:
    """Raise UnfitError unless this is root with CAP_SYS_ADMIN on the host, as loading needs."""
    if os.geteuid() != 0:
        raise UnfitError("this must run as root", "Try sudo.")
    with open("/proc/self/status") as status:
        capabilities = next(int(line.split()[1], 16) for line in status if line[:7] == "CapEff:")
    with open("/proc/self/uid_map") as uid_map:
        own_users = uid_map.read().split() != ["0", "0", "4294967295"]
    if own_users or not capabilities >> _CAP_SYS_ADMIN & 1:
        hint = "Run it on the host, or in a privileged container with no user namespace."
        raise UnfitError("the daemon lacks CAP_SYS_ADMIN over the host", hint)


def check_pid_namespace() -> None:
    """Refuse a PID namespace, since the kernel side names processes by their IDs on the host."""
    if os.stat("/proc/self/ns/pid").st_ino != _INITIAL_PID_NAMESPACE:
        hint = "Run it on the host, or in a container with --pid=host."
        raise UnfitError("the daemon cannot run inside a PID namespace", hint)


def check_uprobes() -> None:
    """Refuse a kernel without uprobes, through which commands reach the kernel side."""
    if not os.path.isdir(f"{_PROBES}/uprobe"):
        hint = "ebpH needs a kernel built with CONFIG_UPROBE_EVENTS, and /sys mounted."
        raise UnfitError("this kernel offers no uprobes", hint)


def security_setting(name: str) -> str | None:
    """A file of securityfs, if that is mounted."""
    try:
        with open(from_here(f"/sys/kernel/security/{name}")) as setting:
            return setting.read().strip()
    except OSError:
        return None


def check_lockdown() -> None:
    """Refuse lockdown's stricter mode, which forbids BPF to read kernel memory."""
    if "[confidentiality]" in (security_setting("lockdown") or ""):
        hint = "Boot with lockdown=integrity instead."
        raise UnfitError("the kernel is in lockdown for confidentiality", hint)


def has_kprobes() -> bool:
    """Whether the kernel supports kretprobes."""
    return os.path.isdir(f"{_PROBES}/kprobe")


def check_host() -> None:
    """Raise UnfitError for the first requirement that the host does not meet."""
    check_architecture()
    check_kernel()
    check_privileges()
    check_pid_namespace()
    check_lockdown()
    check_uprobes()
    check_bcc()
    check_libbpf()
