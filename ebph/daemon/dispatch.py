"""From the kernel's events to the events that users see."""

import asyncio

from ebph.daemon.incidents.tracker import Incidents
from ebph.daemon.outputs.events import Outputs
from ebph.daemon.profiles.identity import Registrar
from ebph.daemon.recordings.evidence import Evidence
from ebph.daemon.response.responder import Responder
from ebph.host.cgroups import describe_cgroup
from ebph.kernel.events import KernelEvent
from ebph.kernel.monitor import Monitor
from ebph.model.calls import name_of
from ebph.model.pairs import add_distances, named
from ebph.wire.protocol import Json

_GONE = {"key": None, "comm": None, "path": None}


def _details(event: KernelEvent) -> Json:
    if event.kind == "start_normal":
        return {}
    fields: Json = {name: getattr(event, name) for name in ("pid", "tid", "ppid", "uid", "lfc")}
    if event.sequence:
        pairs = add_distances({}, event.window, event.sequence[-1], event.missing)
        fields |= {"sequence": [name_of(call) for call in event.sequence], "pairs": named(pairs)}
    return fields


class Findings:
    """Empties the perf buffers."""

    def __init__(
        self,
        monitor: Monitor,
        registrar: Registrar,
        incidents: Incidents,
        evidence: Evidence,
        responder: Responder,
        outputs: Outputs,
    ) -> None:
        self._evidence = evidence
        self._responder = responder
        self._monitor = monitor
        self._registrar = registrar
        self._incidents = incidents
        self._outputs = outputs
        self.anomalies_delivered = 0

    def listen(self) -> None:
        """Drain whenever there is an event."""
        for fd in self._monitor.buffers.descriptors():
            asyncio.get_running_loop().add_reader(fd, self.drain)

    def renew_if_stale(self, lost: int) -> None:
        """Make sure that every CPU has buffers."""
        if self._monitor.buffers.are_stale(lost):
            for fd in self._monitor.buffers.descriptors():
                asyncio.get_running_loop().remove_reader(fd)
            self._monitor.buffers.renew()
            self.listen()

    def drain(self) -> None:
        """Pass on every event that is waiting."""
        for event in self._monitor.buffers.drain():
            if event.sighting:
                self._registrar.sighted(event.ref, event.sighting, event.pid)
            elif event.kind in ("context", "exec"):
                self._incidents.add_detail(event)
            elif event.kind in ("anomaly", "rare_call"):
                self._finding(event)
            elif event.kind == "foreign_stop":
                self._responder.note(event)
            elif event.kind in ("delay", "refuse_exec"):
                self._response(event)
            elif entry := self._registrar.entry_for(event.ref):
                self._emit(event, entry.names())
        self._monitor.pool.supply_kernel()

    def _finding(self, event: KernelEvent) -> None:
        entry = self._registrar.entry_for(event.ref)
        incident = self._incidents.add(event, entry) if entry else None
        if incident and event.evidence:
            self._evidence.link(event.evidence, incident)
        self.anomalies_delivered += event.kind == "anomaly"
        self._emit(
            event,
            entry.names() if entry else _GONE,
            mismatches=event.missing.bit_count(),
            score=event.score,
            incident=incident.id if incident and self._incidents.counts(incident) else None,
            **describe_cgroup(event.path),
        )

    def _response(self, event: KernelEvent) -> None:
        entry, action = self._registrar.entry_for(event.ref), event.kind
        if action == "refuse_exec" and self._responder.exec_refusal == "kill":
            action = "kill_at_exec"
        mode = "enforce" if event.enforced else "audit"
        self._emit(
            event._replace(kind="response"),
            entry.names() if entry else _GONE,
            action=action,
            mode=mode,
            delay=event.delay / 1000 if action == "delay" else None,
            program=None if action == "delay" else event.path,
            incident=self._incidents.add_response(event, f"{action} ({mode})"),
        )
        self._responder.note(event)

    def _emit(self, event: KernelEvent, names: Json, **more: object) -> None:
        time = self._monitor.wall_time(event.time)
        self._outputs.emit(event.kind, time=time, **names, **_details(event), **more)
