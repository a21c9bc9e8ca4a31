"""Teaching incidents to their profiles and baselines, or working out what that would do."""

import time
from typing import NamedTuple

from ebph.daemon.baselines import Baselines
from ebph.daemon.pacing import pace, paced
from ebph.daemon.profiles import Entry, Profiles
from ebph.daemon.triage.findings import DeparturesByIncident, accesses_of, programs_of
from ebph.errors import EbphError
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.acts import ACTS
from ebph.model.baselines.baseline import Baseline
from ebph.model.pairs import PairSet, named
from ebph.model.triage.undo import (
    BaselineChange,
    Gains,
    Knowledge,
    ProfileChange,
    UndoRecord,
    count_of,
    teach_baseline,
)
from ebph.store.incidents import Details, ProgramFindings
from ebph.text import counted, listing, valid_unicode
from ebph.wire import replies, triage


class Taught(NamedTuple):
    """What one incident taught: the undo record, the reply's fields, and its message."""

    record: UndoRecord
    profiles: list[triage.TaughtProfile]
    accesses: list[replies.NamedAccess]
    entries: list[replies.NamedAccess]
    phrases: list[str]
    """Phrases such as `8 pairs to the profile of /usr/bin/tar`."""
    notes: list[str]


def _check_room(baseline: Baseline, row: replies.Incident) -> None:
    for kind in dict.fromkeys(access["kind"] for access in row["accesses"]):
        if not baseline.has_room(kind):
            message = f"the baseline of {row['workload']} has no room for more {kind} entries"
            raise EbphError(message, "Take entries out with `ebph-admin baseline --remove`.")


def _with_reach(entry: str) -> str:
    more = triage.also_covered(entry)
    return f"{entry} ({more})" if more else entry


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
        widens: bool,
    ) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._baselines = baselines
        self._departures = departures
        self._dry_run = dry_run
        self._widens = widens
        self._knowledge: dict[int, Knowledge] = {}
        self._copies: dict[str, Baseline] = {}

    def check(self, row: replies.Incident, details: Details) -> None:
        """Raise EbphError if its profiles and baseline are all gone, or if the baseline is full."""
        errors, programs = [], programs_of(row, details)
        for program in programs:
            try:
                self._versions(row, program)
            except EbphError as error:
                errors.append(error)
        if row["accesses"]:
            if not (name := row["workload"]):
                return
            if baseline := self._baselines.get(name):
                _check_room(baseline, row)
                return
            errors.append(EbphError(f"{name} no longer has a baseline", "Nothing was changed."))
        if len(errors) == len(programs) + bool(row["accesses"]):
            raise errors[0]

    async def teach(self, row: replies.Incident, details: Details) -> Taught:
        """Teach an incident's accesses to its baseline, and its pairs to their profiles."""
        taught = Taught(UndoRecord(0, [], BaselineChange([], [])), [], [], [], [], [])
        await pace()
        if row["accesses"] and (name := row["workload"]):
            self._teach_accesses(row, details, name, taught)
        for program in programs_of(row, details):
            try:
                await self._teach_program(row, program, taught)
            except EbphError as error:
                taught.notes.append(f"{error.message}, so it learns nothing more")
        if "pairs" in row.get("cut", ()):
            taught.notes.append("it had more pairs than are kept, so it may recur")
        return taught._replace(record=taught.record._replace(time=time.time()))

    def _versions(self, row: replies.Incident, program: ProgramFindings) -> list[Entry]:
        incident = row.copy()
        incident["key"], incident["path"] = program.key, program.path
        incident["sha256"] = program.sha256
        return self._profiles.find.by_incident(incident)

    def _baseline(self, name: str) -> Baseline | None:
        if not (baseline := self._baselines.get(name)) or not self._dry_run:
            return baseline
        if name not in self._copies:
            self._copies[name] = Baseline.from_fields(baseline.to_fields())
        return self._copies[name]

    def _teach_accesses(
        self, row: replies.Incident, details: Details, name: str, taught: Taught
    ) -> None:
        if not (baseline := self._baseline(name)):
            taught.notes.append(f"{name} no longer has a baseline to learn its accesses")
            return
        accesses = accesses_of(row, details, self._departures.of(row))
        if always := [it for it in accesses if it.act and ACTS[it.act].in_login == "always"]:
            taught.notes.append(f"{ACTS[always[0].act].phrase} is always reported, unless muted")
            if not (accesses := [it for it in accesses if it not in always]):
                return
        known = {entry[:2] for entry in baseline.entries()}
        change = teach_baseline(baseline, row["id"], accesses, time.time(), widens=self._widens)
        if not self._dry_run:
            self._baselines.changed(baseline)
        taught.record.baseline.changes.extend(change.changes)
        taught.record.baseline.accesses.extend(change.accesses)
        taught.accesses.extend({"kind": it.kind, "object": it.object} for it in accesses)
        taught.entries.extend(
            {"kind": it.kind, "object": valid_unicode(it.object)}
            for it in baseline.entries()
            if it[:2] not in known
        )
        taught.phrases.append(
            f"{counted(len(accesses), 'access', 'accesses')} to the baseline of {name}"
        )
        if left := [it for it in baseline.departures if it.incident == row["id"]]:
            objects = listing([it.object for it in left])
            taught.notes.append(f"there was no room for {objects}, which will be reported again")
        patterns = [it["object"] for it in taught.entries if it not in taught.accesses]
        if patterns and not self._dry_run:  # a dry run already lists every entry
            taught.notes.append(
                f"the baseline now covers {listing(list(map(_with_reach, patterns)))}"
            )

    async def _teach_program(
        self, row: replies.Incident, program: ProgramFindings, taught: Taught
    ) -> None:
        pairs, done = program.pairs, list[Entry]()
        # A new version of the program may first run while an older one is being taught.
        while left := [it for it in self._versions(row, program) if it not in done]:
            for entry in left:
                await pace()
                gains = self._gains(entry, pairs, program.trigrams)
                names, is_newest = entry.names(), entry is left[-1]
                if any(gains):
                    sha256 = entry.executable.sha256
                    change = ProfileChange(names["key"], names["path"], sha256, is_newest, gains)
                    taught.record.profiles.append(change)
                new_pairs, trigrams = named(gains.test), len(gains.trigrams)
                taught.profiles.append({**names, "pairs": new_pairs, "trigrams": trigrams})
                if not self._dry_run:
                    await self._tell_kernel(entry, pairs, list(gains.trigrams))
            done += left
        phrase = f"{counted(count_of(pairs), 'pair')} to the profile of {done[-1].names()['path']}"
        taught.phrases.append(phrase + (f", in each of {len(done)} versions" if done[1:] else ""))

    def _gains(self, entry: Entry, pairs: PairSet, trigram_slots: set[int]) -> Gains:
        """What is new to a profile, after what the earlier incidents of this command taught it."""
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
