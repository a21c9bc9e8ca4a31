"""Reporting programs that the host has never run before and that no package owns."""

import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import starmap

from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.storage import Scope, Storage, Version
from ebph.daemon.workers import Worker
from ebph.host.packages import packaged
from ebph.kernel.events import AccessEvent
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.access import Access
from ebph.model.workloads.programs import KnownPrograms, Program
from ebph.settings.fields import Settings
from ebph.store.state import SavedPrograms
from ebph.wire import events

_MAX_PENDING = 4096
"""How many new programs may wait for the package lookup. More count as `notices_limited`."""


class NewPrograms:
    """Tracks which programs the host has run. Package lookups run in a thread."""

    def __init__(
        self,
        loaded: SavedPrograms | None,
        storage: Storage,
        monitor: Monitor,
        incidents: Incidents,
        outputs: Outputs,
        settings: Settings,
    ) -> None:
        self._monitor = monitor
        self._incidents = incidents
        self._outputs = outputs
        self._worker = Worker("packages", on_host=True)
        self._pending: deque[events.NewExecutable] = deque()
        since, programs = loaded or (time.time_ns(), [])
        self._known = known = KnownPrograms(since, starmap(Program, programs))
        storage.add_list(
            "programs", Scope.PERIODIC, lambda: Version(known.version), lambda: (since, list(known))
        )
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._wait = round(settings.baseline_wait * 1e9)

    def on_run(self, event: AccessEvent, run: Access, workload: str | None) -> None:
        """Record that a program was run, and queue an event if it is new."""
        if not self._meet(run.object, event.uid):
            return
        if len(self._pending) >= _MAX_PENDING:
            self._outputs.health.counts["notices_limited"] += 1
            return
        self._pending.append(
            {
                "type": "new_executable",
                "time": self._monitor.wall_time(event.time),
                "path": run.object,
                "workload": workload,
                "pid": event.pid,
                **self._incidents.process_of(event),
            }
        )

    def note_running(self, runs: Iterable[Access]) -> None:
        """Record programs that were already running, without reporting them."""
        for run in runs:
            self._meet(run.object, run.user)

    def _meet(self, path: str, user: int) -> bool:
        """Note that a program was run, and return whether it is new."""
        is_new = self._known.meet(path, user, time.time_ns(), self._wait)
        self._outputs.health.counts["programs_evicted"] = self._known.evicted
        return is_new

    async def report(self) -> None:
        """Emit the queued events, except for programs that a package owns."""
        while self._pending:
            batch, self._pending, owned = self._pending, deque(), set()
            with suppress(OSError):  # if dpkg fails, report them all
                owned = await self._worker.run(packaged, {event["path"] for event in batch})
            async for event in paced(batch):
                if event["path"] not in owned:
                    self._outputs.emit(event)
