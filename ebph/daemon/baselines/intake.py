"""Scheduling accesses: each is judged immediately, or queued if it is unbound or in a flood."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ebph.daemon.baselines.catalog import Binding, Catalog
from ebph.daemon.baselines.judging import Judge
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Health
from ebph.kernel.accesses import Accesses
from ebph.kernel.decoding import decode_access, time_of
from ebph.kernel.events import AccessEvent, CallerEvent
from ebph.kernel.monitor import boot_time
from ebph.model.baselines.signs import RULED_KINDS
from ebph.model.workloads.lanes import Lanes

_MAX_WAITING = 16384
"""How many accesses may wait in the lanes, and how many for their origin to be bound.

Further ones are counted as `accesses_missed` or `accesses_unlearnt`, and judged if they recur.
"""
_SHORT_LANE = 128
"""A lane shorter than this may still grow, until twice `_MAX_WAITING` accesses are waiting."""
_MAX_IMMEDIATE = 256
"""How many accesses from one read of the kernel's buffers are judged without being queued."""
_TURNS_IN_A_SLICE = 32


class _Arrival(NamedTuple):
    """The origin's binding and the process's details, captured when the access was queued."""

    binding: Binding
    caller: CallerEvent | None


@dataclass
class Intake:
    """Passes accesses from the kernel to `Judge`.

    A flood is judged in slices, so that the daemon can do other work in between. Each origin has
    one lane (a queue) for each of its rate limits, and the lanes are served round-robin, so that
    one workload's flood cannot hide another's finding.
    """

    _accesses: Accesses
    _catalog: Catalog
    _judge: Judge
    _incidents: Incidents
    _health: Health

    def __post_init__(self) -> None:
        self._immediate_left = _MAX_IMMEDIATE
        self._lanes = Lanes[_Arrival](_MAX_WAITING, _SHORT_LANE)
        self._recordings = self._incidents.evidence.awaited
        self.unbound: deque[AccessEvent] = deque()
        """Accesses whose origin is not bound yet.

        Either its container's description is still being read, or the origin's event is in another
        CPU's buffer or was lost.
        """

    def on_access(self, event: AccessEvent) -> None:
        """Judge an access now, or queue it."""
        self._incidents.evidence.hold(event.evidence)
        if self._admit(event):
            return
        if len(self.unbound) < _MAX_WAITING:
            self._recordings[event.evidence] += 1
            event.caller = self._incidents.caller_of(event)
            self.unbound.append(event)
        else:
            self._miss(event)

    def events_were_read(self) -> None:
        """Called after each read of the kernel's buffers."""
        self._immediate_left = _MAX_IMMEDIATE

    def retry_unbound(self, give_up_before: int = 0) -> None:
        """Retry the accesses whose origin was not bound.

        If the origin is still unknown, accesses older than the boot time `give_up_before` are
        counted as missed.
        """
        for _ in range(len(self.unbound)):
            event = self.unbound.popleft()
            if self._admit(event):
                self._release_recording(event)
            elif event.time < give_up_before and event.origin not in self._catalog.bindings:
                self._release_recording(event)
                self._miss(event)
            else:
                self.unbound.append(event)

    async def catch_up(self) -> None:
        """Wait until the accesses that are in the lanes now have been judged."""
        now = boot_time()
        while any(time_of(record) < now for record in self._lanes.firsts()):
            await asyncio.sleep(0)

    def _admit(self, event: AccessEvent) -> bool:
        """Judge an access or queue it in its lane. Returns false if its origin is not bound."""
        if not (binding := self._catalog.bindings.get(event.origin)) or binding.is_awaited:
            return False
        lane = event.origin, event.rate
        # An exec with a response is never queued: the response is added to its incident next.
        if event.refusal or (self._immediate_left > 0 and lane not in self._lanes):
            self._immediate_left -= 1
            self._judge_now(event, binding)
        elif self._lanes.add(lane, event.record, self._arrival(event, binding)):
            self._recordings[event.evidence] += 1
            if len(self._lanes) == 1:
                asyncio.get_running_loop().call_soon(self._take_turns)
        else:
            self._miss(event, binding)
            self._judge.missed(event.access, binding)
        return True

    def _judge_now(self, event: AccessEvent, binding: Binding) -> None:
        """Judge an access. On an error, remove it from the kernel's cache so it is sent again."""
        try:
            self._judge.judge(event, binding)
        except Exception as fault:
            self._accesses.forget(event.mark)
            self._health.skip_event(fault)

    def _arrival(self, event: AccessEvent, binding: Binding) -> _Arrival:
        return _Arrival(binding, self._incidents.caller_of(event))

    def _take_turns(self) -> None:
        try:
            for _ in range(min(len(self._lanes), _TURNS_IN_A_SLICE)):
                record, (binding, caller) = self._lanes.take()
                event = decode_access(record)
                event.caller = caller
                self._release_recording(event)
                self._judge_now(event, binding)
        finally:
            if self._lanes:
                asyncio.get_running_loop().call_soon(self._take_turns)

    def _release_recording(self, event: AccessEvent) -> None:
        self._recordings[event.evidence] -= 1
        if not self._recordings[event.evidence]:
            del self._recordings[event.evidence]

    def _miss(self, event: AccessEvent, binding: Binding | None = None) -> None:
        self._accesses.forget(event.mark)
        kind, workload = event.access.kind, binding.workload if binding else None
        if (
            kind in RULED_KINDS
            or not workload
            or kind in workload.baseline.kinds_that_are("watching")
        ):
            self._health.counts["accesses_missed"] += 1
        else:
            self._health.counts["accesses_unlearnt"] += 1
