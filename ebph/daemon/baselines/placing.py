"""Binding origins to workloads, adopting processes whose start was missed, freeing idle origins."""

import functools
from collections import defaultdict
from collections.abc import Callable, Set

from ebph.daemon.baselines.catalog import Binding, Catalog, Login
from ebph.daemon.baselines.containers import ContainerPlacer
from ebph.daemon.containers import Container, Containers
from ebph.daemon.pacing import paced
from ebph.daemon.workers import Worker
from ebph.host.cgroups import cgroup_of, only_root_writes
from ebph.host.users import user_name
from ebph.host.workloads import Membership, ProcessRole, name_in, role_of, survey
from ebph.kernel.accesses import LAUNCHER, UNKNOWN
from ebph.kernel.events import OriginEvent
from ebph.kernel.monitor import Monitor, MonitoredThread, boot_time
from ebph.kernel.program import Scope
from ebph.model.grouping import SECOND
from ebph.model.workloads import logins
from ebph.model.workloads.cgroups import LONG_ID, Placement, is_transient, place_of, user_of
from ebph.model.workloads.containers import ExecSession, workload_name
from ebph.model.workloads.logins import Session, opens_background_sessions
from ebph.model.workloads.naming import job_command, job_name, manager_of, tree_name
from ebph.wire.containers import SHORT_ID

_IDLE = 2 * SECOND
Found = dict[int, tuple[Membership | int, ProcessRole]]
"""The workload (or origin) and the role of each process, by PID."""


def _find_workloads(wanted: set[int], top: int, known: dict[int, int]) -> Found:
    return {pid: (it, role_of(pid, top)) for pid, it in survey(wanted, top, known).items()}


def _is_for_a_service(event: OriginEvent) -> bool:
    """Whether a process is in a session's scope only because PAM opened one for a service.

    What init starts there with a terminal, as for `run0` or `machinectl shell`, is a person's.
    """
    if event.cause != "move":
        return not event.session.terminal
    return any(opens_background_sessions(name) for _, name in event.context.ancestors[:1])


class Placer:
    """Binds the origins that the kernel creates, and creates origins for adopted processes."""

    def __init__(
        self,
        monitor: Monitor,
        scope: Scope,
        catalog: Catalog,
        containers: Containers,
        on_bound: Callable[[], None],
    ) -> None:
        self._monitor = monitor
        self._origins = monitor.accesses.origins
        self._catalog = catalog
        self._containers = containers
        self.in_containers = ContainerPlacer(catalog, on_bound)
        self._top = scope.under or 1
        self._top_cgroup = cgroup_of(self._top)
        self._worker = Worker("workloads", on_host=True)
        self._made: dict[object, int] = {}
        """The origins of adopted processes, by workload, user or container's ID."""
        self.origins_kept = self._origins.room // 8
        """Up to this many kernel origins are kept even when idle. The rest is room for bursts."""

    def on_origin(self, event: OriginEvent) -> None:
        """Bind an origin that the kernel side has just made."""
        catalog = self._catalog
        program, arguments, is_script = event.program, event.arguments, event.is_script
        first_program = tree_name(program, arguments, event.folder, is_script=is_script)
        place = (
            place_of(event.cgroup, only_root_writes) if event.cgroup != self._top_cgroup else None
        )
        is_of_user = place and place.user is not None
        if place and place.kind == "login" and not is_of_user and _is_for_a_service(event):
            place = None
        # A container's ID is also in the cgroups of its monitor process and its health checks.
        lasts_with = next(iter(LONG_ID.findall(event.cgroup)), None)
        is_in_container = place and place.kind == "container"
        supervises = manager_of(first_program) == "supervisor" and event.cause != "move"
        if event.cause == "job" and not is_in_container:
            self._bind_job(event, job_command(program, arguments, is_script=is_script))
        elif event.cause == "login":
            container = place.name if place and is_in_container else None
            catalog.bind(event.origin, self._in_login(event.uid, event.session, container))
        elif place and place.kind == "login":
            user = user_of(event.cgroup)
            session = event.session if place.user is None else Session()
            catalog.bind(event.origin, self._in_login(event.uid if user is None else user, session))
        elif event.cause == "supervised" and not (is_in_container or is_of_user):
            self._bind_tree(event, first_program, supervises=supervises)
        elif place and place.kind == "unit" and is_transient(place.name):
            self._bind_job(event, first_program)
        elif place and place.kind == "unit":
            workload = catalog.named(name_in(place, place.name), "unit", place.user or 0)
            catalog.bind(
                event.origin, Binding(workload, lasts_with=lasts_with, supervises=supervises)
            )
        elif place:
            self.in_containers.place(event.origin, self._binding_in(place, event), first_program)
        elif event.cause == "start":
            self._bind_tree(event, first_program, supervises=supervises)
        else:
            catalog.bind_like(event.origin, event.previous, lasts_with)

    async def adopt(
        self, threads: list[MonitoredThread], remembered: dict[int, str]
    ) -> dict[int, list[int]]:
        """Find the workload of each thread that has no origin, or whose origin's event was lost.

        `remembered` has the workloads of some processes from before the daemon restarted. Any other
        tree is named by what /proc shows now, so a wrapper script that has since called exec gets a
        different name than if its start had been seen. Returns the PIDs by origin.
        """
        bound, unplaced = self._catalog.bindings, defaultdict(list)
        for thread in threads:
            if thread.origin != LAUNCHER and thread.origin not in bound:
                unplaced[thread.pid].append(thread)
        if not unplaced:
            return {}
        known = {thread.pid: thread.origin for thread in threads if thread.origin in bound}
        for pid in unplaced.keys() & remembered.keys():
            if workload := self._catalog.get(remembered[pid]):
                known[pid] = self._origin_for(workload, Binding(workload))
        found = await self._worker.run(_find_workloads, set(unplaced), self._top, known)
        for container in [self._container_of(membership) for membership, _ in found.values()]:
            if container and not await container.wait_for_description():
                break  # containers are read one at a time, so the rest would time out too
        members: dict[int, list[int]] = defaultdict(list)
        async for pid, (membership, role) in paced(found.items()):
            origin = membership if isinstance(membership, int) else self._origin_of(membership)
            members[origin].append(pid)
            for thread in unplaced[pid]:
                if thread.origin == UNKNOWN:
                    self._origins.place(thread.tid, origin, role)
                elif thread.origin not in bound:
                    self._catalog.bind_like(thread.origin, origin)
        return members

    def free_idle(self, in_use: Set[int], *, adopted_too: bool) -> int:
        """Free origins that have no threads.

        Up to `origins_kept` of the kernel's origins are kept, unless they are spent.
        Returns how many surplus origins were used too recently to be freed.
        """
        for key, origin in list(self._made.items()):
            if adopted_too and origin not in in_use:
                del self._made[key]
                self._catalog.unbind(origin)
                self._origins.free(origin)
        entered, before = self._origins.last_entered(), boot_time() - _IDLE
        idle = sorted((at, it) for it, at in entered.items() if it not in in_use)
        idle.sort(key=lambda each: self._refuses_programs(each[1]))
        surplus = idle[: max(len(entered) - self.origins_kept, 0)]
        spent = [(at, it) for at, it in idle[len(surplus) :] if self._is_spent(it)]
        for at, origin in surplus + spent:
            if at < before:
                self._free(origin, at)
        return sum(at >= before for at, _ in surplus)

    def _bind_job(self, event: OriginEvent, command: str | None) -> None:
        workload = self._catalog.named(job_name(user_name(event.uid), command), "job", event.uid)
        self._catalog.bind(event.origin, Binding(workload))

    def _bind_tree(self, event: OriginEvent, name: str, *, supervises: bool) -> None:
        workload = self._catalog.named(name, "tree", event.uid)
        self._catalog.bind(event.origin, Binding(workload, supervises=supervises))

    def _in_login(self, uid: int, session: Session, container: str | None = None) -> Binding:
        """The binding for one session. A container's users are not the host's."""
        user = (
            f"{uid}@{container[:SHORT_ID] if LONG_ID.fullmatch(container) else container}"
            if container
            else user_name(uid)
        )
        return Binding(
            self._catalog.named(logins.PREFIX + user, "login"), login=Login(uid, session)
        )

    def _refuses_programs(self, origin: int) -> bool:
        """Whether an origin is locked. Those are freed last, so their next start need not wait."""
        workload = self._catalog.workload_of(origin)
        return bool(workload and workload.runnable)

    def _is_spent(self, origin: int) -> bool:
        """Whether no process will enter an origin again: its session or its container has ended."""
        if not (binding := self._catalog.bindings.get(origin)):
            return False
        if name := binding.lasts_with:
            return not self._containers.is_running(name)
        return binding.login is not None

    def _free(self, origin: int, last_entered: int) -> None:
        if workload := self._catalog.workload_of(origin):
            workload.pending_starts += self._catalog.take_starts(origin)
        if self._origins.free(origin, last_entered):
            self._catalog.unbind(origin)

    def _binding_in(self, place: Placement, event: OriginEvent) -> Binding:
        """The binding, still without a workload, for a new origin in a container."""
        name = place.name
        container = self._containers.of(event.cgroup) or Container(name, place.user or 0)
        previous = self._catalog.bindings.get(event.previous)
        if previous and previous.container and previous.container.id == name:
            exec_session = previous.exec_session  # it moved, as with a nested runtime
        elif event.cause == "exec":
            exec_session = ExecSession(event.program, event.context.arguments, event.is_script)
        else:
            exec_session = None
        return Binding(None, container, exec_session, lasts_with=name)

    def _container_of(self, membership: Membership | int) -> Container | None:
        if isinstance(membership, int) or membership.kind == "login" or not membership.container:
            return None
        return self._containers.of(membership.cgroup) or Container(
            membership.container, membership.uid
        )

    def _origin_of(self, membership: Membership) -> int:
        if membership.kind == "login":
            login = membership.uid, membership.session or Session(), membership.container
            return self._origin_for(login, self._in_login(*login))
        container = self._container_of(membership)
        if container and (membership.name or workload_name(container.description.names.image)):
            place = functools.partial(self.in_containers.place, first_program=membership.name)
            # An adopted exec session's command is not known.
            exec_session = ExecSession("", []) if membership.is_exec_session else None
            return self._origin_for(
                (container.id, container.user, exec_session is None),
                Binding(None, container, exec_session),
                place,
            )
        if membership.kind == "launcher":
            return LAUNCHER
        workload = self._catalog.named(membership.name, membership.kind, membership.uid)
        return self._origin_for(workload, Binding(workload))

    def _origin_for(
        self, owner: object, binding: Binding, bind: Callable[[int, Binding], None] | None = None
    ) -> int:
        """The origin for an owner's adopted processes. It is created and bound on first use."""
        if owner not in self._made:
            if (origin := self._origins.make()) is None:
                return UNKNOWN
            self._made[owner] = origin
            (bind or self._catalog.bind)(origin, binding)
        return self._made[owner]
