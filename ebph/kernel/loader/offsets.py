"""Where the running kernel keeps the fields that bpf/ reads, from its BTF."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from ebph.errors import UnfitError
from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.loader.btf import FUNCTION, STRUCT, TYPEDEF, Btf
from ebph.kernel.loader.fields import accesses, names, registers, rings, sockets

_KERNELS = "The README lists the kernels that ebpH runs on."
LSM_HOOK = "lsm:bprm_check_security"
_TRACEPOINTS = """sys_enter sys_exit signal_deliver signal_generate sched_switch
    sched_process_fork sched_process_exec sched_process_exit"""

# Each is a struct and a path of fields; a field that was renamed lists each of its names.
_FIELDS = {
    "TASK_PID": "task_struct.pid",
    "TASK_TGID": "task_struct.tgid",
    "TASK_FLAGS": "task_struct.flags",
    "TASK_PARENT": "task_struct.real_parent",
    "TASK_LEADER": "task_struct.group_leader",
    "TASK_COMM": "task_struct.comm",
    "TASK_MM": "task_struct.mm",
    "TASK_FILES": "task_struct.files",
    "TASK_SIGNAL": "task_struct.signal",
    "TASK_WORKS": "task_struct.task_works",
    "TASK_CGROUPS": "task_struct.cgroups",
    "TASK_ALTSTACK": "task_struct.sas_ss_sp",
    "TASK_ALTSTACK_SIZE": "task_struct.sas_ss_size",
    "TASK_STARTED": "task_struct.start_boottime",
    "TASK_PENDING": "task_struct.pending.signal",
    "TASK_BLOCKED": "task_struct.blocked",
    "TASK_JOBCTL": "task_struct.jobctl",
    "TASK_PTRACE": "task_struct.ptrace",
    "TASK_TRACER": "task_struct.parent",
    "TASK_THREAD_NODE": "task_struct.thread_node",
    "TASK_PID_LINKS": "task_struct.pid_links",
    "PID_TASKS": "pid.tasks",
    "TASK_SIGHAND": "task_struct.sighand",
    "TASK_EXEC_ID": "task_struct.self_exec_id",
    "TASK_UPROBES": "task_struct.utask",
    "TASK_MIGRATION_DISABLED": "task_struct.migration_disabled",
    "SIGHAND_ACTIONS": "sighand_struct.action",
    "SIGINFO_CODE": "kernel_siginfo.si_code",
    "SIGNAL_PENDING": "signal_struct.shared_pending.signal",
    "SIGNAL_EXIT_CODE": "signal_struct.group_exit_code",
    "SIGNAL_FLAGS": "signal_struct.flags",
    "SIGNAL_PIDS": "signal_struct.pids",
    "SIGNAL_THREADS": "signal_struct.thread_head",
    "SIGNAL_STOPPING": "signal_struct.group_stop_count",
    "SIGNAL_LIVE": "signal_struct.live",
    "SIGACTION_HANDLER": "k_sigaction.sa.sa_handler",
    "MM_EXE_FILE": "mm_struct.exe_file",
    "MM_CODE_START": "mm_struct.start_code",
    "MM_CODE_END": "mm_struct.end_code",
    "MM_STACK_START": "mm_struct.start_stack",
    "MM_AUXV": "mm_struct.saved_auxv",
    "MM_ARG_START": "mm_struct.arg_start",
    "MM_ENV_END": "mm_struct.env_end",
    "MM_ARG_END": "mm_struct.arg_end",
    "BPRM_FILE": "linux_binprm.file",
    "BPRM_FILENAME": "linux_binprm.filename",
    "BPRM_INTERP": "linux_binprm.interp",
    "FILES_TABLE": "files_struct.fdt",
    "FDTABLE_SIZE": "fdtable.max_fds",
    "FDTABLE_FILES": "fdtable.fd",
    "FILE_DENTRY": "file.f_path.dentry",
    "FILE_MOUNT": "file.f_path.mnt",
    "FILE_INODE": "file.f_inode",
    "FILE_FLAGS": "file.f_flags",
    "FILE_WORK": "file.f_task_work file.f_rcuhead file.f_u.fu_rcuhead",
    "DENTRY_INODE": "dentry.d_inode",
    "DENTRY_PARENT": "dentry.d_parent",
    "DENTRY_NAME": "dentry.d_name.name",
    "DENTRY_SB": "dentry.d_sb",
    "INODE_NUMBER": "inode.i_ino",
    "INODE_SIZE": "inode.i_size",
    "INODE_LINKS": "inode.i_nlink",
    "INODE_GENERATION": "inode.i_generation",
    "INODE_SB": "inode.i_sb",
    "INODE_MTIME": "inode.i_mtime_sec inode.__i_mtime inode.i_mtime",
    "INODE_MTIME_NS": "inode.i_mtime_nsec inode.__i_mtime.tv_nsec inode.i_mtime.tv_nsec",
    "INODE_CTIME": "inode.i_ctime_sec inode.__i_ctime inode.i_ctime",
    "INODE_CTIME_NS": "inode.i_ctime_nsec inode.__i_ctime.tv_nsec inode.i_ctime.tv_nsec",
    "SB_DEVICE": "super_block.s_dev",
    "SB_MAGIC": "super_block.s_magic",
    "MOUNT_VFSMOUNT": "mount.mnt",
    "MOUNT_ROOT": "mount.mnt.mnt_root",
    "MOUNT_PARENT": "mount.mnt_parent",
    "MOUNT_POINT": "mount.mnt_mountpoint",
    "CSS_SET_CGROUP": "css_set.dfl_cgrp",
    "CGROUP_SELF": "cgroup.self",
    "CGROUP_PARENT": "cgroup.self.parent",
    "CGROUP_NODE": "cgroup.kn",
    "KERNFS_NAME": "kernfs_node.name",
    "TASK_FS": "task_struct.fs",
    "TASK_CRED": "task_struct.cred",
    "TASK_THREAD_PID": "task_struct.thread_pid",
    "TASK_NAMESPACES": "task_struct.nsproxy",
    "NS_MOUNTS": "nsproxy.mnt_ns",
    "MOUNTS_ROOT": "mnt_namespace.root",
    "MM_ENV_START": "mm_struct.env_start",
    "FS_ROOT": "fs_struct.root",
    "FS_PWD": "fs_struct.pwd",
    "FILE_PATH": "file.f_path",
    "PATH_DENTRY": "path.dentry",
    "PATH_MOUNT": "path.mnt",
    "CRED_USER_NS": "cred.user_ns",
    "USER_NS_LEVEL": "user_namespace.level",
    "PID_LEVEL": "pid.level",
}


class _Facts(NamedTuple):
    offsets: dict[str, int]
    hooks: dict[str, int]
    cast: tuple[int, int] | None


@functools.cache
def _read_btf() -> _Facts:
    """Parse the BTF once, and return everything that ebpH needs from it."""
    btf = Btf()
    try:
        offsets = {"SIZE_INODE": btf.size("inode"), "SIZE_SIGACTION": btf.size("k_sigaction")}
        needed = _FIELDS | accesses.FIELDS | names.FIELDS | sockets.FIELDS
        needed |= registers.FIELDS[ARCHITECTURE.name]
        optional = names.OPTIONAL_FIELDS | sockets.OPTIONAL_FIELDS | rings.OPTIONAL_FIELDS
        for name, paths in (needed | optional | rings.FIELDS).items():
            offset = next((at for at in map(btf.offset, paths.split()) if at is not None), None)
            if offset is not None:
                offsets[f"AT_{name}"] = offset
            elif name in needed:
                message = f"this kernel has no field {paths.split()[0]}"
                raise UnfitError(message, _KERNELS)
        lacking = {f"AT_{name}": 0 for name in rings.FIELDS if f"AT_{name}" not in offsets}
        offsets |= lacking | {"HAS_RING_FIELDS": int(not lacking)}
        enumerators = accesses.ENUMERATORS | names.ENUMERATORS | sockets.ENUMERATORS
        for path, default in enumerators.items():
            value = btf.enumerator(path)
            offsets[path.partition(".")[2]] = default if value is None else value
        tracepoints = *_TRACEPOINTS.split(), *sockets.TRACEPOINTS, *rings.TRACEPOINTS
        hooks = {name: btf.find(f"btf_trace_{name}", TYPEDEF) for name in tracepoints}
        hooks[LSM_HOOK] = btf.find("bpf_lsm_bprm_check_security", FUNCTION)
        # Any struct that begins with a 64-bit number would work.
        cast = btf.find("bpf_rdonly_cast", FUNCTION), btf.find("timespec64", STRUCT)
        return _Facts(offsets, hooks, cast if min(cast) > 0 else None)
    finally:
        btf.close()


def kernel_offsets() -> dict[str, int]:
    """The AT_* and SIZE_* constants that bpf/ uses. See bpf/kernel/fields.h."""
    return _read_btf().offsets


def cast_ids() -> tuple[int, int] | None:
    """The IDs of bpf_rdonly_cast() and of a type to read words through, if this kernel has them."""
    return _read_btf().cast


def has_hook(hook: str) -> bool:
    """Whether this kernel has a hook that not all kernels have."""
    return _read_btf().hooks[hook] > 0


def find_functions(names: Iterable[str]) -> list[list[str]]:
    """The fexit hooks for the named functions that this kernel has, grouped by prototype."""
    btf, by_prototype = Btf(), dict[int, list[str]]()
    try:
        for name in names:
            if (function := btf.find(name, FUNCTION)) > 0:
                _read_btf().hooks[f"fexit:{name}"] = function
                by_prototype.setdefault(btf.prototype(function), []).append(f"fexit:{name}")
    finally:
        btf.close()
    return list(by_prototype.values())


def attach_point(hook: str) -> int:
    """The ID by which a program names its hook, so that the verifier knows the arguments' types."""
    if (found := _read_btf().hooks[hook]) <= 0:
        raise UnfitError(f"this kernel has no hook {hook}", _KERNELS)
    return found
