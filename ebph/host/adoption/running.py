"""Which of a running process's accesses its baseline would have seen, had ebpH been watching."""

import os
import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from ebph.host import commands, procfs
from ebph.host.adoption.holdings import Listeners, present_accesses
from ebph.host.cgroups import cgroup_of
from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns.sockets import split_endpoint
from ebph.model.workloads import naming
from ebph.model.workloads.containers import ENGINE_HELPERS, runtime_of

_MAX_ANCESTORS = 32
_INSTALLERS = frozenset(it[:15] for it in (*naming.APT, *naming.DPKG))
"""As a process's `comm` has them."""


class Running(NamedTuple):
    """A process, and the accesses that no earlier process of its workload has shown."""

    pid: int
    parent: int
    parent_comm: str
    uid: int
    comm: str
    arguments: list[str]
    cgroup: str
    accesses: list[Access]
    own_doing: list[Access]
    """Its program or script, its libraries and its ports, as calls would have shown them."""
    interpreter: Access | None
    """If it runs a script, the run of its interpreter. A baseline may have either."""


def _comm(pid: int) -> str:
    return os.fsdecode(procfs.read(f"/proc/{pid}/comm")).removesuffix("\n")


def _parent(pid: int) -> int:
    task = procfs.task(pid, pid)
    return task.ppid if task else 0


def _lineage(pid: int) -> Iterator[int]:
    for _ in range(_MAX_ANCESTORS):
        if pid <= 1:
            return
        yield pid
        pid = _parent(pid)


def _is_left_out(pid: int, run: Access) -> bool:
    """Whether a process is systemd's, or part of root's package manager or container engine."""
    name = posixpath.basename(run.object)
    if run.object.startswith("/usr/") and name in naming.SERVICE_MANAGERS:
        return True
    is_helper = any(fnmatchcase(name, it) for it in ENGINE_HELPERS)
    engine = commands.executable(_parent(pid))[1].path if is_helper else run.object
    if not run.user and runtime_of(engine, _comm(pid)) != "none":
        return True
    return any(_comm(it) in _INSTALLERS and not procfs.real_uid(it) for it in _lineage(pid))


def _what_it_runs(pid: int, parent: int, run: Access) -> Access | None:
    """The program or script that a process was started with, if /proc still shows it."""
    if run.memfd or not run.object.startswith("/usr/"):
        is_plain = not naming.operand_of(run.object, commands.arguments(pid))
        if is_plain or run.deleted:
            return run
    command, name = commands.first_command(pid, parent, run.object), posixpath.basename(run.object)
    if command.is_script:
        return Access("run", command.program, user=run.user)
    if naming.is_launcher(run.object, command.arguments) and command.arguments[1:]:
        return None
    has_title = not name.startswith(posixpath.basename(command.arguments[0])[:2])
    is_interpreter = any(fnmatchcase(name, it) for it in naming.INTERPRETERS)
    return None if is_interpreter and has_title else run


def _is_by_a_call(access: Access) -> bool:
    """Whether a library or a port shows as a call. The kernel itself maps the dynamic loader."""
    if access.kind == "load":
        return not (access.object.startswith(("/usr/", "/lib")) and "/ld-" in access.object)
    return access.kind == "listen" and split_endpoint(access.object) is not None


def examine(pids: list[int]) -> list[Running]:
    """The processes of one workload. The sockets that its manager opened for it are left out."""
    parents = {pid: _parent(pid) for pid in pids}
    listeners = Listeners(left_out=set(parents.values()) - parents.keys())
    known, found = set[Access](), []
    for pid, parent in sorted(parents.items()):
        if not (present := present_accesses(pid, listeners)):
            continue
        run, new = present[0], [it for it in present if it not in known]
        known.update(new)
        started = _what_it_runs(pid, parent, run)
        own = [*filter(None, [started]), *filter(_is_by_a_call, new)]
        words = list(filter(None, commands.arguments(pid)))
        about = _comm(parent), procfs.real_uid(pid), _comm(pid), words, cgroup_of(pid)
        own_doing = [] if _is_left_out(pid, run) else own
        found.append(Running(pid, parent, *about, new, own_doing, None if started == run else run))
    return found
