"""The daemon's half of a response: arming the kernel side, and ending each hold."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from ebph.daemon.outputs.events import Outputs
from ebph.daemon.response.safeguards import Guardian, Tripwire
from ebph.kernel.events import KernelEvent
from ebph.kernel.holds import Hold, is_same_process
from ebph.kernel.monitor import Monitor, Watched, boot_time
from ebph.model.state import Response
from ebph.settings.fields import Settings

# The kernel side enforces only this long after it last heard from the daemon.
_TRUSTED = 5 * 10**9
_AT_ONCE_SECONDS = 5
_FALLEN_BACK = (
    "more than {} profiles were being acted on at once, so the response has fallen back to audit "
    "and every held process was released. See `ebph-admin incidents`, then ask for enforce again"
)


class _Tended(NamedTuple):
    hold: Hold
    timer: asyncio.TimerHandle
    tripwire: Tripwire


class Responder:
    """Costs nothing, here or in the kernel, until something is to be enforced."""

    def __init__(self, monitor: Monitor, outputs: Outputs, settings: Settings) -> None:
        self._monitor = monitor
        self._outputs = outputs
        self._kernel = monitor.enforcement
        self._holds = monitor.enforcement.holds
        self._guardian = Guardian(monitor.enforcement)
        self._lock = asyncio.Lock()
        self._wanted = False
        self._tended: dict[int, _Tended] = {}
        self._acted_on: dict[int, float] = {}
        self.settings = settings
        self.exec_refusal = monitor.enforcement.exec_refusal
        self.problem: str | None = None

    def held(self) -> dict[int, Hold]:
        """The processes that are stopped by a response and by nothing else."""
        holds = self._holds.all() if self._kernel.guardian else {}
        return {pid: hold for pid, hold in holds.items() if not hold.foreign}

    def mode_of(self, ref: int) -> str:
        """What is done about a profile's anomalies while it is normal."""
        profiles = self._monitor.profiles
        own = profiles.state(ref).response
        mode = self.settings.response if own is Response.DEFAULT else own.value
        if not profiles.may_respond(ref):
            return "protected"
        return "audit" if mode == "enforce" and self.problem else mode

    async def review(self, *, afresh: bool = False) -> None:
        """Catch up with a change of settings or profiles. `afresh` ends a fall back to audit."""
        wanted = self.settings.response == "enforce" or self._monitor.profiles.any_enforced()
        if afresh or not wanted:
            self.problem = None
            self._acted_on.clear()
        self._wanted = wanted and self._monitor.monitoring
        await self.tick()

    async def tick(self) -> None:
        """Keep the kernel side armed if it should be, and find any hold whose event was lost."""
        async with self._lock:
            if not (self._wanted and self._guardian.alive):
                self._kernel.enforce_until(0)
            self._sweep()
            if not self._wanted:
                await self._guardian.stop()
                self._kernel.detach()
                return
            self._kernel.attach()
            if not self._guardian.alive:
                await self._guardian.start()
            self._kernel.enforce_until(0 if self.problem else boot_time() + _TRUSTED)

    def note(self, event: KernelEvent) -> None:
        """Take in an event of the response buffer."""
        self._tend(event.pid, self._holds.get(event.pid))
        if not event.enforced or self.problem:
            return
        now, most = time.monotonic(), self.settings.max_responding
        self._acted_on[event.ref] = now + event.delay / 1000 + _AT_ONCE_SECONDS
        self._acted_on = {ref: until for ref, until in self._acted_on.items() if until > now}
        if len(self._acted_on) > most:
            self.problem = _FALLEN_BACK.format(most)
            self._kernel.enforce_until(0)
            self._sweep()
            self._outputs.emit("error", message=f"ALERT: {self.problem}.")

    def release(self, chosen: Callable[[Watched], bool]) -> list[int]:
        """Clear the LFC of the processes that have a chosen thread, and return those resumed."""
        threads = self._monitor.threads()
        pids = {thread.pid for thread in threads if chosen(thread)}
        for thread in threads:
            if thread.pid in pids and thread.lfc:
                self._kernel.pardon(thread.tid)
        return [pid for pid, hold in self.held().items() if pid in pids and self._end(pid, hold)]

    def _sweep(self) -> None:
        holds, profiles = self.held(), self._monitor.profiles
        for pid in self._tended.keys() - holds.keys():
            self._tend(pid, None)
        for pid, hold in holds.items():
            ref = profiles.follow(hold.ref)
            stands = ref and profiles.state(ref).status.testing and self.mode_of(ref) == "enforce"
            if stands and self._wanted:
                self._tend(pid, hold)
            else:
                self._end(pid, hold)

    def _tend(self, pid: int, hold: Hold | None) -> None:
        """Set the timer and the tripwire that a process's hold calls for, if any."""
        if old := self._tended.get(pid):
            if old.hold == hold:
                return
            del self._tended[pid]
            old.timer.cancel()
            old.tripwire.remove()
        if hold and not hold.foreign:
            tripwire, wait = Tripwire(pid), (hold.due - boot_time()) / 1e9
            wait = max(wait, 0.001) if is_same_process(pid, hold) else 0
            timer = asyncio.get_running_loop().call_later(wait, self._end, pid, hold)
            self._tended[pid] = _Tended(hold, timer, tripwire)

    def _end(self, pid: int, hold: Hold) -> bool:
        resumed = self._holds.resume(pid, hold)
        self._tend(pid, self._holds.get(pid))
        return resumed
