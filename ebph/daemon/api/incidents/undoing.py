"""The command that reopens closed incidents, and takes back what they taught."""

import contextlib
from dataclasses import dataclass

from ebph.daemon.api.incidents.records import LISTED_BY, Records, closure_of, in_words
from ebph.daemon.baselines import Baselines
from ebph.daemon.pacing import pace, paced
from ebph.daemon.profiles import Entry, Profiles
from ebph.daemon.turns import Turns
from ebph.errors import EbphError, UsageError
from ebph.kernel.monitor import Monitor
from ebph.model.triage import packing
from ebph.model.triage.lessons import (
    BaselineLesson,
    Gains,
    Lesson,
    ProfileLesson,
    builds_on,
    count_of,
    unteach_baseline,
)
from ebph.store.incidents import StoredIncident
from ebph.text import listing
from ebph.wire import replies, triage
from ebph.wire.requests import Request


def _last_accepted(rows: dict[int, replies.Incident]) -> list[int]:
    """The incidents that the latest accept closed."""
    if not (latest := max((row["accepted"] or 0 for row in rows.values()), default=0)):
        raise EbphError("no incident that is kept is accepted", f"See `{LISTED_BY}`.")
    return [number for number, row in rows.items() if row["accepted"] == latest]


def _lessons_of(record: StoredIncident) -> list[Lesson]:
    """What accepting an incident added, oldest first. EbphError says if that is not known."""
    if record["state"] != "accepted":
        return []
    try:
        return packing.unpack(closure_of(record)["lessons"] or "")
    except ValueError:
        message = f"what incident {record['id']} taught is not on record, so it cannot be undone"
        hint = "`ebph-admin reset` empties a profile, and `baseline --remove` removes an entry."
        raise EbphError(message, hint) from None


def _check(record: StoredIncident, numbers: set[int]) -> None:
    """Refuse an incident that has nothing to undo by itself."""
    if record["state"] == "open":
        raise EbphError(f"incident {record['id']} is open", "There is nothing to undo.")
    sources = closure_of(record)["repeat_of"]
    if record["state"] == "accepted" and sources and numbers.isdisjoint(sources):
        message = f"incident {record['id']} was closed as a repeat of {in_words(sources)}"
        raise EbphError(message, "Undo that one, which reopens both.")


def _reopened(record: StoredIncident) -> StoredIncident:
    reopened = record.copy()
    reopened["state"], reopened["accepted"], reopened["closure"] = "open", None, None
    return reopened


def _counted(count: int, noun: str, plural: str) -> list[str]:
    return [f"{count} {noun if count == 1 else plural}"] if count else []


@dataclass
class _Tally:
    """What an undo has taken back so far, and what it could not."""

    notes: list[str]
    pairs: int = 0
    trigrams: int = 0
    accesses: int = 0

    def in_words(self) -> str:
        """What was taken back, as a phrase."""
        parts = _counted(self.pairs, "pair", "pairs")
        parts += _counted(self.trigrams, "trigram", "trigrams")
        parts += _counted(self.accesses, "access", "accesses")
        return listing(parts) if parts else "nothing"


@dataclass(frozen=True)
class UndoCommands:
    """Handles `undo`."""

    _monitor: Monitor
    _records: Records
    _profiles: Profiles
    _baselines: Baselines
    _turns: Turns

    async def undo(self, request: Request) -> triage.Reopened:
        """Reopen some incidents and their repeats, and take back what accepting them added."""
        if triage.switch(request, "last") == ("ids" in request):
            raise UsageError("either IDs or --last is needed", f"See `{LISTED_BY}`.")
        named = triage.ids(request, LISTED_BY) if "ids" in request else []
        tally = _Tally([])
        async with self._records.turns.take("undo"):
            rows = self._records.rows(named)
            numbers = set(named or _last_accepted(rows))
            records = [await self._records.end(number) for number in sorted(numbers)]
            lessons = []
            async for record in paced(records):
                _check(record, numbers)
                lessons += [(lesson, record) for lesson in _lessons_of(record)]
            others = [row for row in rows.values() if row["id"] not in numbers]
            await self._check_order(lessons, others)
            repeats = await self._repeats(records, set(rows) - numbers)
            async with self._turns.take("undo"):
                for lesson, record in sorted(lessons, key=lambda it: it[0].time, reverse=True):
                    await self._take_back(lesson, record, tally)
                async for record in paced(records + repeats):
                    self._records.amend(_reopened(record))
        reopened = sorted(record["id"] for record in records + repeats)
        message = f"Reopened {in_words(reopened)}"
        if any(record["state"] == "accepted" for record in records):
            message += f", and took back {tally.in_words()}"
        notes = list(dict.fromkeys(tally.notes))
        message += f"; {listing(notes)}" if notes else ""
        return {"reopened": reopened, "notes": notes, "message": message}

    async def _check_order(
        self, lessons: list[tuple[Lesson, StoredIncident]], others: list[replies.Incident]
    ) -> None:
        """Refuse to undo an accept whose entries are in the wildcard of another that stays."""
        taught = [(lesson, record) for lesson, record in lessons if lesson.baseline.changes]
        workloads = {record["workload"] for _, record in taught}
        accepted = [it for it in others if it["accepted"] and it["workload"] in workloads]
        accepted.sort(key=lambda row: row["accepted"] or 0)
        for row in accepted[-triage.MAX_IDS :]:
            other, theirs = await self._records.end(row["id"]), []
            with contextlib.suppress(EbphError):
                theirs = _lessons_of(other)
            for lesson, record in taught:
                later = (it.baseline for it in theirs if it.time >= lesson.time)
                is_same = record["workload"] == row["workload"]
                if is_same and any(builds_on(it, lesson.baseline) for it in later):
                    message = f"incident {row['id']} made a pattern of what {record['id']} taught"
                    raise EbphError(message, f"Undo {row['id']} too, or first.")

    async def _repeats(self, records: list[StoredIncident], kept: set[int]) -> list[StoredIncident]:
        """The incidents among `kept` that are still closed as repeats of some others."""
        numbers = {record["id"] for record in records}
        listed = {number for record in records for number in closure_of(record)["repeats"]}
        repeats = [await self._records.end(number) for number in sorted(listed & kept)]
        return [it for it in repeats if not numbers.isdisjoint(closure_of(it)["repeat_of"])]

    async def _take_back(self, lesson: Lesson, record: StoredIncident, tally: _Tally) -> None:
        await pace()
        if lesson.baseline.changes:
            self._take_back_entries(lesson.baseline, record["workload"] or "", tally)
        for profile in lesson.profiles:
            entries = self._holders(profile, lesson.time, record)
            for entry in entries:
                await self._take_back_gains(entry, profile.gains)
            if entries and profile.is_newest:
                tally.pairs += count_of(profile.gains.test)
                tally.trigrams += len(profile.gains.trigrams)
            elif profile.is_newest:
                tally.notes.append(f"the profile of {profile.path} that was taught is not here")

    def _take_back_entries(self, lesson: BaselineLesson, name: str, tally: _Tally) -> None:
        if not (baseline := self._baselines.get(name)):
            tally.notes.append(f"{name} no longer has a baseline")
            return
        unteach_baseline(baseline, lesson)
        self._baselines.changed(baseline)
        covered = [access.object for access in lesson.accesses if baseline.covers(access)]
        tally.accesses += len(lesson.accesses) - len(covered)
        if covered:
            tally.notes.append(f"a later entry of {name} still covers {listing(covered)}")

    def _holders(self, lesson: ProfileLesson, time: float, record: StoredIncident) -> list[Entry]:
        """The profile that had a lesson at some time, and those that have inherited it since."""
        source = record.copy()
        source["key"], source["path"], source["sha256"] = lesson.key, lesson.path, lesson.sha256
        source["time"] = time

        def holds_it(entry: Entry) -> bool:
            file = entry.executable
            has_key = str(file.key) == lesson.key
            if has_key and lesson.sha256 in (None, file.sha256):
                return True
            # A file that is replaced in place passes its key on, and its profile gets another.
            has_moved = lesson.sha256 is not None and file.sha256 == lesson.sha256
            return lesson.is_newest and (has_moved or file.seen_at > time * 1e9)

        try:
            return list(filter(holds_it, self._profiles.find.by_incident(source)))
        except EbphError:
            return []

    async def _take_back_gains(self, entry: Entry, gains: Gains) -> None:
        profiles = self._monitor.profiles
        for pairs, testing in ((gains.train, False), (gains.test, True)):
            async for pair, distances in paced(pairs.items()):
                profiles.unteach_pair(entry.ref, pair, distances, testing=testing)
        async for slot, count in paced(gains.trigrams.items()):
            profiles.unteach_trigram(entry.ref, slot, count)
