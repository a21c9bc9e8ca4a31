"""The commands that close incidents: `accept` teaches them, and `dismiss` does not."""

import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ebph.daemon.baselines import Baselines
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Profiles
from ebph.daemon.response import Responder
from ebph.daemon.storage import Storage
from ebph.daemon.triage.choosing import Choice, Chooser, in_words
from ebph.daemon.triage.findings import DeparturesByIncident
from ebph.daemon.triage.teaching import Taught, Teacher
from ebph.daemon.turns import Turns
from ebph.errors import EbphError
from ebph.kernel.monitor import Monitor
from ebph.model.triage.undo import Closure, UndoRecord
from ebph.store.incidents import MAX_CLOSURE_BYTES, Details, pack_closure
from ebph.text import listing
from ebph.wire import triage
from ebph.wire.replies import Incident
from ebph.wire.requests import Request, switch


def _has_changes(record: UndoRecord) -> bool:
    return bool(record.profiles or record.baseline.changes)


def _all_repeats(earlier: Closure, repeats: list[int]) -> list[int]:
    """An incident's new repeats, together with those from an earlier close."""
    return sorted({*earlier.repeats, *repeats})[-triage.MAX_IDS :]


def _closure_of_accept(
    row: Incident, earlier: Closure, record: UndoRecord, repeats: list[int]
) -> Closure:
    """The closure of an accept. If the incident was accepted before, `undo` takes back both."""
    records = earlier.undo_records if row["state"] == "accepted" else []
    if records is not None and _has_changes(record):
        records = [*records, record]
    closure = Closure(records, _all_repeats(earlier, repeats), [])
    is_too_large = len(pack_closure(closure)) > MAX_CLOSURE_BYTES
    return closure._replace(undo_records=None) if is_too_large else closure


def _refuse_accepted(row: Incident, _details: Details) -> None:
    if row["state"] == "accepted":
        hint = f"`ebph-admin undo {row['id']}` takes that back."
        raise EbphError(f"incident {row['id']} is accepted already", hint)


def _outcome(row: Incident, repeats: list[int], clauses: list[str]) -> triage.ClosedIncident:
    """One incident's part of a result, with empty lists for what it taught."""
    if repeats:
        clauses = [*clauses, f"with its {in_words(repeats, 'repeat')}"]
    return {
        "id": row["id"],
        "severity": row["severity"],
        "reason": row["reason"],
        "workload": row["workload"],
        "profiles": [],
        "accesses": [],
        "entries": [],
        "repeats": repeats,
        "message": "; ".join(clauses),
    }


def _outcome_of_accept(
    row: Incident, taught: Taught, repeats: list[int], *, dry_run: bool
) -> triage.ClosedIncident:
    """One incident's part of a result, if it was accepted or would be."""
    accept, teach = ("Would accept", "teach") if dry_run else ("Accepted", "taught")
    text = f"{accept} incident {row['id']}"
    if taught.phrases:
        text += f", and {teach} {listing(taught.phrases)}"
    elif not row["workload"]:
        text += f", of no workload, so nothing {'would be' if dry_run else 'was'} taught"
    outcome = _outcome(row, repeats, [text, *taught.notes])
    outcome["profiles"], outcome["accesses"] = taught.profiles, taught.accesses
    outcome["entries"] = taught.entries
    return outcome


def _result(
    verb: str, choice: Choice, outcomes: list[triage.ClosedIncident], digest: str, *, dry_run: bool
) -> triage.Closed:
    repeats = sorted(choice.repeats)
    if len(outcomes) == 1:
        message = outcomes[0]["message"]
    elif outcomes:
        message = f"{verb} {in_words(it['id'] for it in outcomes)}"
        message += f"; with their {in_words(repeats, 'repeat')}" if repeats else ""
    elif choice.skipped:
        first = choice.skipped[0]
        hint = "`ebph-admin dismiss` closes an incident without teaching it."
        raise EbphError(f"incident {first['id']} cannot be closed: {first['message']}", hint)
    else:
        message = "No open incident matches, so nothing was changed"
    if choice.skipped:
        message += f"; {in_words(it['id'] for it in choice.skipped)} cannot be closed"
    return {
        "incidents": outcomes,
        "repeats": repeats,
        "skipped": choice.skipped,
        "dry_run": dry_run,
        "digest": digest,
        "message": message,
    }


async def _checked_digest(request: Request, choice: Choice) -> str:
    """The hash of a choice. Raises EbphError if it differs from the dry run's in the request."""
    digest = await choice.digest()
    if request.get("digest") not in (None, digest):
        hint = "Nothing was changed. Look again, or give --yes."
        raise EbphError("the incidents have changed since they were shown", hint)
    return digest


@dataclass(frozen=True)
class ClosingCommands:
    """Handles `accept` and `dismiss`."""

    _monitor: Monitor
    _incidents: Incidents
    _profiles: Profiles
    _baselines: Baselines
    _responder: Responder
    _storage: Storage
    _outputs: Outputs
    _turns: Turns

    async def accept(self, request: Request) -> triage.Closed:
        """Teach incidents to their baselines and profiles, and close them with their repeats."""
        dry_run, departures = switch(request, "dry_run"), DeparturesByIncident(self._baselines)
        widens = not switch(request, "exact")
        teacher = Teacher(
            self._monitor,
            self._profiles,
            self._baselines,
            departures,
            dry_run=dry_run,
            widens=widens,
        )
        async with self._transaction("accept", dry_run=dry_run):
            chooser = Chooser(self._incidents, departures, dry_run=dry_run)
            choice = await chooser.choose(request, self._outputs.masks, teacher.check)
            digest = await _checked_digest(request, choice)
            outcomes = await self._accept(teacher, choice, dry_run=dry_run)
        verb = "Would accept" if dry_run else "Accepted"
        return _result(verb, choice, outcomes, digest, dry_run=dry_run)

    async def dismiss(self, request: Request) -> triage.Closed:
        """Close incidents and their repeats. The same findings are reported again if they recur."""
        dry_run, departures = switch(request, "dry_run"), DeparturesByIncident(self._baselines)
        verb, outcomes = "Would dismiss" if dry_run else "Dismissed", []
        async with self._transaction("dismiss", dry_run=dry_run):
            chooser = Chooser(self._incidents, departures, dry_run=dry_run)
            choice = await chooser.choose(request, self._outputs.masks, _refuse_accepted)
            digest = await _checked_digest(request, choice)
            async for row, _ in paced(choice.chosen):
                number, repeats = row["id"], choice.repeats_of(row["id"])
                clauses = [f"{verb} incident {number}"]
                clauses += ["it already was"] if row["state"] == "dismissed" else []
                outcomes.append(_outcome(row, repeats, clauses))
                if not dry_run:
                    repeats = _all_repeats(self._incidents.closure(number), repeats)
                    self._incidents.close(number, Closure(None, repeats, []), None)
            if not dry_run:
                await self._close_repeats(choice, None)
        return _result(verb, choice, outcomes, digest, dry_run=dry_run)

    @contextlib.asynccontextmanager
    async def _transaction(self, command: str, *, dry_run: bool) -> AsyncIterator[None]:
        if dry_run:
            yield
        else:
            async with self._turns.take(command):
                with self._storage.transaction():
                    yield

    async def _accept(
        self, teacher: Teacher, choice: Choice, *, dry_run: bool
    ) -> list[triage.ClosedIncident]:
        now, outcomes, pids = round(time.time(), 3), [], set[int]()
        for row, details in choice.chosen:
            taught, repeats = await teacher.teach(row, details), choice.repeats_of(row["id"])
            earlier = self._incidents.closure(row["id"])
            closure = _closure_of_accept(row, earlier, taught.record, repeats)
            if closure.undo_records is None:
                taught.notes.append("this cannot be undone")
            accepted = now
            if row["accepted"] and not (_has_changes(taught.record) or repeats):
                accepted = row["accepted"]  # so `undo --last` still means the last real change
                taught.phrases.clear()
                taught.notes.append("it already was")
            outcomes.append(_outcome_of_accept(row, taught, repeats, dry_run=dry_run))
            if not dry_run:
                pids |= self._incidents.close(row["id"], closure, accepted)
        if not dry_run:
            self._responder.release(pids | await self._close_repeats(choice, now))
        return outcomes

    async def _close_repeats(self, choice: Choice, accepted: float | None) -> set[int]:
        """Close the repeats of a choice, and return their PIDs."""
        pids = set[int]()
        async for number, sources in paced(choice.repeats.items()):
            pids |= self._incidents.close(number, Closure([], [], sources), accepted)
        return pids
