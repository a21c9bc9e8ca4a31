"""Arming the kernel side, logging what it does, and ending each hold."""

import asyncio
import time
from collections.abc import Set
from typing import Literal, NamedTuple

from ebph.daemon.baselines import Baselines
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs, thread_fields
from ebph.daemon.profiles import Profiles, name_if_known
from ebph.daemon.response.safeguards import Guardian, Tripwire
from ebph.daemon.response.targets import Targets
from ebph.kernel.events import AccessEvent, DelayEvent, ExecEvent, ExecRefusalEvent
from ebph.kernel.holds import Hold, is_same_process
from ebph.kernel.monitor import Monitor, boot_time
from ebph.settings.fields import Settings
from ebph.text import roughly
from ebph.wire import events

# The kernel side stops holding processes if the daemon has not renewed this lease (nanoseconds).
_LEASE = 5 * 10**9
_CONCURRENT_SECONDS = 5
_FALLEN_BACK = (
    "more than {} profiles were being acted on at once, so the response has fallen back to audit "
    "and every held process was released{}. See `ebph-admin incidents`, then ask for enforce again"
)


_PROGRAMS_STILL_REFUSED = "; locked baselines still refuse programs"


class _TrackedHold(NamedTuple):
    hold: Hold
    timer: asyncio.TimerHandle
    tripwire: Tripwire


class Responder:
    """Arms the kernel side while anything is enforced. When disarmed, the response has no cost."""

    def __init__(
        self,
        monitor: Monitor,
        profiles: Profiles,
        baselines: Baselines,
        incidents: Incidents,
        outputs: Outputs,
        settings: Settings,
    ) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._baselines = baselines
        self._incidents = incidents
        self._outputs = outputs
        self._settings = settings
        self._kernel = monitor.enforcement
        self._holds = monitor.enforcement.holds
        self._guardian = Guardian(monitor.enforcement)
        self._lock = asyncio.Lock()
        self.targets = Targets(monitor, profiles, baselines, incidents, settings)
        self._renew_after = 0
        self._tracked: dict[int, _TrackedHold] = {}
        self._acted_on: dict[int | str, float] = {}
        """By profile ref or workload name: until when it counts toward `max_responding`."""

    def configure(self, settings: Settings) -> None:
        """Apply new settings. The kernel side is armed or disarmed by the next `review`."""
        self._settings = settings
        self.targets.configure(settings)

    @property
    def mode(self) -> Literal["off", "audit", "enforce"]:
        """The response in force for the profiles that have none of their own."""
        mode = self._settings.response
        return "audit" if mode == "enforce" and self.targets.profiles_fell_back else mode

    def held(self) -> dict[int, Hold]:
        """The processes that are stopped by a response and by nothing else."""
        holds = self._holds.all() if self._kernel.guardian else {}
        return {pid: hold for pid, hold in holds.items() if not hold.foreign}

    def end_fallback(self) -> None:
        """Enforce again after `max_responding` was passed, from the next `review` on."""
        self._outputs.health.problem["response"] = None
        self.targets.profiles_fell_back = self.targets.baselines_fell_back = False
        self._acted_on.clear()

    async def review(self) -> None:
        """Arm or disarm the kernel side, after a change of settings or profiles."""
        wanted = self._settings.response == "enforce" or self._monitor.profiles.any_enforced()
        wanted = wanted or self._baselines.any_enforced()
        if not wanted:
            self.end_fallback()
        self.targets.is_enforcing = wanted and self._monitor.monitoring
        await self.tick()

    async def tick(self) -> None:
        """Keep the kernel side armed if it should be, and find any hold whose event was lost."""
        async with self._lock:
            if not (self.targets.is_enforcing and self._guardian.alive):
                self._kernel.hold_until(0)
            if self.targets.is_enforcing:
                self._kernel.attach()
            self._allow_refusals()
            self._sweep()
            if not self.targets.is_enforcing:
                await self._guardian.stop()
                self._kernel.detach()
                return
            if not self._guardian.alive:
                await self._guardian.start()
            self._allow_holds()

    def _allow_refusals(self) -> None:
        self._kernel.refuse(
            execs=self.targets.is_enforcing and not self.targets.profiles_fell_back,
            programs=self.targets.is_enforcing and not self.targets.baselines_fell_back,
        )

    def _allow_holds(self) -> None:
        """Renew the kernel side's lease to hold processes, and warn if it had expired."""
        now = boot_time()
        before = self._kernel.hold_until(0 if self.targets.profiles_fell_back else now + _LEASE)
        self._renew_after = now + _LEASE // 10
        if 0 < before < now:
            lapse = roughly((now - before) / 1e9)
            self._outputs.say("warning", f"No process was held for {lapse}: the daemon stalled.")

    def on_access(self, event: AccessEvent) -> None:
        """Log the response, if a locked baseline refused or audited the program in an access."""
        if event.refusal:
            workload = self._baselines.name_of(event.origin)
            self._respond(event, event.access.object, workload, enforced=event.refusal == "enforce")

    def on_delay(self, event: DelayEvent) -> None:
        """Log a delay, and set the timer that ends it."""
        self._respond(event, None, None, enforced=event.enforced)

    def on_exec_refusal(self, event: ExecRefusalEvent) -> None:
        """Log an exec that was refused because of its thread's LFC."""
        if event.enforced:  # the kernel sends an exec event only if the program runs
            thread = event.time, event.ref, event.pid, event.tid, event.ppid, event.uid
            self._incidents.on_exec(
                ExecEvent(*thread, window=(), evidence=0, earlier_evidence=0, program=event.program)
            )
        self._respond(event, event.program, None, enforced=event.enforced)

    def _respond(
        self,
        event: DelayEvent | ExecRefusalEvent | AccessEvent,
        program: str | None,
        workload: str | None,
        *,
        enforced: bool,
    ) -> None:
        """Log a delay or a refused exec, count it in its incident, and track any hold."""
        action: Literal["delay", "refuse_exec", "kill_at_exec"]
        if isinstance(event, DelayEvent):
            action, delay = "delay", event.milliseconds
        else:
            action = "refuse_exec" if self._kernel.exec_refusal == "lsm" else "kill_at_exec"
            delay = 0
        mode: Literal["audit", "enforce"] = "enforce" if enforced else "audit"
        response: events.Response = {
            "type": "response",
            "time": self._monitor.wall_time(event.time),
            **name_if_known(self._profiles.entry_for(event.ref)),
            **thread_fields(event),
            **self._incidents.container_of(event),
            "action": action,
            "mode": mode,
            "delay": delay / 1000 if action == "delay" else None,
            "program": program,
            "incident": self._incidents.add_response(
                event, f"{action} ({mode})", delay if enforced else 0
            ),
            "workload": workload,
        }
        self._outputs.emit(response)
        self.on_hold_changed(event.pid)
        if self.targets.is_enforcing and boot_time() > self._renew_after and self._guardian.alive:
            self._allow_holds()  # in a flood of responses, `tick` may run too late
        if enforced and not self.targets.baselines_fell_back:
            self._fall_back_if_too_many(workload or event.ref, delay / 1000)

    def on_hold_changed(self, pid: int) -> None:
        """Track a process's hold, after it began or another process also stopped the process."""
        self._track(pid, self._holds.get(pid))

    def release(self, pids: Set[int]) -> list[int]:
        """Clear the LFC of some processes, and return those that were held and are now resumed."""
        for thread in self._monitor.threads():
            if thread.pid in pids and thread.lfc:
                self._kernel.clear_lfc(thread.tid)
        holds = self.held()
        released = [pid for pid, hold in holds.items() if pid in pids and self._end(pid, hold)]
        for pid in released:  # the list grows: parents that stopped with a child resume too
            parents = [parent for parent, hold in holds.items() if hold.child == pid]
            released += [parent for parent in parents if self._end(parent, holds[parent])]
        return released

    def _fall_back_if_too_many(self, subject: int | str, delay: float) -> None:
        now, most = time.monotonic(), self._settings.max_responding
        self._acted_on[subject] = now + delay + _CONCURRENT_SECONDS
        self._acted_on = {ref: until for ref, until in self._acted_on.items() if until > now}
        # Any user can make programs anomalous, and that must not unlock a service.
        workloads = sum(isinstance(it, str) for it in self._acted_on)
        self.targets.baselines_fell_back = workloads > most
        if self.targets.baselines_fell_back or (
            len(self._acted_on) > most and not self.targets.profiles_fell_back
        ):
            still_refuses = not self.targets.baselines_fell_back and self._baselines.refusing()
            remark = _PROGRAMS_STILL_REFUSED if still_refuses else ""
            self.targets.profiles_fell_back = True
            self._outputs.health.problem["response"] = _FALLEN_BACK.format(most, remark)
            self._kernel.hold_until(0)
            self._allow_refusals()
            self._sweep()
            self._outputs.log_problems()

    def _sweep(self) -> None:
        """Track the holds that still apply, and end the others."""
        holds, profiles = self.held(), self._monitor.profiles
        for pid in self._tracked.keys() - holds.keys():
            self._track(pid, None)
        for pid, hold in holds.items():
            ref = profiles.follow(hold.ref)
            still_applies = (
                ref
                and profiles.state(ref).status.testing
                and self.targets.mode_of(ref) == "enforce"
            )
            if (
                still_applies
                and self.targets.is_enforcing
                and (not hold.child or hold.child in holds)
            ):
                self._track(pid, hold)
            else:
                self._end(pid, hold)

    def _track(self, pid: int, hold: Hold | None) -> None:
        """Set up the timer and the tripwire for a process's hold, or remove them if it has none."""
        if old := self._tracked.get(pid):
            if old.hold == hold:
                return
            del self._tracked[pid]
            old.timer.cancel()
            old.tripwire.remove()
        if hold and not hold.foreign:
            tripwire, wait = Tripwire(pid), (hold.due - boot_time()) / 1e9
            wait = max(wait, 0.001) if is_same_process(pid, hold) else 0
            timer = asyncio.get_running_loop().call_later(wait, self._end, pid, hold)
            self._tracked[pid] = _TrackedHold(hold, timer, tripwire)

    def _end(self, pid: int, hold: Hold) -> bool:
        resumed = self._holds.resume(pid, hold)
        self._track(pid, self._holds.get(pid))
        return resumed
