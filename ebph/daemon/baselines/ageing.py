"""Advancing each baseline's life cycle, by its workload's running time and number of starts."""

import time
from collections.abc import Set

from ebph.daemon.baselines.catalog import Catalog, Workload
from ebph.daemon.outputs import Outputs, now
from ebph.daemon.pacing import paced
from ebph.kernel.monitor import Monitor
from ebph.wire import events

_RESEND_SECONDS = 3600
"""How often the kernel sends each access again, which keeps the times of last use current."""


class Ageing:
    """Reads the kernel's counters for each origin, and passes them to the baselines."""

    def __init__(self, monitor: Monitor, catalog: Catalog, outputs: Outputs) -> None:
        self._origins = monitor.accesses.origins
        self._catalog = catalog
        self._outputs = outputs
        self._last = time.monotonic()

    @property
    def elapsed(self) -> float:
        """Seconds since the last `advance`."""
        return time.monotonic() - self._last

    async def take_missed(self) -> None:
        """Tell each baseline how many accesses the kernel dropped for exceeding the rate limit."""
        async for origin, binding in paced(list(self._catalog.bindings.items())):
            before, binding.missed = binding.missed, self._origins.missed(origin)
            if binding.workload and any(binding.missed.values()) and binding.missed != before:
                for kind, count in binding.missed.items():
                    binding.workload.baseline.missed(kind, count - before.get(kind, 0), time.time())
                self._catalog.update_kernel(binding.workload)

    async def advance(self, in_use: Set[int], wait: float, longest: float) -> None:
        """Advance every baseline to now.

        A workload with an origin in `in_use` counts as having run since the last call, but for no
        more than `longest` seconds.
        """
        catalog, before, self._last = self._catalog, self._last, time.monotonic()
        catalog.alive = {workload for workload in map(catalog.workload_of, in_use) if workload}
        if before // _RESEND_SECONDS != self._last // _RESEND_SECONDS:
            catalog.resend_unowned()
        async for workload in paced(catalog):
            alive = min(self._last - before, longest) if workload in catalog.alive else 0
            starts = self._take_starts(workload)
            if alive or starts:
                workload.last_alive = time.time()
            changes = workload.baseline.advance(time.time(), wait, alive=alive, starts=starts)
            turn = workload.salt % _RESEND_SECONDS  # spreads the workloads over the hour
            resend = (before + turn) // _RESEND_SECONDS != (self._last + turn) // _RESEND_SECONDS
            if (changes or resend) and catalog.get(workload.baseline.name) is workload:
                catalog.update_kernel(workload, resend=resend)
            for status in dict.fromkeys(status for _, status in changes):
                event: events.BaselineEvent = {
                    "type": "baseline_open" if status == "open" else "start_watching",
                    "time": now(),
                    "workload": workload.baseline.name,
                    "kinds": [kind for kind, its in changes if its == status],
                }
                self._outputs.emit(event)

    def _take_starts(self, workload: Workload) -> int:
        """How many times a workload started since the last call.

        Each command of a unit has its own origin and they start together, so the largest count is
        used. The origins of a tree or of containers start separately, so their counts are added.
        """
        counts, workload.pending_starts = [workload.pending_starts], 0
        counts += map(self._catalog.take_starts, workload.origins)
        return max(counts) if workload.baseline.workload_kind == "unit" else sum(counts)
