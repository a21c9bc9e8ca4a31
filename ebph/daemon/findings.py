"""From the kernel's events to the events that users see."""

from ebph.daemon.cgroups import describe_cgroup
from ebph.daemon.outputs import Outputs
from ebph.daemon.registrar import Registrar
from ebph.kernel.buffers import KernelEvent
from ebph.kernel.monitor import Monitor
from ebph.model.calls import name_of
from ebph.model.pairs import distances
from ebph.protocol import Json

_GONE = {"key": None, "comm": None, "path": None}


def _pairs(sequence: list[str], bits: int) -> list[tuple[str, str, list[int]]]:
    by_earlier: dict[str, list[int]] = {}
    for distance in distances(bits):
        by_earlier.setdefault(sequence[-1 - distance], []).append(distance)
    return [(sequence[-1], earlier, found) for earlier, found in by_earlier.items()]


def _details(event: KernelEvent) -> Json:
    if event.kind == "start_normal":
        return {}
    fields: Json = {name: getattr(event, name) for name in ("pid", "tid", "ppid", "uid", "lfc")}
    if event.sequence:
        sequence = [name_of(call) for call in event.sequence]
        fields |= {"sequence": sequence, "pairs": _pairs(sequence, event.missing)}
    if event.kind == "anomaly":
        fields |= {"mismatches": event.missing.bit_count(), **describe_cgroup(event.cgroup)}
    return fields


class Findings:
    """Empties the perf buffers."""

    def __init__(self, monitor: Monitor, registrar: Registrar, outputs: Outputs) -> None:
        self._monitor = monitor
        self._registrar = registrar
        self._outputs = outputs
        self.anomalies_delivered = 0

    def drain(self) -> None:
        """Pass on every event that is waiting."""
        for event in self._monitor.buffers.drain():
            if event.sighting:
                self._registrar.sighted(event.ref, event.sighting, event.pid)
                continue
            entry = self._registrar.entry_for(event.ref)
            if not entry and event.kind != "anomaly":
                continue
            self.anomalies_delivered += event.kind == "anomaly"
            self._outputs.emit(
                event.kind,
                time=self._monitor.wall_time(event.time),
                **(entry.names() if entry else _GONE),
                **_details(event),
            )
        self._monitor.pool.supply_kernel()
