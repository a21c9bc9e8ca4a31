"""What /proc says about running processes. Any of them may end at any moment."""

import ctypes
import os
import stat
import struct
from typing import NamedTuple

_PF_EXITING = 0x4
_NOT_USER_CODE = 0x10 | 0x200000  # PF_IO_WORKER, PF_KTHREAD
_AT_EXECFN = 31
_OPENAT2, _RESOLVE_IN_ROOT = 437, 0x10
_ENV = (b"/usr/bin/env", b"/bin/env")
_LIBC = ctypes.CDLL(None, use_errno=True)


class Task(NamedTuple):
    """The part of /proc/PID/stat that adoption needs."""

    ppid: int
    flags: int

    @property
    def runs_a_program(self) -> bool:
        """Whether it can still make a system call."""
        return not self.flags & (_PF_EXITING | _NOT_USER_CODE)


def parse_stat(text: bytes) -> Task:
    """A line of /proc/PID/stat, whose second field is a name that may hold anything."""
    fields = text.rpartition(b")")[2].split()
    return Task(int(fields[1]), int(fields[6]))


def read(path: str, limit: int = 4096) -> bytes:
    """The start of a file, or nothing if it is gone."""
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.read(fd, limit)
        finally:
            os.close(fd)
    except OSError:
        return b""


def task(pid: int, tid: int) -> Task | None:
    """A thread, if it exists."""
    text = read(f"/proc/{pid}/task/{tid}/stat")
    return parse_stat(text) if text else None


def is_process(pid: int) -> bool:
    """Whether a number is that of a running process, and not only of a thread."""
    return b"\nTgid:\t%d\n" % pid in read(f"/proc/{pid}/status")


def _numbers(directory: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(directory) if name.isdecimal()]
    except OSError:
        return []


def pids() -> list[int]:
    """Every process."""
    return _numbers("/proc")


def tids(pid: int) -> list[int]:
    """Every thread of a process."""
    return _numbers(f"/proc/{pid}/task")


def descendants(ancestors: set[int]) -> set[int]:
    """The processes below any of `ancestors`."""
    children: dict[int, list[int]] = {}
    for pid in pids():
        if leader := task(pid, pid):
            children.setdefault(leader.ppid, []).append(pid)
    found, queue = set(), list(ancestors)
    while queue:
        generation = children.pop(queue.pop(), [])
        found.update(generation)
        queue += generation
    return found


def cgroup_threads(directory: str) -> set[int]:
    """The threads in a cgroup and below it."""
    found: set[int] = set()
    for folder, _, _ in os.walk(directory):
        try:
            with open(f"{folder}/cgroup.threads", "rb") as threads:
                found.update(map(int, threads))
        except OSError:
            continue
    return found


def login_uid(pid: int) -> int | None:
    """Who logged in to the session that a process belongs to, if anyone did."""
    uid = int(read(f"/proc/{pid}/loginuid") or 0xFFFFFFFF)
    return None if uid == 0xFFFFFFFF else uid


def _executed_name(tid: int) -> bytes:
    """The path that was given to execve, which the kernel leaves on the program's stack."""
    vector = read(f"/proc/{tid}/auxv")
    address = dict(struct.iter_unpack("QQ", vector[: len(vector) // 16 * 16])).get(_AT_EXECFN)
    if not address:
        return b""
    with open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 4096, address).partition(b"\0")[0]


def _open_as(tid: int, path: bytes) -> int:
    """A handle on a path as the thread would find it, with links kept inside its root."""
    if not path.startswith(b"/"):
        return os.open(b"/proc/%d/cwd/%s" % (tid, path), os.O_PATH)
    root = os.open(f"/proc/{tid}/root", os.O_PATH)
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
    fd: int = _LIBC.syscall(_OPENAT2, root, path, how, ctypes.c_size_t(len(how)))
    os.close(root)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "openat2")
    return fd


def _script_at(tid: int, path: bytes) -> tuple[int, list[bytes]] | None:
    """A handle on an executable script, with the words of its #! line."""
    try:
        fd = _open_as(tid, path)
    except OSError:
        return None
    mode = os.fstat(fd).st_mode
    start = read(f"/proc/self/fd/{fd}", 256) if stat.S_ISREG(mode) and mode & 0o111 else b""
    if start.startswith(b"#!"):
        return fd, start[2:].partition(b"\n")[0].split()
    os.close(fd)
    return None


def open_script(tid: int) -> int | None:
    """A handle on the script that a thread was started as by a #! line, if it was."""
    try:
        if script := _script_at(tid, _executed_name(tid)):
            return script[0]
    except (OSError, OverflowError):
        return None
    # After `#!/usr/bin/env NAME` only the arguments tell.
    name, *arguments = read(f"/proc/{tid}/cmdline").split(b"\0")
    operand = next((each for each in arguments if not each.startswith(b"-")), b"")
    if script := _script_at(tid, operand):
        fd, words = script
        if words and words[0] in _ENV and name in words[1:]:
            return fd
        os.close(fd)
    return None
