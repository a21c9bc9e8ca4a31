"""A workload's baseline: its verdict on each access, and the life cycle of each kind."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from ebph.decoding import InvalidError, decode
from ebph.model.baselines import fields as stored
from ebph.model.baselines import shapes, signs
from ebph.model.baselines.access import KINDS, Access, Kind, WorkloadKind, is_command
from ebph.model.baselines.coverage import Coverage, Entry, Match, file_of
from ebph.model.baselines.departures import Departure, Departures
from ebph.model.baselines.patterns import MAX_ENTRIES, MAX_OBJECT, Use, privileges
from ebph.model.baselines.patterns.programs import Runnable
from ebph.model.baselines.places import File
from ebph.model.baselines.progress import (
    MAX_FOLDERS,
    MAX_LISTED,
    MAX_MISSED_READS,
    DistinctCounter,
    Phase,
    Progress,
)
from ebph.model.incident import Severity
from ebph.model.state import Response

BaselineStatus = Literal["learning", "watching", "open", "locked"]
Outcome = Literal["covered", "learnt", "new", "repeat", "alike", "unchecked"]
"""What is `alike` is a further object, which is counted under a departure that resembles it."""

_SAVE_SECONDS = 600
"""A time of last use, or progress in a wait, is worth saving each time the clock passes this."""


class Verdict(NamedTuple):
    """What a baseline makes of an access. Only a departure has a severity above low."""

    outcome: Outcome
    severity: Severity = "low"
    rule: signs.Rule | None = None
    covers_siblings: bool = False
    """So is every file that differs only before its extension, unless its name is guarded."""


_COVERED = Verdict("covered")
_ALL_COVERED = Verdict("covered", covers_siblings=True)
_UNCHECKED = Verdict("unchecked")


def _truncated(access: Access) -> Access:
    if len(access.object) <= MAX_OBJECT:
        return access
    return access._replace(object="..." + access.object[3 - MAX_OBJECT :])


class Baseline:
    """What a workload runs, opens and talks to. Times are wall-clock seconds."""

    def __init__(self, name: str, workload_kind: WorkloadKind, now: float) -> None:
        self.name = name
        self.workload_kind = workload_kind
        self.created = now
        self.locked = False
        self.version = 0
        """Moves at any change that is worth saving."""
        self._response = Response.DEFAULT
        self._advanced: float | None = None
        self._clear(now)

    def _clear(self, now: float) -> None:
        self._coverage = Coverage()
        self._progress = {kind: Progress(now, now) for kind in KINDS}
        self._departures = Departures()
        self._unannounced: set[Kind] = set()
        self._listed, self._read_in = DistinctCounter(MAX_LISTED), DistinctCounter(MAX_FOLDERS)

    @property
    def response(self) -> Response:
        """What is done about a program outside the baseline, once that is locked."""
        return self._response

    @response.setter
    def response(self, response: Response) -> None:
        self._response = response
        self.version += 1

    @property
    def forgotten(self) -> int:
        """How many departures were dropped for want of room."""
        return self._departures.forgotten

    def meet(self, access: Access, now: float) -> Verdict:
        """Judge an access, and learn it or remember it as a departure."""
        access = _truncated(access)
        phase = self._progress[access.kind].phase
        file = file_of(access)
        rule = signs.file_rule(file) if file else signs.first_minute(access, is_login=False)
        if rule:
            waiver = self._coverage.find_waiver(rule, access)
            return self._used(waiver, now) if waiver else self._depart(access, rule, now)
        if phase == "open":
            return _UNCHECKED
        if file and file.is_trivial_device() and not (access.removed or access.refused):
            return _COVERED
        match = self._coverage.find(access, file)
        verdict = self._used(match, now) if match else None
        if phase == "learning":
            return self._learn(access, file, verdict, now)
        return verdict or self._depart(access, None, now)

    def seed(self, access: Access, now: float) -> None:
        """Learn an access that was made before monitoring began, if its kind is learning."""
        is_learning = self._progress[access.kind].phase == "learning"
        if is_learning and not signs.first_minute(access, is_login=False):
            self.meet(access, now)

    def _used(self, match: Match, now: float) -> Verdict:
        """Note that an entry covered an access, and give the verdict."""
        if use := match.use:
            if now // _SAVE_SECONDS != use.last // _SAVE_SECONDS:
                self.version += 1
            use.last = max(now, use.first)
        return _ALL_COVERED if match.covers_siblings else _COVERED

    def _learn(
        self, access: Access, file: File | None, verdict: Verdict | None, now: float
    ) -> Verdict:
        kind, patterns = access.kind, self._coverage[access.kind]
        if is_command(access):  # what administrators run must not hold up the other privileges
            if not verdict and patterns.size < privileges.MAX_LEARNT:
                patterns.learn(access, now)
                self.version += 1
            return _COVERED
        if file and kind == "read" and self._is_crawling(file):
            self._open(kind, "it reads whole trees of folders")
            return _UNCHECKED
        if not (file and kind == "read" and file.is_distribution_file()):
            changes = patterns.changes
            patterns.learn(access, now)
            self.version += patterns.changes - changes
        if patterns.size > MAX_ENTRIES[kind]:
            self._open(kind, f"it had more than {MAX_ENTRIES[kind]} entries")
            return _UNCHECKED
        if file and file.is_folder and kind == "read" and verdict:
            return _COVERED  # each folder that is listed must be seen, to tell a crawler
        if verdict:
            return verdict
        self._progress[kind].restart_wait(now)
        after = self._coverage.find(access, file) if file and not file.is_folder else None
        return Verdict("learnt", covers_siblings=bool(after and after.covers_siblings))

    def _is_crawling(self, file: File) -> bool:
        """Count the folder of a read, unless it is a process's or of the workload's own making."""
        if file.folder.startswith("/proc"):
            return False
        writes = self._coverage.files("write")
        if file.is_folder:
            is_own = writes.find_wildcard(file) or writes.find_shape(file)
            return not is_own and self._listed.overflows_with(file.access.object)
        is_own = writes.find_wildcard(file)
        return not is_own and self._read_in.overflows_with(shapes.folder_shape(file.folder))

    def _depart(self, access: Access, rule: signs.Rule | None, now: float) -> Verdict:
        self.version += 1
        severity = signs.severity_of(access)
        if known := self._departures.find(access):
            known.count += 1
            known.last_time = now
            if known.names(access):
                return Verdict("repeat", severity, rule)
            known.has_others = True
            return Verdict("alike", severity, rule)
        self._departures.add(Departure(access, now, now))
        return Verdict("new", severity, rule)

    def _open(self, kind: Kind, why: str) -> None:
        """Stop checking a kind. Only entries that waive a first-minute rule still matter."""
        self._coverage.keep_only_waivers(kind)
        self._progress[kind].phase, self._progress[kind].why_open = "open", why
        self._unannounced.add(kind)
        self.version += 1

    def advance(
        self, now: float, wait: float, *, alive: float, starts: int
    ) -> list[tuple[Kind, BaselineStatus]]:
        """Let time pass, and give the kinds whose status has changed by itself since the last call.

        `alive` is the seconds for which the workload had processes since then, and `starts` how
        often it began.
        """
        before = now if self._advanced is None else self._advanced
        self._advanced = now
        for kind, progress in self._progress.items():
            if progress.phase != "learning":
                continue
            progress.advance(now, now - before, wait, alive, starts)
            if progress.never_settles():
                self._open(kind, "it never stopped growing")
            elif self.status(kind) != "learning":
                self._unannounced.add(kind)
            elif starts or (alive and now // _SAVE_SECONDS != before // _SAVE_SECONDS):
                self.version += 1
        changes = [(kind, self.status(kind)) for kind in KINDS if kind in self._unannounced]
        if changes:
            self._unannounced.clear()
            self._changed()
        return changes

    def missed(self, kind: Kind, count: int, now: float) -> None:
        """Note that the kernel dropped some first sightings. They may have been new."""
        progress = self._progress[kind]
        if progress.phase != "learning" or count <= 0:
            return
        progress.restart_wait(now)
        progress.missed += count
        self.version += 1
        if kind == "read" and progress.missed >= MAX_MISSED_READS:
            self._open(kind, "it reads new files faster than they can be followed")

    def status(self, kind: Kind) -> BaselineStatus:
        """Whether a kind of access is learnt, checked or neither."""
        phase = self._progress[kind].phase
        return "locked" if self.locked and phase != "open" else phase

    def stage(self) -> BaselineStatus:
        """The baseline as a whole: learning if any kind is, or else open if any kind is."""
        if self.kinds_that_are("learning"):
            return "learning"
        if self.kinds_that_are("open"):
            return "open"
        return "locked" if self.locked else "watching"

    def kinds_that_are(self, phase: Phase) -> list[Kind]:
        """The kinds that are in a phase. A locked one is watching."""
        return [kind for kind, progress in self._progress.items() if progress.phase == phase]

    def waits_for(self, kind: Kind, now: float, wait: float) -> str:
        """A sentence on what would change a kind's status."""
        progress = self._progress[kind]
        if progress.phase == "open":
            return f"It is not checked, since {progress.why_open}."
        if progress.phase == "learning":
            return progress.waits_for(now, wait)
        return "Anything new is reported, and joins the baseline only if it is accepted."

    def watched_by(self, now: float, wait: float) -> float | None:
        """The earliest time at which no kind is learning any more; None if none is now."""
        learning = [it for it in self._progress.values() if it.phase == "learning"]
        return max((max(it.last_new + wait, now) for it in learning), default=None)

    def history(self, kind: Kind, now: float) -> float:
        """For how many seconds a kind has been observed."""
        return max(now - self._progress[kind].since, 0.0)

    def normalize(self, now: float) -> None:
        """Watch every kind that is learning."""
        for progress in self._progress.values():
            if progress.phase == "learning":
                progress.phase = "watching"
        self._changed()

    def tolerize(self, now: float) -> None:
        """Let every kind learn again, from what it has."""
        for kind, progress in self._progress.items():
            self._progress[kind] = Progress(
                now if progress.phase == "open" else progress.since, now
            )
        self._listed, self._read_in = DistinctCounter(MAX_LISTED), DistinctCounter(MAX_FOLDERS)
        self._unannounced.clear()
        self.locked = False
        self.version += 1

    def lock(self, now: float) -> None:
        """Watch every kind that is not open, by an operator's order."""
        self.locked = True
        self.normalize(now)

    def unlock(self, now: float) -> None:
        """Take the order back. The kinds go on watching."""
        self.locked = False
        self.version += 1

    def reset(self, now: float) -> None:
        """Forget all entries and departures, and learn anew."""
        self._clear(now)
        self.locked = False
        self.version += 1

    def add(self, kind: Kind, text: str, now: float) -> None:
        """Cover an object or pattern; ValueError says why that cannot be."""
        self._coverage.add(kind, text, now)
        self._changed()

    def remove(self, kind: Kind, text: str) -> bool:
        """Take out an entry, as `entries` shows it, and say whether there was one."""
        was_there = self._coverage.remove(kind, text)
        self.version += was_there
        return was_there

    def accept(
        self,
        accesses: Iterable[Access],
        now: float,
        is_selected: Callable[[Departure], bool] = bool,
    ) -> None:
        """Teach some accesses, whatever the status. Departures that are meant add their facts.

        This can take a kind to twice its limit of entries. What finds no room stays a departure.
        """
        for given in map(_truncated, accesses):
            departures = filter(is_selected, self._departures.naming(given))
            known = [it.access for it in departures if it.access.refused == given.refused]
            self._coverage.accept(given, known, now)
        self._changed()

    def has_room(self, kind: Kind) -> bool:
        """Whether a kind can accept a further access."""
        return self._coverage.has_room(kind)

    def covers(self, access: Access) -> bool:
        """Whether an access would pass while its kind is watched."""
        return self._coverage.covers(_truncated(access))

    def uses(self, kind: Kind) -> dict[str, Use]:
        """A copy of the entries of a kind, shown or not."""
        return {text: replace(use) for text, use in self._coverage[kind].uses().items()}

    def revise(self, kind: Kind, uses: Mapping[str, Use | None]) -> None:
        """Set some entries just as they are given, and take out those that are None."""
        self._coverage[kind].revise(uses)
        self.version += 1

    def _changed(self) -> None:
        """Forget the departures that are no longer any."""
        for departure in self._departures:
            if self._coverage.covers(departure.access):
                self._departures.remove(departure)
        self.version += 1

    def entries(self) -> list[Entry]:
        """All entries, by kind and text. There is none for reading what may be written."""
        return self._coverage.entries()

    def departures(self) -> list[Departure]:
        """What has been reported and not accepted, oldest first."""
        return list(self._departures)

    def departures_by_incident(self) -> dict[int | None, list[Departure]]:
        """The departures, grouped by the incident that reported them."""
        groups: dict[int | None, list[Departure]] = {}
        for departure in self._departures:
            groups.setdefault(departure.incident, []).append(departure)
        return groups

    def _departure_of(self, access: Access) -> Departure | None:
        access = _truncated(access)
        return self._departures.find(access) or next(iter(self._departures.naming(access)), None)

    def forget(self, access: Access) -> None:
        """Forget a departure without learning it, so that it is reported when it comes again."""
        if departure := self._departure_of(access):
            self._departures.remove(departure)
            self.version += 1

    def forget_unless_open(self, is_open: Callable[[int | None], bool]) -> None:
        """Forget the departures whose incident is not open."""
        orphans = [it for it in self._departures if not is_open(it.incident)]
        for departure in orphans:
            self._departures.remove(departure)
        self.version += len(orphans)

    def note_incident(self, access: Access, number: int) -> None:
        """Remember which incident tells of a departure."""
        if departure := self._departure_of(access):
            departure.incident = number
            self.version += 1

    def incident_of(self, access: Access) -> int | None:
        """The incident that tells of a departure."""
        departure = self._departure_of(access)
        return departure.incident if departure else None

    def last_use(self) -> float:
        """When an entry was last used, or else when the baseline began."""
        return max((use.last for use in self._coverage.uses()), default=self.created)

    def count_repeats(self, access: Access, n: int, now: float) -> None:
        """Count repeats of a departure that ended in the kernel."""
        if n > 0 and (departure := self._departure_of(access)):
            departure.count += n
            departure.last_time = now
            self.version += 1

    def runnable(self) -> list[Runnable]:
        """What may be run, as the kernel side can match it. A tree may always start."""
        is_program = self.workload_kind == "tree" and self.name.startswith("/")
        own = [Runnable(self.name, is_whole=True)] if is_program else []
        return self._coverage.runnable() + own

    def merge(self, other: "Baseline") -> None:
        """Also cover what another baseline does. Departures, lock and response stay as they are.

        Nothing is checked less afterwards: a kind is watching if it is in either, and open only
        if it is in both. If the entries do not fit, ValueError says so and nothing changes.
        """
        joined = Coverage()
        for kind in KINDS:
            joined[kind].revise(self._coverage[kind].uses())
            joined[kind].merge(other._coverage[kind])
            if joined[kind].size > max(stored.most_entries(kind), self._coverage[kind].size):
                most = stored.most_entries(kind)
                raise ValueError(f"together they have more than {most:,} entries for {kind}")
        self._coverage = joined
        for kind, progress in self._progress.items():
            theirs = other._progress[kind]
            if progress.phase == "open" and theirs.phase != "open" and not self.locked:
                progress = self._progress[kind] = replace(theirs)
            progress.since = min(progress.since, theirs.since)
            if (progress.phase, theirs.phase) == ("learning", "watching"):
                progress.phase = "watching"
        self.created = min(self.created, other.created)
        self._changed()

    def copy_as(self, name: str) -> "Baseline":
        """The same baseline for another workload, which has made no departures yet."""
        return Baseline.from_fields({**self.to_fields(with_departures=False), "name": name})

    def for_next_version(self, name: str) -> "Baseline":
        """A copy for a workload whose name differs in a version. Its paths follow the name."""
        copy = self.copy_as(name)
        pairs = zip(*(shapes.escape(it).split("/") for it in (self.name, name)), strict=False)
        new_names = {(place, old): new for place, (old, new) in enumerate(pairs) if old != new}
        copy._coverage.rename_folders(new_names)
        return copy

    def to_fields(self, *, with_departures: bool = True) -> dict[str, Any]:
        """The baseline as values that JSON can hold."""
        departures = self._departures if with_departures else ()
        kinds = {it: stored.of_kind(self._progress[it], self._coverage[it]) for it in KINDS}
        return {
            "name": self.name,
            "workload_kind": self.workload_kind,
            "created": self.created,
            "locked": self.locked,
            "response": self.response.value,
            "kinds": kinds,
            "departures": [stored.of_departure(it) for it in departures],
        }

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Baseline":
        """The baseline that `to_fields` gave. InvalidError names a field that is not valid."""
        checked = decode(stored.BaselineFields, fields)
        baseline = cls(checked["name"], checked["workload_kind"], checked["created"])
        baseline.locked, baseline._response = checked["locked"], checked["response"]
        for kind, own in checked["kinds"].items():
            if baseline.locked and own.phase == "learning":
                raise InvalidError("false while a kind is learning", "locked")
            baseline._progress[kind] = own.progress()
            baseline._coverage.restore(kind, own.entries)
        baseline.restore_departures(checked["departures"])
        return baseline

    def restore_departures(self, rows: Iterable[stored.DepartureRow]) -> None:
        """Add departures that were stored."""
        for row in rows:
            self._departures.add(row.departure())
