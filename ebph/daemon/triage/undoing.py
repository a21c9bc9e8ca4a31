"""The command that reopens closed incidents, and takes back what they taught."""

from dataclasses import dataclass

from ebph.daemon.baselines import Baselines
from ebph.daemon.incidents import Incidents
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Entry, Profiles
from ebph.daemon.storage import Storage
from ebph.daemon.triage.choosing import LISTED_BY, in_words, no_such_incident
from ebph.daemon.turns import Turns
from ebph.errors import EbphError, UsageError
from ebph.kernel.monitor import Monitor
from ebph.model.triage.undo import (
    BaselineChange,
    Closure,
    Gains,
    ProfileChange,
    UndoRecord,
    builds_on,
    count_of,
    unteach_baseline,
)
from ebph.text import listing
from ebph.wire import triage
from ebph.wire.replies import Incident
from ebph.wire.requests import Request, switch


def _last_accepted(rows: dict[int, Incident]) -> list[int]:
    """The incidents that the latest accept closed."""
    if not (latest := max((row["accepted"] or 0 for row in rows.values()), default=0)):
        raise EbphError("there is no accepted incident to undo", f"See `{LISTED_BY}`.")
    return [number for number, row in rows.items() if row["accepted"] == latest]


def _undo_records(row: Incident, closure: Closure, numbers: set[int]) -> list[UndoRecord]:
    """An incident's undo records. Raises EbphError if undoing `numbers` cannot include it."""
    if row["state"] == "open":
        raise EbphError(f"incident {row['id']} is open", "There is nothing to undo.")
    if row["state"] != "accepted":
        return []
    if closure.repeat_of and numbers.isdisjoint(closure.repeat_of):
        message = f"incident {row['id']} was closed as a repeat of {in_words(closure.repeat_of)}"
        raise EbphError(message, "Undo that one, which reopens both.")
    if closure.undo_records is None:
        message = f"what incident {row['id']} taught is not on record, so it cannot be undone"
        hint = "`ebph-admin reset` empties a profile, and `baseline --remove` removes an entry."
        raise EbphError(message, hint)
    return closure.undo_records


def _counted(count: int, noun: str, plural: str) -> list[str]:
    return [f"{count} {noun if count == 1 else plural}"] if count else []


@dataclass
class _Tally:
    """What an undo has taken back, with notes on what it could not."""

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
    _incidents: Incidents
    _profiles: Profiles
    _baselines: Baselines
    _storage: Storage
    _turns: Turns

    async def undo(self, request: Request) -> triage.Reopened:
        """Reopen some incidents and their repeats, and take back what accepting them added."""
        if switch(request, "last") == ("ids" in request):
            raise UsageError("either IDs or --last is needed", f"See `{LISTED_BY}`.")
        named = triage.ids(request, LISTED_BY) if "ids" in request else []
        tally = _Tally([])
        async with self._turns.take("undo"):
            rows = self._incidents.rows()
            if unknown := [number for number in named if number not in rows]:
                raise no_such_incident(unknown[0])
            numbers = set(named or _last_accepted(rows))
            records, repeats = [], set[int]()
            async for number in paced(sorted(numbers)):
                row, closure = rows[number], self._incidents.closure(number)
                records += [(record, row) for record in _undo_records(row, closure, numbers)]
                repeats.update(closure.repeats)
            await self._check_order(
                records, [it for it in rows.values() if it["id"] not in numbers]
            )
            repeats = {
                number
                async for number in paced(repeats)
                if not numbers.isdisjoint(self._incidents.closure(number).repeat_of)
            }
            reopened = sorted(numbers | repeats)
            with self._storage.transaction():
                async for record, row in paced(sorted(records, key=lambda it: -it[0].time)):
                    await self._take_back(record, row, tally)
                async for number in paced(reopened):
                    self._incidents.reopen(number)
        message = f"Reopened {in_words(reopened)}"
        if any(rows[number]["state"] == "accepted" for number in numbers):
            message += f", and took back {tally.in_words()}"
        notes = list(dict.fromkeys(tally.notes))
        message += f"; {listing(notes)}" if notes else ""
        return {"reopened": reopened, "notes": notes, "message": message}

    async def _check_order(
        self, records: list[tuple[UndoRecord, Incident]], others: list[Incident]
    ) -> None:
        """Refuse to undo an accept whose entries a later accept has replaced with a wildcard."""
        taught = [(record, row) for record, row in records if record.baseline.changes]
        workloads = {row["workload"] for _, row in taught}
        accepted = [it for it in others if it["accepted"] and it["workload"] in workloads]
        accepted.sort(key=lambda row: row["accepted"] or 0)
        async for other in paced(accepted[-triage.MAX_IDS :]):
            theirs = self._incidents.closure(other["id"]).undo_records or []
            for record, row in taught:
                later = (it.baseline for it in theirs if it.time >= record.time)
                is_same = row["workload"] == other["workload"]
                if is_same and any(builds_on(it, record.baseline) for it in later):
                    message = f"incident {other['id']} made a pattern of what {row['id']} taught"
                    raise EbphError(message, f"Undo {other['id']} too, or first.")

    async def _take_back(self, record: UndoRecord, row: Incident, tally: _Tally) -> None:
        if record.baseline.changes:
            self._take_back_entries(record.baseline, row["workload"] or "", tally)
        for change in record.profiles:
            entries = self._holders(change, record.time, row)
            for entry in entries:
                await self._take_back_gains(entry, change.gains)
            if entries and change.is_newest:
                tally.pairs += count_of(change.gains.test)
                tally.trigrams += len(change.gains.trigrams)
            elif change.is_newest:
                tally.notes.append(f"the profile of {change.path} that was taught no longer exists")

    def _take_back_entries(self, change: BaselineChange, name: str, tally: _Tally) -> None:
        if not (baseline := self._baselines.get(name)):
            tally.notes.append(f"{name} no longer has a baseline")
            return
        unteach_baseline(baseline, change)
        self._baselines.changed(baseline)
        covered = [access.object for access in change.accesses if baseline.covers(access)]
        tally.accesses += len(change.accesses) - len(covered)
        if covered:
            tally.notes.append(f"a later entry of {name} still covers {listing(covered)}")

    def _holders(self, change: ProfileChange, time: float, row: Incident) -> list[Entry]:
        """The profile that an accept changed at `time`, and those that inherited from it since."""
        source = row.copy()
        source["key"], source["path"], source["sha256"] = change.key, change.path, change.sha256
        source["time"] = time

        def holds_it(entry: Entry) -> bool:
            file = entry.executable
            if str(file.key) == change.key and change.sha256 in (None, file.sha256):
                return True
            # A file replaced in place keeps its key, so the old profile gets a new one.
            has_moved = change.sha256 is not None and file.sha256 == change.sha256
            return change.is_newest and (has_moved or file.seen_at > time * 1e9)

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
