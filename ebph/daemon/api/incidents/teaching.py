"""Teaching incidents to their profiles and baselines, or working out what that would do."""

import time
from typing import NamedTuple

from ebph.daemon.api.incidents.findings import DeparturesByIncident, accesses_of, programs_of
from ebph.daemon.baselines import Baselines
from ebph.daemon.pacing import pace, paced
from ebph.daemon.profiles import Entry, Profiles
from ebph.errors import EbphError
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.baseline import Baseline
from ebph.model.pairs import PairSet, from_named, named
from ebph.model.triage.lessons import (
    BaselineLesson,
    Gains,
    Knowledge,
    Lesson,
    ProfileLesson,
    count_of,
    teach_baseline,
)
from ebph.store.incidents import ProgramFindings, StoredIncident
from ebph.text import listing, valid_unicode
from ebph.wire import replies, triage


class Taught(NamedTuple):
    """What one incident taught: for undoing it, for the reply, and in words."""

    lesson: Lesson
    profiles: list[triage.TaughtProfile]
    accesses: list[replies.NamedAccess]
    entries: list[replies.NamedAccess]
    deeds: list[str]
    """Phrases such as `/usr/bin/tar its 8 pairs`."""
    notes: list[str]


def _some(count: int, noun: str, plural: str) -> str:
    return f"its {noun}" if count == 1 else f"its {count} {plural}"


def _check_room(baseline: Baseline, record: StoredIncident) -> None:
    for kind in dict.fromkeys(access["kind"] for access in record["accesses"]):
        if not baseline.has_room(kind):
            message = f"the baseline of {record['workload']} has no room for more of {kind}"
            raise EbphError(message, "Take entries out with `ebph-admin baseline --remove`.")


class Teacher:
    """Teaches the incidents of one command. In a dry run it teaches only copies."""

    def __init__(
        self,
        monitor: Monitor,
        profiles: Profiles,
        baselines: Baselines,
        departures: DeparturesByIncident,
        *,
        dry_run: bool,
    ) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._baselines = baselines
        self._departures = departures
        self._dry_run = dry_run
        self._knowledge: dict[int, Knowledge] = {}
        self._copies: dict[str, Baseline] = {}

    def check(self, record: StoredIncident) -> None:
        """Raise EbphError if all that an incident would teach is gone, or its baseline is full."""
        errors, programs = [], programs_of(record)
        for program in programs:
            try:
                self._versions(record, program)
            except EbphError as error:
                errors.append(error)
        if record["accesses"]:
            if not (name := record["workload"]):
                return
            if baseline := self._baselines.get(name):
                _check_room(baseline, record)
                return
            errors.append(EbphError(f"{name} no longer has a baseline", "Nothing was changed."))
        if len(errors) == len(programs) + bool(record["accesses"]):
            raise errors[0]

    async def teach(self, record: StoredIncident) -> Taught:
        """Teach an incident's accesses to its baseline, and its pairs to their profiles."""
        taught = Taught(Lesson(0, [], BaselineLesson([], [])), [], [], [], [], [])
        await pace()
        if record["accesses"] and (name := record["workload"]):
            self._teach_accesses(record, name, taught)
        for program in programs_of(record):
            try:
                await self._teach_program(record, program, taught)
            except EbphError as error:
                taught.notes.append(f"{error.message}, so it learns nothing more")
        if "pairs" in record.get("cut", ()):
            taught.notes.append("it had more than are kept, so it may come again")
        return taught._replace(lesson=taught.lesson._replace(time=time.time()))

    def _versions(self, record: StoredIncident, program: ProgramFindings) -> list[Entry]:
        incident = record.copy()
        incident["key"], incident["path"] = program["key"], program["path"]
        incident["sha256"] = program["sha256"]
        return self._profiles.find.by_incident(incident)

    def _baseline(self, name: str) -> Baseline | None:
        if not (baseline := self._baselines.get(name)) or not self._dry_run:
            return baseline
        if name not in self._copies:
            self._copies[name] = Baseline.from_fields(baseline.to_fields())
        return self._copies[name]

    def _teach_accesses(self, record: StoredIncident, name: str, taught: Taught) -> None:
        if not (baseline := self._baseline(name)):
            taught.notes.append(f"{name} no longer has a baseline to learn its accesses")
            return
        accesses = accesses_of(record, self._departures.of(record))
        known = {entry[:2] for entry in baseline.entries()}
        lesson = teach_baseline(baseline, record["id"], accesses, time.time())
        if not self._dry_run:
            self._baselines.changed(baseline)
        taught.lesson.baseline.changes.extend(lesson.changes)
        taught.lesson.baseline.accesses.extend(lesson.accesses)
        taught.accesses.extend({"kind": it.kind, "object": it.object} for it in accesses)
        taught.entries.extend(
            {"kind": it.kind, "object": valid_unicode(it.object)}
            for it in baseline.entries()
            if it[:2] not in known
        )
        taught.deeds.append(f"{name} {_some(len(accesses), 'access', 'accesses')}")
        if left := [it for it in baseline.departures() if it.incident == record["id"]]:
            objects = listing([it.object for it in left])
            taught.notes.append(f"there was no room for {objects}, which will be reported again")
        patterns = [it["object"] for it in taught.entries if it not in taught.accesses]
        if patterns and not self._dry_run:  # a dry run is shown with all its entries
            taught.notes.append(f"the baseline now covers {listing(patterns)}")

    async def _teach_program(
        self, record: StoredIncident, program: ProgramFindings, taught: Taught
    ) -> None:
        pairs, done = from_named(program["pairs"]), list[Entry]()
        # An upgrade may run for the first time while its predecessor is half taught.
        while left := [it for it in self._versions(record, program) if it not in done]:
            for entry in left:
                await pace()
                gains = self._gains(entry, pairs, program["trigrams"])
                names, is_newest = entry.names(), entry is left[-1]
                if any(gains):
                    sha256 = entry.executable.sha256
                    lesson = ProfileLesson(names["key"], names["path"], sha256, is_newest, gains)
                    taught.lesson.profiles.append(lesson)
                new_pairs, trigrams = named(gains.test), len(gains.trigrams)
                taught.profiles.append({**names, "pairs": new_pairs, "trigrams": trigrams})
                if not self._dry_run:
                    await self._tell_kernel(entry, pairs, list(gains.trigrams))
            done += left
        deed = f"{done[-1].names()['path']} its {count_of(pairs)} pairs"
        taught.deeds.append(deed + (f", in each of {len(done)} versions" if done[1:] else ""))

    def _gains(self, entry: Entry, pairs: PairSet, trigram_slots: list[int]) -> Gains:
        """What is new to a profile, once it has the earlier incidents of this command."""
        if not self._monitor.profiles.exists(entry.ref):
            return Gains({}, {}, {})
        if entry.ref not in self._knowledge:
            self._knowledge[entry.ref] = Knowledge.of(self._monitor.profiles.pairs(entry.ref))
        return self._knowledge[entry.ref].learn(pairs, trigram_slots)

    async def _tell_kernel(self, entry: Entry, pairs: PairSet, trigram_slots: list[int]) -> None:
        async for pair, distances in paced(pairs.items()):
            self._monitor.profiles.teach(entry.ref, {pair: distances}, [])
        async for slot in paced(trigram_slots):
            self._monitor.profiles.teach(entry.ref, {}, [slot])
