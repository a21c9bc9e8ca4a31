"""Finding the workloads of processes whose start ebpH missed, by the kernel side's own rules."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Literal, NamedTuple

from ebph.host import commands, procfs
from ebph.host.cgroups import cgroup_of, only_root_writes
from ebph.host.users import user_name
from ebph.model.workloads.cgroups import Placement, containers_in, is_transient, place_of, user_of
from ebph.model.workloads.containers import Runtime, runtime_of
from ebph.model.workloads.logins import AUTHENTICATORS, Session, terminal_name
from ebph.model.workloads.naming import (
    SCHEDULERS,
    Manager,
    is_launcher,
    is_login_program,
    job_command,
    job_name,
    manager_of,
    of_user,
    operand_of,
    tree_name,
)

_PF_FORKNOEXEC = 0x40


class Membership(NamedTuple):
    """The workload of a process. A launcher has none yet, so its name is empty."""

    kind: Literal["container", "unit", "tree", "job", "login", "launcher"]
    name: str
    cgroup: str
    """The process's own cgroup."""
    container: str | None = None
    """The ID of the container that it is in."""
    uid: int = 0
    """The user of a login, a tree, a job, or a user's unit or container."""
    is_exec_session: bool = False
    """Whether it is in an exec session: it, or an ancestor, entered a running container."""
    session: Session | None = None


class ProcessRole(NamedTuple):
    """The facts about a process that decide how its later execs and accesses are handled."""

    opens_logins: bool
    is_user: bool
    """Whether its user is other than root."""
    runtime: Runtime
    manager: Manager
    authenticates: bool = False


class _Process(NamedTuple):
    pid: int
    parent: int
    leads_session: bool
    only_forked: bool
    started: int
    cgroup: str
    tid: int
    """A thread that still runs."""
    program: str
    """Empty for a zombie or a thread of the kernel."""


class _Inherited(NamedTuple):
    """What a process's children inherit from it."""

    membership: Membership | int
    place: Placement | None = None
    opens_logins: bool = False
    manager: Manager = "none"


_UNNAMED = _Inherited(Membership("launcher", "", ""))


def _read_process(pid: int) -> _Process | None:
    cgroup, (tid, executable) = cgroup_of(pid), commands.executable(pid)
    stat = procfs.read(f"/proc/{pid}/stat")  # read last, to show that the process was still there
    if not stat:
        return None
    parent, session, flags, started = procfs.stat_fields(stat, 4, 6, 9, 22)
    only_forked = bool(flags & _PF_FORKNOEXEC)
    return _Process(pid, parent, session == pid, only_forked, started, cgroup, tid, executable.path)


def _name(process: _Process) -> str | None:
    """The name that a process would give to a tree, unless it is a launcher."""
    if not process.program:
        return None
    command = commands.first_command(process.tid, process.parent, process.program)
    if not command.is_script and is_launcher(command.program, command.arguments):
        return None
    return tree_name(*command[:3], is_script=command.is_script)


def name_in(place: Placement, name: str) -> str:
    """A workload's name, with its user's if it is under a user's service manager."""
    return name if place.user is None else of_user(user_name(place.user), name)


def _job(process: _Process, command: str | None) -> Membership:
    uid = procfs.real_uid(process.pid)
    return Membership("job", job_name(user_name(uid), command), "", None, uid)


def _manager(process: _Process, top: int) -> Manager:
    """Whether a process starts jobs or trees. `manager_after` in bpf/ has the same rule."""
    program = process.program
    if operand_of(program, commands.arguments(process.tid)):
        program = _name(process) or program
    manager = manager_of(program)
    if manager == "none" or process.pid == 1 or any(containers_in(process.cgroup)):
        return "none"
    is_supervised = manager_of(commands.executable(process.parent)[1].path) == "supervisor"
    is_trusted = process.parent == top or is_supervised or procfs.real_uid(process.pid) == 0
    return manager if is_trusted else "none"


def _login(process: _Process, uid: int, container: str | None = None) -> Membership:
    terminal, address = commands.terminal(process.pid), commands.client_address(process.tid)
    session = Session(terminal_name(os.major(terminal), os.minor(terminal)), address)
    return Membership("login", "", "", container, uid, session=session)


def _is_in_background(process: _Process) -> bool:
    """Whether the first process in a session's scope is there for a service or a job."""
    if is_login_program(process.program):
        return False
    is_nobodys = procfs.login_uid(process.pid) is None and not commands.terminal(process.pid)
    return is_nobodys or os.path.basename(process.program) in SCHEDULERS


def _begins_login(process: _Process) -> bool:
    """Whether a login program's child is a user's shell or command, and not one of its helpers."""
    if is_login_program(process.program):
        return False
    return process.leads_session or commands.arguments(process.tid)[0].startswith("-")


class _Survey:
    """One pass over the running processes, which reads each of them once."""

    def __init__(self, wanted: set[int], top: int, known: Mapping[int, int]) -> None:
        self._wanted, self._top, self._known = wanted, top, known
        self._process = cache(_read_process)
        self._places: dict[str, Placement | None] = {cgroup_of(top): None}
        self._first_programs: dict[str, tuple[str, int]] = {}
        """By a container's ID: the name of its first program, and its oldest process."""
        self._inherited: dict[int, _Inherited | None] = {top: _UNNAMED}
        """None if a process is gone, or is not wanted and has no wanted ancestor or `top`."""

    def membership(self, pid: int) -> Membership | int | None:
        """Where a process belongs, unless it is gone."""
        line, ancestor = [], pid
        while ancestor not in self._inherited:
            self._inherited[ancestor] = None  # a reused PID could otherwise make a loop
            if process := self._process(ancestor):
                line.append(process)
                ancestor = process.parent
        inherited = self._inherited[ancestor]
        for process in reversed(line):
            if inherited or process.pid in self._wanted or process.pid in self._known:
                inherited = self._inherit(process, inherited or _UNNAMED)
                self._inherited[process.pid] = inherited
        if not inherited or not (process := self._process(pid)):
            return None
        found = inherited.membership
        return found if isinstance(found, int) else found._replace(cgroup=process.cgroup)

    def _place(self, cgroup: str) -> Placement | None:
        if cgroup not in self._places:
            self._places[cgroup] = place_of(cgroup, only_root_writes)
        return self._places[cgroup]

    def _inherit(self, process: _Process, parent: _Inherited) -> _Inherited:
        place = self._place(process.cgroup) or parent.place
        membership, names_tree = parent.membership, False
        manager = _manager(process, self._top)
        is_started = manager != parent.manager and not process.only_forked
        is_moved = bool(place and place != parent.place)
        is_session = is_moved and place and place.kind == "login" and place.user is None
        if is_session and _is_in_background(process):
            self._places[process.cgroup], place, is_moved = None, parent.place, False
        if process.pid in self._known:
            membership, names_tree = self._known[process.pid], parent == _UNNAMED and not place
        elif is_moved and place and place.user is not None:
            membership = self._by_cgroup(process, place)
        elif is_started and parent.manager == "scheduler":
            command = commands.first_command(process.tid, process.parent, process.program)
            membership = _job(process, job_command(*command[:2], is_script=command.is_script))
        elif is_started and parent.manager == "supervisor":
            if not (name := _name(process)):  # a launcher passes the supervisor's part on
                return parent._replace(membership=_UNNAMED.membership)
            uid = procfs.real_uid(process.pid)
            membership, names_tree = Membership("tree", name, "", None, uid), True
        elif is_moved and place:
            membership = self._by_cgroup(process, place)
        elif parent.opens_logins and _begins_login(process):
            container = place.name if place and place.kind == "container" else None
            membership = _login(process, procfs.real_uid(process.pid), container)
        elif parent == _UNNAMED and not self._is_fork_of_top(process) and (name := _name(process)):
            uid = procfs.real_uid(process.pid)
            membership, names_tree = Membership("tree", name, "", None, uid), True
        # sshd gives up root before it starts the shell, so its children inherit this flag.
        opens = is_login_program(process.program) and (
            names_tree or parent.opens_logins or procfs.real_uid(process.pid) == 0
        )
        return _Inherited(membership, place, opens, manager)

    def _is_fork_of_top(self, process: _Process) -> bool:
        top = self._process(self._top)
        if not (top and process.only_forked and process.program == top.program):
            return False
        return commands.arguments(process.tid) == commands.arguments(top.tid)

    def _by_cgroup(self, process: _Process, place: Placement) -> Membership:
        if place.kind == "unit" and is_transient(place.name):
            return _job(process, _name(process) or process.program)
        if place.kind == "unit":
            return Membership("unit", name_in(place, place.name), "", None, place.user or 0)
        if place.kind == "login":
            user = user_of(process.cgroup)
            uid = procfs.real_uid(process.pid) if user is None else user
            return _login(process, uid)
        if place.name not in self._first_programs:
            members = filter(None, map(self._process, self._containers[place.name]))
            oldest_first = sorted(members, key=lambda member: (member.started, member.pid))
            name = next(filter(None, map(_name, oldest_first)), "")
            oldest = oldest_first[0].pid if oldest_first else process.pid
            self._first_programs[place.name] = name, oldest
        name, first = self._first_programs[place.name]
        # Without a PID namespace of its own, a container's orphans have a parent outside it too.
        has_no_orphans = first == os.getpid() or procfs.is_first_in_namespace(first)
        is_exec_session = process.pid != first and has_no_orphans
        return Membership(
            "container" if name else "launcher",
            name,
            "",
            place.name,
            place.user or 0,
            is_exec_session,
        )

    @cached_property
    def _containers(self) -> dict[str, list[int]]:
        """Each container's processes. Those of an exec session do not descend from its first."""
        members = defaultdict(list)
        for pid in procfs.pids():
            place = self._place(cgroup_of(pid))
            if place and place.kind == "container":
                members[place.name].append(pid)
        return members


def survey(wanted: set[int], top: int, known: Mapping[int, int]) -> dict[int, Membership | int]:
    """The workload of each wanted process. Processes that have exited are left out.

    Each child of the process `top` starts a tree. `known` gives a number for each process that
    already has a workload, which no launcher does. A descendant in the same workload gets that
    number as its result.
    """
    look = _Survey(wanted, top, known)
    return {pid: found for pid in wanted if (found := look.membership(pid)) is not None}


def role_of(pid: int, top: int = 1) -> ProcessRole:
    """What the kernel side would know about a process if it had seen the process's exec."""
    program, is_user = commands.executable(pid)[1].path, procfs.real_uid(pid) != 0
    comm = os.fsdecode(procfs.read(f"/proc/{pid}/comm"))
    runtime = "none" if is_user else runtime_of(program, comm)
    manager = _manager(process, top) if (process := _read_process(pid)) else "none"
    authenticates = program.startswith("/usr/") and os.path.basename(program) in AUTHENTICATORS
    return ProcessRole(is_login_program(program), is_user, runtime, manager, authenticates)
