"""The commands that list workloads, and show and change their baselines."""

import time
from dataclasses import dataclass

from ebph.daemon.api.life_cycle import REFUSALS
from ebph.daemon.api.workload_rows import (
    BaselineSummary,
    outcome,
    subject,
    whole_baseline,
    workload_row,
)
from ebph.daemon.baselines import Baselines
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import pace, paced
from ebph.daemon.response import Responder
from ebph.daemon.turns import Turns
from ebph.errors import EbphError, UsageError
from ebph.model.baselines.access import Kind
from ebph.model.baselines.baseline import Baseline
from ebph.model.state import Response
from ebph.text import printable, shortened, valid_unicode
from ebph.wire import requests
from ebph.wire.requests import Request
from ebph.wire.workloads import (
    AssignedToWorkload,
    ChangedBaseline,
    WholeBaseline,
    Workload,
    WorkloadChange,
)

_SHOWN_CHARACTERS = 200
_CHANGES = {
    "normalize": Baseline.normalize,
    "tolerize": Baseline.tolerize,
    "reset": Baseline.reset,
    "lock": Baseline.lock,
    "unlock": Baseline.unlock,
}


def _check_lock(command: str, baseline: Baseline) -> None:
    """Raise EbphError if the lock state forbids a command, by the same rules as for profiles."""
    if command == "lock" or baseline.locked == (command == "unlock"):
        return
    problem, hint = REFUSALS["locked" if baseline.locked else "not_locked"]
    raise EbphError(f"{subject(baseline)} {problem}", hint)


def _objects(baseline: Baseline, kind: Kind) -> set[str]:
    return {entry.object for entry in baseline.entries() if entry.kind == kind}


def _entry_in_words(kind: Kind, text: str) -> str:
    return f"`{kind} {shortened(valid_unicode(text), _SHOWN_CHARACTERS)}`"


@dataclass(frozen=True)
class WorkloadCommands:
    """Handles `workloads`, `baseline`, its entries, and the commands whose TARGET is a workload."""

    _baselines: Baselines
    _responder: Responder
    _outputs: Outputs
    _turns: Turns

    async def workloads(self, _request: Request) -> list[Workload]:
        """Every workload that has a baseline, by name."""
        counts = await self._baselines.process_counts()
        return [workload_row(it, counts[it.name]) async for it in paced(self._baselines.all())]

    async def baseline(self, request: Request) -> WholeBaseline:
        """The full contents of one baseline."""
        name = requests.workload_name(request.get("name", request.get("workload")))
        counts = await self._baselines.process_counts()
        await pace()
        baseline = self._baselines.find(name)
        row = workload_row(baseline, counts[baseline.name])
        return whole_baseline(
            baseline, row, self._responder.targets.mode_of(baseline), self._baselines.wait
        )

    async def change(self, request: Request) -> ChangedBaseline:
        """Normalize, tolerize, reset, lock or unlock a baseline, as the request says."""
        command, name = str(request["command"]), requests.workload_target(request)
        async with self._turns.take(command):
            baseline = self._baselines.find(name)
            _check_lock(command, baseline)
            before = BaselineSummary.of(baseline)
            _CHANGES[command](baseline, time.time())
            self._baselines.changed(baseline)
            message = outcome(command, baseline, before)
        return await self._changed(baseline, message)

    async def delete(self, request: Request) -> WorkloadChange:
        """Delete a baseline."""
        name = requests.workload_target(request)
        counts = await self._baselines.process_counts()
        async with self._turns.take("delete"):
            baseline = self._baselines.find(name)
            _check_lock("delete", baseline)
            self._baselines.delete(baseline)
        message = f"Deleted {subject(baseline)}"
        if counts[baseline.name]:
            message += "; it is still running, and starts a new one"
        return {"workload": valid_unicode(baseline.name), "message": message}

    async def add_entry(self, request: Request) -> ChangedBaseline:
        """Add an object or pattern to a baseline, even if it is locked."""
        name, (kind, text) = requests.workload_target(request), requests.entry(request)
        async with self._turns.take("add_entry"):
            baseline = self._baselines.find(name)
            before = _objects(baseline, kind)
            new = [it.object for it in baseline.departures if it.kind == kind]
            text = self._outputs.masks.unmasked(text, [it.replace("*", "{star}") for it in new])
            try:
                baseline.add(kind, text, time.time())
            except ValueError as error:
                problem = f"cannot add {_entry_in_words(kind, text)}: {error}"
                raise UsageError(problem, "Nothing was changed.") from None
            self._baselines.changed(baseline)
            added = _objects(baseline, kind) - before
        message = f"Added {_entry_in_words(kind, text)} to {subject(baseline)}"
        if not added:
            message += "; an entry already covered it"
        elif text not in added:
            message += f", as {_entry_in_words(kind, min(added))}"
        if baseline.status(kind) == "open":
            message += f"; {kind} is open, and is not checked"
        return await self._changed(baseline, message)

    async def remove_entry(self, request: Request) -> ChangedBaseline:
        """Remove an entry from a baseline, even if it is locked."""
        name, (kind, text) = requests.workload_target(request), requests.entry(request)
        hint = "Give an entry as `ebph-admin baseline NAME --all` shows it."
        async with self._turns.take("remove_entry"):
            baseline = self._baselines.find(name)
            spellings = {
                spell(it): it
                for spell in (printable, valid_unicode, str)
                for it in _objects(baseline, kind)
            }
            text = spellings.get(text) or self._outputs.masks.unmasked(
                text, _objects(baseline, kind)
            )
            try:
                is_removed = baseline.remove(kind, text)
            except ValueError:
                is_removed = False
            if not is_removed:
                problem = f"{subject(baseline)} has no entry {_entry_in_words(kind, text)}"
                raise EbphError(problem, hint)
            self._baselines.changed(baseline)
        message = f"Removed {_entry_in_words(kind, text)} from {subject(baseline)}"
        if baseline.status(kind) == "learning":
            message += f"; {kind} is learning, so it comes back if it is used again"
        return await self._changed(baseline, message)

    async def response(self, request: Request) -> AssignedToWorkload:
        """Set one baseline's own response. This does not wait for other commands to finish."""
        mode = requests.response_mode(request)
        baseline = self._baselines.find(requests.workload_target(request))
        baseline.response = mode
        self._baselines.changed(baseline)
        if mode is Response.ENFORCE:
            self._responder.end_fallback()
        name, in_force = valid_unicode(baseline.name), self._responder.targets.mode_of(baseline)
        message = f"Set the response of the workload {name} to {mode}"
        if in_force == "protected":
            message += ", but it is protected and will not be acted on"
        elif in_force != "off" and not baseline.locked:
            message += "; it has no effect until its baseline is locked"
        elif in_force != "off" and baseline.status("run") == "open":
            message += "; it has no effect while run is open"
        return {"workload": name, "name": "response", "value": mode.value, "message": message}

    async def _changed(self, baseline: Baseline, message: str) -> ChangedBaseline:
        counts = await self._baselines.process_counts()
        row = workload_row(baseline, counts[baseline.name])
        return {**row, "workload": row["name"], "message": message}
