"""Binding each origin to a workload, adopting what began unseen, and freeing idle origins."""

import functools
import time
from collections import defaultdict
from collections.abc import Set

from ebph.daemon.baselines.catalog import Catalog, Workload
from ebph.daemon.pacing import paced
from ebph.daemon.workers import Worker
from ebph.host import procfs
from ebph.host.cgroups import only_root_writes
from ebph.host.holdings import present_accesses
from ebph.host.workloads import Belonging, cgroup_of, opens_logins, survey
from ebph.kernel.accesses import LAUNCHER, UNKNOWN
from ebph.kernel.events import KernelEvent
from ebph.kernel.monitor import Monitor, Watched, boot_time
from ebph.kernel.program import Scope
from ebph.model.baselines.access import Access
from ebph.model.grouping import SECOND
from ebph.model.workloads.naming import place_of, tree_name

_SEEDING_PROCESSES = 16
"""How many of an adopted workload's processes show what it holds."""
_IDLE = 2 * SECOND
Found = dict[int, tuple[Belonging | int, bool, bool]]
"""By PID: where it belongs, whether it opens logins, and whether it is a user's."""


def _look(wanted: set[int], top: int, known: dict[int, int]) -> Found:
    places = survey(wanted, top, known)
    return {pid: (it, opens_logins(pid), procfs.real_uid(pid) != 0) for pid, it in places.items()}


def _holdings(pids: list[int]) -> list[Access]:
    return [access for pid in pids[:_SEEDING_PROCESSES] for access in present_accesses(pid)]


class Placer:
    """Names the origins that the kernel side makes, and makes those of adopted processes."""

    def __init__(self, monitor: Monitor, scope: Scope, catalog: Catalog) -> None:
        self._monitor = monitor
        self._origins = monitor.accesses.origins
        self._catalog = catalog
        self._top = scope.under or 1
        self._top_cgroup = cgroup_of(self._top)
        self._worker = Worker("workloads")
        self._made: dict[tuple[object, str | None], int] = {}
        """The origins of adopted processes, by workload or user, and by container."""
        self.origins_kept = self._origins.room // 8
        """The kernel side keeps this many origins, even idle. The rest is room for bursts."""

    def on_origin(self, event: KernelEvent) -> None:
        """Bind an origin that the kernel side has just made."""
        news, catalog = event.new_origin, self._catalog
        assert news and event.context
        arguments = [news.program] if news.is_script else event.context.arguments
        first_program = functools.partial(tree_name, news.program, arguments, news.folder)
        place = place_of(event.path, only_root_writes) if event.path != self._top_cgroup else None
        container = place.name if place and place.kind == "container" else None
        is_login = news.cause == "login" or bool(place and place.kind == "login")
        if is_login:
            workload = None
        elif container:
            workload = self._of_container(container) or catalog.named(first_program(), "container")
        elif place:
            workload = catalog.named(place.name, "unit")
        elif news.cause == "move":
            catalog.bind_like(news.origin, news.previous)
            return
        else:
            workload = catalog.named(first_program(), "tree")
        catalog.bind(news.origin, workload, container, is_login=is_login)

    async def adopt(self, threads: list[Watched], remembered: dict[int, str]) -> list[Access]:
        """Place the threads that have no origin, or one whose announcement was lost.

        `remembered` has the workloads of some processes from before the daemon's restart. Returns
        the programs that those threads run.
        """
        bound, strays = self._catalog.bindings, defaultdict(list)
        for thread in threads:
            if thread.origin != LAUNCHER and thread.origin not in bound:
                strays[thread.pid].append(thread)
        if not strays:
            return []
        known = {thread.pid: thread.origin for thread in threads if thread.origin in bound}
        for pid in strays.keys() & remembered.keys():
            if workload := self._catalog.get(remembered[pid]):
                known[pid] = self._origin_for(workload, workload, None)
        found = await self._worker.run(_look, set(strays), self._top, known)
        members: dict[Workload | None, list[int]] = defaultdict(list)
        async for pid, (belonging, may_open_logins, is_user) in paced(found.items()):
            origin = belonging if isinstance(belonging, int) else self._origin_of(belonging)
            members[self._catalog.workload_of(origin)].append(pid)
            for thread in strays[pid]:
                if thread.origin == UNKNOWN:
                    self._origins.place(
                        thread.tid, origin, opens_logins=may_open_logins, is_user=is_user
                    )
                elif thread.origin not in bound:
                    self._catalog.bind_like(thread.origin, origin)
        return [run for it, pids in members.items() if it for run in await self._seed(it, pids)]

    def free_idle(self, in_use: Set[int], *, adopted_too: bool) -> int:
        """Free the origins that have no threads. The kernel side's stay while there is room.

        Returns how many more should go, and were entered too lately for that.
        """
        for key, origin in list(self._made.items()):
            if adopted_too and origin not in in_use:
                del self._made[key]
                self._catalog.unbind(origin)
                self._origins.free(origin)
        entered, before = self._origins.last_entered(), boot_time() - _IDLE
        idle = sorted((at, it) for it, at in entered.items() if it not in in_use)
        surplus = idle[: max(len(entered) - self.origins_kept, 0)]
        for at, origin in surplus:
            if at < before and self._origins.free(origin, at):
                self._catalog.unbind(origin)
        return sum(at >= before for at, _ in surplus)

    async def _seed(self, workload: Workload, pids: list[int]) -> list[Access]:
        accesses = await self._worker.run(_holdings, pids)
        async for access in paced(accesses):
            workload.baseline.seed(access, time.time())
        return [access for access in accesses if access.kind == "run"]

    def _of_container(self, container: str) -> Workload | None:
        bindings = self._catalog.bindings.values()
        return next((it.workload for it in bindings if it.container == container), None)

    def _origin_of(self, belonging: Belonging) -> int:
        container = belonging.container
        if belonging.kind == "launcher":
            return LAUNCHER
        if belonging.kind == "login":
            return self._origin_for(belonging.uid, None, None, is_login=True)
        workload = self._of_container(container) if container else None
        workload = workload or self._catalog.named(belonging.name, belonging.kind)
        return self._origin_for(workload, workload, container)

    def _origin_for(
        self,
        owner: object,
        workload: Workload | None,
        container: str | None,
        *,
        is_login: bool = False,
    ) -> int:
        if (owner, container) not in self._made:
            if (origin := self._origins.make()) is None:
                return UNKNOWN
            self._made[owner, container] = origin
            self._catalog.bind(origin, workload, container, is_login=is_login)
        return self._made[owner, container]
