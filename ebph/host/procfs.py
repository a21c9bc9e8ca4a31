"""What /proc says about running processes. Any of them may end at any moment."""

import os
from contextlib import suppress
from typing import NamedTuple

from ebph.errors import UsageError

_PF_EXITING = 0x4
_NOT_USER_CODE = 0x10 | 0x200000  # PF_IO_WORKER, PF_KTHREAD


class Task(NamedTuple):
    """The part of /proc/PID/stat that adoption needs."""

    ppid: int
    flags: int

    @property
    def runs_a_program(self) -> bool:
        """Whether the thread can still make a system call."""
        return not self.flags & (_PF_EXITING | _NOT_USER_CODE)


def stat_fields(text: bytes, *numbers: int) -> list[int]:
    """Fields of /proc/PID/stat, by their numbers. The name in field 2 may be anything."""
    fields = text.rpartition(b")")[2].split()
    return [int(fields[number - 3]) for number in numbers]


def parse_stat(text: bytes) -> Task:
    """A line of /proc/PID/stat."""
    return Task(*stat_fields(text, 4, 9))


def start_ticks(pid: int) -> int | None:
    """When a process started, in clock ticks since boot, or None if it is gone.

    Any other failure, such as a lack of descriptors, is raised: it does not mean that it is gone.
    """
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat_fields(stat.read(), 22)[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def read(path: str, limit: int = 4096) -> bytes:
    """The start of a file, or nothing if it is gone. A lease on it does not block this."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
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


def is_own_child(pid: int) -> bool:
    """Whether a process is a child of the current one."""
    leader = task(pid, pid)
    return leader is not None and leader.ppid == os.getpid()


def is_process(pid: int) -> bool:
    """Whether a number is that of a running process, and not only of a thread."""
    return b"\nTgid:\t%d\n" % pid in read(f"/proc/{pid}/status")


def real_uid(pid: int) -> int:
    """A process's real UID; 0 if it is gone."""
    fields = read(f"/proc/{pid}/status").partition(b"\nUid:")[2].split()
    return int(fields[0]) if fields else 0


def is_first_in_namespace(pid: int) -> bool:
    """Whether a process is PID 1 in its own namespace."""
    numbers = read(f"/proc/{pid}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return numbers[-1:] == [b"1"]


def check_under(pid: int) -> None:
    """Refuse a PID given to --under unless it is that of a running process."""
    if not is_process(pid):
        raise UsageError(f"--under {pid} names no running process", "Give the PID of one.")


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
        with suppress(OSError), open(f"{folder}/cgroup.threads", "rb") as threads:
            found.update(map(int, threads))
    return found


def login_uid(pid: int) -> int | None:
    """Who logged in to the session that a process belongs to, if anyone did."""
    uid = int(read(f"/proc/{pid}/loginuid") or 0xFFFFFFFF)
    return None if uid == 0xFFFFFFFF else uid
