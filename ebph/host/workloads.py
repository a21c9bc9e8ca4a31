"""Where processes belong that started unseen, by the rules that the kernel side has for others."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Literal, NamedTuple

from ebph.host import commands, procfs
from ebph.host.cgroups import cgroup_of, only_root_writes
from ebph.model.workloads.cgroups import Placement, place_of, user_of
from ebph.model.workloads.containers import Runtime, runtime_of
from ebph.model.workloads.naming import is_launcher, is_login_program, tree_name

_PF_FORKNOEXEC = 0x40


class Belonging(NamedTuple):
    """Where a process belongs. A launcher belongs nowhere yet, and has no name."""

    kind: Literal["container", "unit", "tree", "login", "launcher"]
    name: str
    cgroup: str
    """The process's own."""
    container: str | None = None
    """The ID of the container that it is in."""
    uid: int = 0
    """Whose login or tree it is."""
    is_visit: bool = False
    """A runtime has put it, or an ancestor, into its container when that was running already."""


class Standing(NamedTuple):
    """What decides how a process's later execs and accesses are taken."""

    opens_logins: bool
    is_user: bool
    """It is not root's."""
    runtime: Runtime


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


class _Heritage(NamedTuple):
    """What a process hands down to its children."""

    belonging: Belonging | int
    place: Placement | None = None
    opens_logins: bool = False


_UNNAMED = _Heritage(Belonging("launcher", "", ""))


def _read_process(pid: int) -> _Process | None:
    cgroup, (tid, executable) = cgroup_of(pid), commands.executable(pid)
    # Read last, this shows that the process was there for the rest. It begins with field 3.
    fields = procfs.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return None
    parent, session, flags, started = (int(fields[number - 3]) for number in (4, 6, 9, 22))
    only_forked = bool(flags & _PF_FORKNOEXEC)
    return _Process(pid, parent, session == pid, only_forked, started, cgroup, tid, executable.path)


def _name(process: _Process) -> str | None:
    """The name that a process would give to a tree, unless it is a launcher."""
    if not process.program:
        return None
    command = commands.first_command(process.tid, process.parent, process.program)
    return None if is_launcher(command.program, command.arguments) else tree_name(*command)


def _begins_login(process: _Process) -> bool:
    """Whether a child of a login program is what that started for a person."""
    if is_login_program(process.program):
        return False
    return process.leads_session or commands.arguments(process.tid)[0].startswith("-")


class _Survey:
    """One look at the processes, in which each is read once."""

    def __init__(self, wanted: set[int], top: int, known: Mapping[int, int]) -> None:
        self._wanted, self._top, self._known = wanted, top, known
        self._process = cache(_read_process)
        self._places: dict[str, Placement | None] = {cgroup_of(top): None}
        self._beginnings: dict[str, tuple[str, int]] = {}
        """By a container's ID: the name of its first program, and its oldest process."""
        self._heritages: dict[int, _Heritage | None] = {top: _UNNAMED}
        """None for a process that is gone, or is neither wanted nor below `top` or one that is."""

    def belonging(self, pid: int) -> Belonging | int | None:
        """Where a process belongs, unless it is gone."""
        line, ancestor = [], pid
        while ancestor not in self._heritages:
            self._heritages[ancestor] = None  # a PID that is used again could make a loop
            if process := self._process(ancestor):
                line.append(process)
                ancestor = process.parent
        heritage = self._heritages[ancestor]
        for process in reversed(line):
            if heritage or process.pid in self._wanted or process.pid in self._known:
                heritage = self._inherit(process, heritage or _UNNAMED)
                self._heritages[process.pid] = heritage
        if not heritage or not (process := self._process(pid)):
            return None
        found = heritage.belonging
        return found if isinstance(found, int) else found._replace(cgroup=process.cgroup)

    def _place(self, cgroup: str) -> Placement | None:
        if cgroup not in self._places:
            self._places[cgroup] = place_of(cgroup, only_root_writes)
        return self._places[cgroup]

    def _inherit(self, process: _Process, parent: _Heritage) -> _Heritage:
        place = self._place(process.cgroup) or parent.place
        belonging, names_tree = parent.belonging, False
        if process.pid in self._known:
            belonging, names_tree = self._known[process.pid], parent == _UNNAMED and not place
        elif place and place != parent.place:
            belonging = self._by_cgroup(process, place)
        elif parent.opens_logins and _begins_login(process):
            container = place.name if place and place.kind == "container" else None
            if isinstance(belonging, int) or belonging.kind != "login":
                belonging = Belonging("login", "", "", container, procfs.real_uid(process.pid))
        elif parent == _UNNAMED and not self._is_fork_of_top(process) and (name := _name(process)):
            uid = procfs.real_uid(process.pid)
            belonging, names_tree = Belonging("tree", name, "", None, uid), True
        # sshd gives up root before it starts the shell, so the right is handed down.
        opens = is_login_program(process.program) and (
            names_tree or parent.opens_logins or procfs.real_uid(process.pid) == 0
        )
        return _Heritage(belonging, place, opens)

    def _is_fork_of_top(self, process: _Process) -> bool:
        top = self._process(self._top)
        if not (top and process.only_forked and process.program == top.program):
            return False
        return commands.arguments(process.tid) == commands.arguments(top.tid)

    def _by_cgroup(self, process: _Process, place: Placement) -> Belonging:
        if place.kind == "unit":
            return Belonging("unit", place.name, "")
        if place.kind == "login":
            user = user_of(process.cgroup)
            uid = procfs.real_uid(process.pid) if user is None else user
            return Belonging("login", "", "", None, uid)
        if place.name not in self._beginnings:
            members = filter(None, map(self._process, self._containers[place.name]))
            oldest_first = sorted(members, key=lambda member: (member.started, member.pid))
            name = next(filter(None, map(_name, oldest_first)), "")
            self._beginnings[place.name] = name, next((it.pid for it in oldest_first), process.pid)
        name, first = self._beginnings[place.name]
        # Without a PID namespace of its own, a container's orphans have a parent outside it too.
        has_no_orphans = first == os.getpid() or procfs.is_first_in_namespace(first)
        is_visit = process.pid != first and has_no_orphans
        return Belonging("container" if name else "launcher", name, "", place.name, 0, is_visit)

    @cached_property
    def _containers(self) -> dict[str, list[int]]:
        """The processes of each. One that joined a container is not below its first program."""
        members = defaultdict(list)
        for pid in procfs.pids():
            place = self._place(cgroup_of(pid))
            if place and place.kind == "container":
                members[place.name].append(pid)
        return members


def survey(wanted: set[int], top: int, known: Mapping[int, int]) -> dict[int, Belonging | int]:
    """Where each wanted process belongs. Those that have ended are left out.

    `top` is the process whose children name trees. `known` has a number for each process that
    already belongs somewhere, so for no launcher; a descendant that inherits it gets that number.
    """
    look = _Survey(wanted, top, known)
    return {pid: found for pid in wanted if (found := look.belonging(pid)) is not None}


def standing_of(pid: int) -> Standing:
    """What the kernel side would know of a process, had it seen its exec."""
    program, is_user = commands.executable(pid)[1].path, procfs.real_uid(pid) != 0
    comm = os.fsdecode(procfs.read(f"/proc/{pid}/comm"))
    runtime = "none" if is_user else runtime_of(program, comm)
    return Standing(is_login_program(program), is_user, runtime)
