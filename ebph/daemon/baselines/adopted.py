"""Learning or judging what adopted processes run, have loaded and listen on."""

import time
from dataclasses import dataclass

from ebph.daemon.baselines.catalog import Catalog, Workload
from ebph.daemon.baselines.judging import Judge
from ebph.daemon.baselines.lives import Lives
from ebph.daemon.baselines.programs import NewPrograms
from ebph.daemon.pacing import paced
from ebph.daemon.workers import Worker
from ebph.host.adoption.running import Running, examine
from ebph.host.users import own_root
from ebph.kernel.events import NO_MARK, AccessEvent, CallerEvent, Context
from ebph.kernel.monitor import MonitoredThread, boot_time
from ebph.model.baselines import signs
from ebph.model.baselines.access import Access


def _event(process: Running, access: Access, ref: int, origin: int) -> AccessEvent:
    """The event that the kernel side would have sent for an access."""
    thread = boot_time(), ref, process.pid, process.pid, process.parent, process.uid
    parents = [(process.parent, process.parent_comm)]
    context = Context(process.comm, process.arguments, parents, ancestors_cut=True, root=own_root())
    return AccessEvent(
        *thread,
        window=(),
        evidence=0,
        earlier_evidence=0,
        lfc=0,
        access=access,
        origin=origin,
        rate=0,
        mark=NO_MARK,
        siblings=None,
        refusal=None,
        named_call=None,
        by_ring=False,
        target=None,
        has_clients=False,
        source_port=0,
        burst=None,
        record=b"",
        caller=CallerEvent(*thread, process.cgroup, context, by_container_runtime=False),
    )


@dataclass
class AdoptedProcesses:
    """Examines processes whose start was missed, as when the daemon was stopped."""

    _catalog: Catalog
    _lives: Lives
    _programs: NewPrograms
    _judge: Judge
    is_first_run: bool
    """ebpH is new here, so a program that has lost its file may have been running for years."""

    def __post_init__(self) -> None:
        self._worker = Worker("holdings", on_host=True)

    async def examine(
        self, pids_by_origin: dict[int, list[int]], threads: list[MonitoredThread]
    ) -> None:
        """Teach each baseline that is learning, and have each that is watching judge."""
        refs = {it.pid: it.ref for it in threads}
        for origin, pids in pids_by_origin.items():
            binding = self._catalog.bindings.get(origin)
            if not (binding and (workload := binding.workload)) or binding.exec_session:
                continue
            if binding.login and self.is_first_run:
                continue
            self._lives.on_adoption(workload)
            async for process in paced(await self._worker.run(examine, pids)):
                if self._catalog.get(workload.baseline.name) is not workload:
                    break
                self._learn(workload, process)
                for access in self._to_judge(workload, process):
                    self._judge.judge(
                        _event(process, access, refs.get(process.pid, 0), origin), binding
                    )
        self.is_first_run = False

    def _learn(self, workload: Workload, process: Running) -> None:
        workload.activity.began_as_root |= process.uid == 0
        self._programs.note_running(it for it in process.accesses if it.kind == "run")
        for access in process.accesses:
            workload.activity.note(access)
            workload.baseline.seed(access, time.time())

    def _to_judge(self, workload: Workload, process: Running) -> list[Access]:
        baseline = workload.baseline
        is_login = baseline.workload_kind == "login"
        watched = ["listen"] if is_login else baseline.kinds_that_are("watching")
        is_known = process.interpreter and baseline.covers(process.interpreter)

        def is_checked(access: Access) -> bool:
            is_upgraded = access.object.startswith("/usr/")
            if signs.first_minute(access) and not (is_upgraded or self.is_first_run):
                return True
            return access.kind in watched and not (access.kind == "run" and is_known)

        return [it for it in process.own_doing if is_checked(it) and not baseline.covers(it)]
