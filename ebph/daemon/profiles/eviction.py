"""Keeping room in the table of profiles for programs that have yet to run."""

import asyncio
import itertools
import time

from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.profiles.catalog import Catalog
from ebph.daemon.profiles.expiry import expire
from ebph.kernel.monitor import Monitor
from ebph.model import room, succession
from ebph.model.profile import Status
from ebph.settings.fields import Settings

_REASON = "the table is nearly full, and others have earned more"
_PAUSE_IN_VAIN = 20
"""After a search that finds too few, wait this many times as long as it took."""


class Evictor:
    """Carries out what model/room.py decides."""

    def __init__(self, monitor: Monitor, catalog: Catalog, outputs: Outputs) -> None:
        self._monitor = monitor
        self._catalog = catalog
        self._outputs = outputs
        self._task: asyncio.Task[None] | None = None
        self._paused_until = 0.0

    def make_room(self, settings: Settings) -> None:
        """Begin to drop profiles if the spare room is being taken."""
        most = settings.max_profiles - room.spare_room(settings.max_profiles)
        if len(self._catalog) > most and not self._task and time.monotonic() > self._paused_until:
            self._task = asyncio.create_task(self._evict(settings))

    async def _evict(self, settings: Settings) -> None:
        try:
            began, spare = time.monotonic(), room.spare_room(settings.max_profiles)
            wanted = len(self._catalog) - settings.max_profiles + 2 * spare
            refs = room.giving_way(self._tenants(settings, spare), wanted, settings.max_profiles)
            if len(refs) < wanted:
                self._paused_until = began + _PAUSE_IN_VAIN * (time.monotonic() - began)
            versions = {ref: self._monitor.profiles.version(ref) for ref in refs}
            async for ref in paced(refs):
                entry = self._catalog.by_ref.get(ref)
                if entry and self._monitor.profiles.version(ref) == versions[ref]:
                    expire(entry, _REASON, self._catalog, self._outputs)
                    self._outputs.health.counts["profiles_evicted"] += 1
        finally:
            self._task = None

    def _tenants(self, settings: Settings, spare: int) -> list[room.Tenant]:
        catalog, tenants = self._catalog, []
        running = self._monitor.in_use("ref")
        newest = set(itertools.islice(reversed(catalog.by_ref), spare))
        inherited = succession.inherits(settings.on_replace, same_content=False)
        for standing in self._monitor.profiles.standings():
            if entry := catalog.by_ref.get(standing.ref):
                carried_on = inherited and catalog.is_superseded(entry)
                ordered = standing.status is Status.LOCKED or standing.has_own_response
                is_file = bool(entry.executable.file.device)
                tenant = room.Tenant(
                    running=entry.ref in running,
                    earned=standing.was_normal and not carried_on,
                    frozen=standing.status is Status.FROZEN,
                    calls=0 if carried_on else standing.calls,
                    ref=entry.ref,
                    user=entry.executable.run_by,
                    exempt=(ordered and not carried_on) or not is_file or entry.ref in newest,
                )
                tenants.append(tenant)
        return tenants
