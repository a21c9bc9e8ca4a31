"""The commands that choose a response, list what it acts on, and release held processes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ebph.daemon.baselines import Baselines
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Profiles
from ebph.daemon.response import Responder, Target
from ebph.errors import EbphError, UsageError
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.baseline import Baseline
from ebph.model.state import Response
from ebph.text import counted, valid_unicode
from ebph.wire import replies, requests
from ebph.wire.requests import TARGET_ARGUMENTS, Request, response_mode, target, whole_number
from ebph.wire.response import Rehearsal, Responding

_REHEARSED_COMMANDS = "response", "lock", "normalize"


@dataclass(frozen=True)
class ResponseCommands:
    """Handles `response`, `responses`, `rehearsal` and `release`."""

    _monitor: Monitor
    _profiles: Profiles
    _baselines: Baselines
    _responder: Responder
    _set: Callable[[Request], Awaitable[replies.Assigned]]
    """The handler of `set`."""

    async def of_setting(self, request: Request) -> replies.Assigned:
        """Change the `response` setting, which applies to targets with no response of their own."""
        return await self._set({"name": "response", "value": response_mode(request).value})

    async def of_profile(self, request: Request) -> replies.Assigned:
        """Give one profile a response of its own."""
        mode = response_mode(request)
        entry = await self._profiles.find.by_target(*target(request))
        # A path means the whole program, whose processes may still run its older versions.
        for each in [entry, *(self._profiles.predecessors_of(entry) if "path" in request else ())]:
            self._monitor.profiles.set_response(each.ref, mode)
        names = entry.names()
        message = f"Set the response of {names['path']} to {mode}"
        if self._responder.targets.mode_of(entry.ref) == "protected":
            message += ", but it is protected and will not be acted on"
        elif mode is not Response.OFF and not self._monitor.profiles.status(entry.ref).testing:
            message += "; it has no effect until its profile is normal or locked"
        if mode is Response.ENFORCE:
            self._responder.end_fallback()
        return {**names, "name": "response", "value": mode.value, "message": message}

    async def of_everything(self, request: Request) -> replies.Assigned:
        """Set the response to `off` or `audit`, and clear every stronger per-target response."""
        mode = response_mode(request)
        has_target = "workload" in request or not request.keys().isdisjoint(TARGET_ARGUMENTS)
        if mode not in (Response.OFF, Response.AUDIT) or has_target or request["all"] is not True:
            raise UsageError("--all goes only with off or audit, and no TARGET", "Leave it out.")
        stronger = {Response.ENFORCE, Response.AUDIT} - {mode}
        refs = [ref for ref, it in self._monitor.profiles.own_responses().items() if it in stronger]
        baselines = [it for it in self._baselines.all() if it.response in stronger]
        for ref in refs:
            self._monitor.profiles.set_response(ref, Response.DEFAULT)
        for baseline in baselines:
            baseline.response = Response.DEFAULT
            self._baselines.changed(baseline)
        held, was_on = len(self._responder.held()), self._responder.mode != "off"
        result = await self.of_setting(request)
        result["message"] += (
            f"; {counted(len(refs), 'program')} and {counted(len(baselines), 'workload')} "
            f"no longer have a response of their own, and "
            f"{counted(held, 'held process runs', 'held processes run')} again"
        )
        if was_on:
            result["message"] += ". A reload or a restart takes `response` from the settings again"
        return result

    async def responses(self, _request: Request) -> list[Responding]:
        """List the enforced targets, and then the others that have a response of their own."""
        responder, enforced = self._responder, self._responder.targets.enforced()
        others: list[Target] = [*self._monitor.profiles.own_responses()]
        others += [it for it in self._baselines.all() if it.response is not Response.DEFAULT]
        warnings_of, ready = responder.targets.rehearsal(), responder.targets.candidates()
        rows: list[Responding] = []
        async for each in paced(enforced.union(others)):
            key = None
            if isinstance(each, Baseline):
                name, own = valid_unicode(each.name), each.response
            elif entry := self._profiles.entry_if_registered(each):
                name, key = entry.names()["path"], entry.names()["key"]
                own = self._monitor.profiles.state(entry.ref).response
            else:
                continue
            rows.append(
                {
                    "kind": "program" if key else "workload",
                    "name": name,
                    "key": key,
                    "own_response": own.value,
                    "response": responder.targets.mode_of(each),
                    "is_ready": each in ready,
                    "is_enforced": each in enforced,
                    "warnings": [] if own is Response.OFF else warnings_of(each),
                }
            )
        return sorted(rows, key=lambda row: (not row["is_enforced"], row["kind"], row["name"]))

    async def rehearsal(self, request: Request) -> Rehearsal:
        """The warnings that `response enforce`, `lock` or `normalize` would give for a target."""
        if (command := request.get("of")) not in _REHEARSED_COMMANDS:
            hint = f"Give {' or '.join(_REHEARSED_COMMANDS)}."
            raise UsageError("`of` is not a command that can begin enforcement", hint)
        responder = self._responder
        if "workload" in request:
            baseline = self._baselines.find(requests.workload_target(request))
            targets: list[Target] = [] if command == "normalize" else [baseline]
        elif request.keys().isdisjoint(TARGET_ARGUMENTS):
            targets = [
                it for it, own in responder.targets.candidates().items() if own is Response.DEFAULT
            ]
        else:
            targets = [(await self._profiles.find.by_target(*target(request))).ref]
        modes = ("off", "audit", "enforce") if command == "response" else ("enforce",)
        enforced, warnings_of = responder.targets.enforced(), responder.targets.rehearsal()
        new = [
            it for it in targets if it not in enforced and responder.targets.mode_of(it) in modes
        ]
        lists = [warnings_of(it, is_locked=command == "lock") async for it in paced(new)]
        return {"warnings": [warning for each in lists for warning in each]}

    async def release(self, request: Request) -> replies.Released:
        """Clear the LFC of one thread's process, or of every process, and resume it if held."""
        tid = None if request.get("all") is True else whole_number(request, "tid")
        pids = {thread.pid for thread in self._monitor.threads() if tid in (None, thread.tid)}
        if tid is not None and not pids:
            raise EbphError(f"no watched thread has the ID {tid}", "See `ebph-ps -t`.")
        released = self._responder.release(pids)
        message = f"Released {counted(len(released), 'held process', 'held processes')}"
        return {"message": message, "released": released}
