"""Which calls can be accesses, for `access_calls` in bpf/access/objects.h."""

from ebph.kernel.accesses import names, sockets
from ebph.kernel.layout import ENUMS
from ebph.model.calls import code_of

_OPENS = {
    "none": "creat",
    "second": "open",
    "third": "openat open_by_handle_at",
    "behind_third": "openat2",
}
_PRIVILEGES = {
    "ptrace": "ptrace process_vm_readv process_vm_writev pidfd_getfd",
    "mount": "mount umount umount2 pivot_root chroot"
    " fsopen fspick fsconfig fsmount open_tree open_tree_attr move_mount mount_setattr",
    "namespace": "unshare setns",
    "module": "init_module finit_module delete_module kexec_load kexec_file_load",
    "bpf": "bpf",
    "group": "setgid setregid setresgid setgid32 setregid32 setresgid32",
    "capabilities": "capset",
    "keyring": "keyctl add_key request_key",
    "perf": "perf_event_open",
    "swap": "swapon swapoff",
    "system": "reboot acct iopl ioperm fanotify_init sethostname setdomainname"
    " settimeofday stime clock_settime clock_settime64",
}
_PLAIN = {
    "accept": "accept accept4",
    "truncate": "ftruncate ftruncate64",
    "map": "mmap mmap2",
    "exec": "execve execveat",
    "set_user": "setuid setreuid setresuid setuid32 setreuid32 setresuid32",
}


def _detailed(calls_by_member: dict[str, str], enum: str) -> dict[str, int]:
    members = ENUMS[enum]
    return {
        call: members.index(member)
        for member, calls in calls_by_member.items()
        for call in calls.split()
    }


def entries() -> dict[int, int]:
    """Map each such call's code to its `enum call_class` and its detail, packed in one number."""
    details = {
        "open": _detailed(_OPENS, "open_flags"),
        "privilege": _detailed(_PRIVILEGES, "privilege"),
        "name": names.CALLS,
        "socket": sockets.CALLS,
        **{name: dict.fromkeys(calls.split(), 0) for name, calls in _PLAIN.items()},
    }
    return {
        code_of(call): detail << 8 | ENUMS["call_class"].index(name)
        for name, calls in details.items()
        for call, detail in calls.items()
    }
