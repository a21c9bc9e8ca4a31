"""Each kernel event goes to its one owner. Nothing else reads the perf buffers."""

import asyncio
from collections.abc import Callable

from ebph.daemon.baselines import Baselines
from ebph.daemon.containers import Containers
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Health
from ebph.daemon.profiles import Profiles
from ebph.daemon.recordings import ChunkRouter, EvidenceRecorder
from ebph.daemon.response import Responder
from ebph.kernel.events import KernelEvent, decode
from ebph.kernel.monitor import Monitor


class Dispatcher:
    """Reads the kernel's events when they wake it, and for whoever must have seen them all."""

    def __init__(
        self,
        monitor: Monitor,
        profiles: Profiles,
        containers: Containers,
        baselines: Baselines,
        incidents: Incidents,
        responder: Responder,
        router: ChunkRouter,
        evidence: EvidenceRecorder,
        health: Health,
    ) -> None:
        self._health = health
        self._monitor = monitor
        self._profiles = profiles
        self._containers = containers
        self._baselines = baselines
        self._incidents = incidents
        self._responder = responder
        self._router = router
        self._evidence = evidence
        self.handled = 0
        """How many events have been given to their owners."""
        self.catch_ups = 0
        """How often `catch_up` was called, as it is for each request."""
        self._owners: dict[str, Callable[[KernelEvent], None]] = {
            "file": profiles.on_file,
            "start_normal": profiles.on_life_cycle,
            "anomaly_limit": profiles.on_life_cycle,
            "tolerize_limit": profiles.on_life_cycle,
            "pairs_absorbed": profiles.on_life_cycle,
            "new_sequence": profiles.on_life_cycle,
            "anomaly": self._on_flagged_call,
            "rare_call": self._on_flagged_call,
            "context": incidents.on_context,
            "exec": incidents.on_exec,
            "origin": baselines.on_origin,
            "caller": self._on_caller,
            "access": self._on_access,
            "delay": responder.on_response,
            "refuse_exec": responder.on_response,
            "foreign_stop": responder.on_hold_changed,
        }

    def listen(self) -> None:
        """From now on, wake for each event, and whenever the ring of recorded calls fills."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._monitor.recorder.descriptor, self._on_chunks)
        for fd in self._monitor.buffers.descriptors():
            loop.add_reader(fd, self.drain)

    def renew_stale_buffers(self, lost: int) -> None:
        """See that every CPU has working buffers. `lost` is the total of lost events."""
        if self._monitor.buffers.are_stale(lost):
            for fd in self._monitor.buffers.descriptors():
                asyncio.get_running_loop().remove_reader(fd)
            self._monitor.buffers.renew()
            self.listen()

    def drain(self) -> None:
        """Give every event that is waiting to its owner."""
        for record in self._monitor.buffers.in_order():
            try:
                event = decode(record)
                self._owners[event.kind](event)
            except Exception as fault:
                self._health.skip_event(fault)
            self.handled += 1
        self._baselines.events_were_read()
        self._router.events_were_read()
        self._evidence.events_were_read()
        self._monitor.pool.supply_kernel()

    async def catch_up(self, hash_seconds: float = 0) -> None:
        """Bring the daemon up to all that the kernel side has seen so far.

        A new file's profile is final once the file is hashed, which takes as long as its disk
        does. `hash_seconds` is how long to wait for that.
        """
        self.catch_ups += 1
        self.drain()
        await self._baselines.catch_up()
        await self._incidents.catch_up()
        if hash_seconds:
            await self._profiles.wait_for_hashes(hash_seconds)

    def _on_flagged_call(self, event: KernelEvent) -> None:
        self._incidents.on_flagged_call(event, self._baselines.whereabouts(event.origin))

    def _on_caller(self, event: KernelEvent) -> None:
        if event.runtime and event.uid == 0:
            self._containers.expect(event)
        self._incidents.on_caller(event)

    def _on_access(self, event: KernelEvent) -> None:
        self._baselines.on_access(event)
        self._responder.on_access(event)

    def _on_chunks(self) -> None:
        self._router.collect()
        self.drain()
