"""Passes each kernel event to its handler. Nothing else reads the perf buffers."""

import asyncio
from dataclasses import dataclass
from typing import assert_never

from ebph.daemon.baselines import Baselines
from ebph.daemon.containers import Containers
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Health
from ebph.daemon.profiles import Profiles
from ebph.daemon.recordings import ChunkRouter, EvidenceRecorder
from ebph.daemon.response import Responder
from ebph.kernel import events
from ebph.kernel.decoding import decode
from ebph.kernel.monitor import Monitor


@dataclass
class Dispatcher:
    """Reads the kernel's events as they arrive, and on demand before a command is answered."""

    _monitor: Monitor
    _profiles: Profiles
    _containers: Containers
    _baselines: Baselines
    _incidents: Incidents
    _responder: Responder
    _router: ChunkRouter
    _evidence: EvidenceRecorder
    _health: Health
    handled: int = 0
    """How many events have been passed to their handlers."""
    catch_ups: int = 0
    """How many times `catch_up` has been called. Every request calls it."""

    def listen(self) -> None:
        """Register the perf buffers and the ring buffer of recorded calls with the event loop."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._monitor.recorder.descriptor, self._on_chunks)
        for fd in self._monitor.buffers.descriptors():
            loop.add_reader(fd, self.drain)

    def renew_stale_buffers(self, lost: int) -> None:
        """Reopen the perf buffers if one may have stopped working, as when a CPU goes offline.

        `lost` is the total number of lost events.
        """
        if self._monitor.buffers.are_stale(lost):
            for fd in self._monitor.buffers.descriptors():
                asyncio.get_running_loop().remove_reader(fd)
            self._monitor.buffers.renew()
            self.listen()

    def drain(self) -> None:
        """Handle every waiting event. An exception in a handler loses only that event."""
        for record in self._monitor.buffers.in_order():
            try:
                self._handle(decode(record))
            except Exception as fault:
                self._health.skip_event(fault)
            self.handled += 1
        self._baselines.events_were_read()
        self._router.events_were_read()
        self._evidence.events_were_read()
        self._monitor.pool.supply_kernel()

    async def catch_up(self, hash_seconds: float = 0) -> None:
        """Wait until the daemon has handled every event that the kernel has sent so far.

        A new executable's profile is final only once the file is hashed, which a slow disk can
        delay. `hash_seconds` is the longest time to wait for that.
        """
        self.catch_ups += 1
        self.drain()
        await self._baselines.catch_up()
        await self._incidents.catch_up()
        if hash_seconds:
            await self._profiles.wait_for_hashes(hash_seconds)

    def _handle(self, event: events.Event) -> None:
        match event:
            case events.AccessEvent():
                self._baselines.on_access(event)
                self._responder.on_access(event)
            case events.FlaggedCallEvent():
                self._incidents.on_flagged_call(event, self._baselines.placement(event.origin))
            case events.CallerEvent():
                if event.by_container_runtime and event.uid == 0:
                    self._containers.expect(event)
                self._incidents.on_caller(event)
            case events.ContextEvent():
                self._incidents.on_context(event)
            case events.ExecEvent():
                self._incidents.on_exec(event)
            case events.OriginEvent():
                self._baselines.on_origin(event)
            case events.SignalEvent():
                self._baselines.on_signal(event)
            case events.ExitEvent():
                self._baselines.on_exit(event)
            case events.FileEvent():
                self._profiles.on_file(event)
            case events.LifeCycleEvent() | events.LimitEvent() | events.NewSequenceEvent():
                self._profiles.on_life_cycle(event)
            case events.DelayEvent():
                self._responder.on_delay(event)
            case events.ExecRefusalEvent():
                self._responder.on_exec_refusal(event)
            case events.HoldChangedEvent():
                self._responder.on_hold_changed(event.pid)
            case _:
                assert_never(event)

    def _on_chunks(self) -> None:
        self._router.collect()
        self.drain()
