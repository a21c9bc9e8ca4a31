"""The commands that close incidents: `accept` teaches them, and `dismiss` does not."""

import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ebph.daemon.api.incidents.choosing import Choice, Chooser
from ebph.daemon.api.incidents.findings import DeparturesByIncident
from ebph.daemon.api.incidents.records import Records, closure_of, in_words
from ebph.daemon.api.incidents.teaching import Taught, Teacher
from ebph.daemon.baselines import Baselines
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Profiles
from ebph.daemon.response import Responder
from ebph.daemon.turns import Turns
from ebph.errors import EbphError
from ebph.kernel.monitor import Monitor
from ebph.model.triage import packing
from ebph.model.triage.lessons import Lesson
from ebph.store.incidents import Closure, StoredIncident
from ebph.text import listing
from ebph.wire import triage
from ebph.wire.requests import Request


def _closed(record: StoredIncident, closure: Closure, accepted: float | None) -> StoredIncident:
    """An incident as accepted at some time, or else as dismissed."""
    closed = record.copy()
    closed["state"] = "accepted" if accepted else "dismissed"
    closed["accepted"], closed["closure"] = accepted, closure
    return closed


def _teaches(lesson: Lesson) -> bool:
    return bool(lesson.profiles or lesson.baseline.changes)


def _all_repeats(record: StoredIncident, repeats: list[int]) -> list[int]:
    """Some repeats of an incident, and those that were closed with it before."""
    return sorted({*closure_of(record)["repeats"], *repeats})[-triage.MAX_IDS :]


def _with_lesson(record: StoredIncident, lesson: Lesson, repeats: list[int]) -> Closure:
    """The closure of an accept. If the incident was accepted before, undoing takes back both."""
    lessons, earlier, repeats = [], closure_of(record), _all_repeats(record, repeats)
    if record["state"] == "accepted":
        try:
            lessons = packing.unpack(earlier["lessons"] or "")
        except ValueError:
            return {"lessons": None, "repeats": repeats, "repeat_of": []}
    if _teaches(lesson):
        lessons.append(lesson)
    return {"lessons": packing.pack(lessons), "repeats": repeats, "repeat_of": []}


def _repeat_closure(sources: list[int]) -> Closure:
    return {"lessons": packing.pack([]), "repeats": [], "repeat_of": sources}


def _refuse_accepted(record: StoredIncident) -> None:
    if record["state"] == "accepted":
        hint = f"`ebph-admin undo {record['id']}` takes that back."
        raise EbphError(f"incident {record['id']} is accepted already", hint)


def _entry(record: StoredIncident, repeats: list[int], clauses: list[str]) -> triage.ClosedIncident:
    """The part of a result for an incident that taught nothing."""
    if repeats:
        clauses = [*clauses, f"with its {in_words(repeats, 'repeat')}"]
    return {
        "id": record["id"],
        "severity": record["severity"],
        "reason": record["reason"],
        "workload": record["workload"],
        "profiles": [],
        "accesses": [],
        "entries": [],
        "repeats": repeats,
        "message": "; ".join(clauses),
    }


def _taught_entry(
    record: StoredIncident, taught: Taught, repeats: list[int], *, dry_run: bool
) -> triage.ClosedIncident:
    """The part of a result for an incident that was accepted, or would be."""
    accept, teach = ("Would accept", "teach") if dry_run else ("Accepted", "taught")
    deed = f"{accept} incident {record['id']}"
    if taught.deeds:
        deed += f", and {teach} {listing(taught.deeds)}"
    elif not record["workload"]:
        deed += f", of a login, so nothing {'would be' if dry_run else 'was'} taught"
    entry = _entry(record, repeats, [deed, *taught.notes])
    entry["profiles"], entry["accesses"] = taught.profiles, taught.accesses
    entry["entries"] = taught.entries
    return entry


def _result(
    verb: str, choice: Choice, entries: list[triage.ClosedIncident], digest: str, *, dry_run: bool
) -> triage.Closed:
    repeats = sorted(record["id"] for record, _ in choice.repeats)
    if len(entries) == 1:
        message = entries[0]["message"]
    elif entries:
        message = f"{verb} {in_words(it['id'] for it in entries)}"
        message += f"; with their {in_words(repeats, 'repeat')}" if repeats else ""
    elif choice.skipped:
        first = choice.skipped[0]
        hint = "`ebph-admin dismiss` closes an incident without teaching it."
        raise EbphError(f"incident {first['id']} cannot be closed: {first['message']}", hint)
    else:
        message = "No open incident fits, so nothing was changed"
    if choice.skipped:
        message += f"; {in_words(it['id'] for it in choice.skipped)} cannot be closed"
    return {
        "incidents": entries,
        "repeats": repeats,
        "skipped": choice.skipped,
        "dry_run": dry_run,
        "digest": digest,
        "message": message,
    }


async def _checked_digest(request: Request, choice: Choice) -> str:
    """The digest of a choice, which must be that of the dry run that a request refers to."""
    digest = await choice.digest()
    if request.get("digest") not in (None, digest):
        hint = "Nothing was changed. Look again, or give --yes."
        raise EbphError("the incidents have changed since they were shown", hint)
    return digest


@dataclass(frozen=True)
class ClosingCommands:
    """Handles `accept` and `dismiss`."""

    _monitor: Monitor
    _records: Records
    _profiles: Profiles
    _baselines: Baselines
    _responder: Responder
    _outputs: Outputs
    _turns: Turns

    async def accept(self, request: Request) -> triage.Closed:
        """Teach incidents to their baselines and profiles, and close them with their repeats."""
        dry_run = triage.switch(request, "dry_run")
        departures = DeparturesByIncident(self._baselines)
        teacher = Teacher(
            self._monitor, self._profiles, self._baselines, departures, dry_run=dry_run
        )
        async with self._records.turns.take("accept"):
            chooser = Chooser(self._records, departures, dry_run=dry_run)
            choice = await chooser.choose(request, self._outputs.masks, teacher.check)
            digest = await _checked_digest(request, choice)
            async with self._turn("accept", dry_run=dry_run):
                entries = await self._teach(teacher, choice, dry_run=dry_run)
        verb = "Would accept" if dry_run else "Accepted"
        return _result(verb, choice, entries, digest, dry_run=dry_run)

    async def dismiss(self, request: Request) -> triage.Closed:
        """Close incidents with their repeats. What they found is reported if it comes again."""
        dry_run = triage.switch(request, "dry_run")
        departures = DeparturesByIncident(self._baselines)
        verb, entries = "Would dismiss" if dry_run else "Dismissed", []
        async with self._records.turns.take("dismiss"):
            chooser = Chooser(self._records, departures, dry_run=dry_run)
            choice = await chooser.choose(request, self._outputs.masks, _refuse_accepted)
            digest = await _checked_digest(request, choice)
            async with self._turn("dismiss", dry_run=dry_run):
                async for record in paced(choice.chosen):
                    repeats = choice.repeats_of(record["id"])
                    clauses = [f"{verb} incident {record['id']}"]
                    clauses += ["it already was"] if record["state"] == "dismissed" else []
                    entries.append(_entry(record, repeats, clauses))
                if not dry_run:
                    await self._dismiss(choice)
        return _result(verb, choice, entries, digest, dry_run=dry_run)

    @contextlib.asynccontextmanager
    async def _turn(self, command: str, *, dry_run: bool) -> AsyncIterator[None]:
        async with contextlib.nullcontext() if dry_run else self._turns.take(command):
            yield

    async def _teach(
        self, teacher: Teacher, choice: Choice, *, dry_run: bool
    ) -> list[triage.ClosedIncident]:
        now, entries, pids = round(time.time(), 3), [], set[int]()
        for record in choice.chosen:
            taught, repeats = await teacher.teach(record), choice.repeats_of(record["id"])
            closure = _with_lesson(record, taught.lesson, repeats)
            if closure["lessons"] is None:
                taught.notes.append("this cannot be undone")
            accepted = now
            if record["accepted"] and not (_teaches(taught.lesson) or repeats):
                accepted = record["accepted"]  # so `undo --last` still means the latest lesson
                taught.deeds.clear()
                taught.notes.append("it already was")
            entries.append(_taught_entry(record, taught, repeats, dry_run=dry_run))
            if not dry_run:
                pids |= self._records.amend(_closed(record, closure, accepted))
        if not dry_run:
            async for record, sources in paced(choice.repeats):
                pids |= self._records.amend(_closed(record, _repeat_closure(sources), now))
            self._responder.release(pids)
        return entries

    async def _dismiss(self, choice: Choice) -> None:
        closures = [(record, _repeat_closure(sources)) for record, sources in choice.repeats]
        async for record in paced(choice.chosen):
            repeats = _all_repeats(record, choice.repeats_of(record["id"]))
            closures.append((record, {"lessons": None, "repeats": repeats, "repeat_of": []}))
        async for record, closure in paced(closures):
            self._records.amend(_closed(record, closure, None))
