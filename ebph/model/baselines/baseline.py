"""A workload's baseline: it judges each access, and has a life cycle for each kind of access."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from ebph.decoding import InvalidError, decode
from ebph.model.baselines import fields as stored
from ebph.model.baselines import shapes, signs
from ebph.model.baselines.access import KINDS, Access, Kind, WorkloadKind, is_command, truncated
from ebph.model.baselines.coverage import Coverage, Entry, Match, file_of
from ebph.model.baselines.departures import Departure, Departures
from ebph.model.baselines.patterns import MAX_ENTRIES, Use, privileges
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
"""`alike` means a new object that is counted under a departure with a similar name."""

_SAVE_SECONDS = 600
"""A change to only last-use times or learning progress is saved once in this many seconds."""


class Verdict(NamedTuple):
    """The result of judging an access. Only a departure can have a severity above low."""

    outcome: Outcome
    severity: Severity = "low"
    rule: signs.Rule | None = None
    covers_siblings: bool = False
    """Also covered: the folder's other files with this extension, unless their name is guarded."""


_COVERED = Verdict("covered")
_ALL_COVERED = Verdict("covered", covers_siblings=True)
_UNCHECKED = Verdict("unchecked")


class Baseline:
    """What a workload normally runs, opens and connects to. Times are wall-clock seconds."""

    def __init__(self, name: str, workload_kind: WorkloadKind, now: float) -> None:
        self.name = name
        self.workload_kind = workload_kind
        self.created = now
        self.locked = False
        self.version = 0
        """Increases at every change that should be saved. Departures are saved separately."""
        self._response = Response.DEFAULT
        self._advanced: float | None = None
        self._clear(now)

    def _clear(self, now: float) -> None:
        self._coverage = Coverage()
        self._progress = {kind: Progress(now, now) for kind in KINDS}
        self.departures = Departures()
        """The accesses that have been reported and not accepted."""
        self._unannounced: set[Kind] = set()
        self._listed, self._read_in = DistinctCounter(MAX_LISTED), DistinctCounter(MAX_FOLDERS)

    @property
    def response(self) -> Response:
        """The response when a locked workload runs a program that is not in its baseline."""
        return self._response

    @response.setter
    def response(self, response: Response) -> None:
        self._response = response
        self.version += 1

    def judge(self, access: Access, now: float) -> Verdict:
        """Judge an access, and learn it or remember it as a departure."""
        access = truncated(access)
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
            self.judge(access, now)

    def _used(self, match: Match, now: float) -> Verdict:
        """Update the last use of the entry that covered an access, and return the verdict."""
        if use := match.use:
            if now // _SAVE_SECONDS != use.last // _SAVE_SECONDS:
                self.version += 1
            use.last = max(now, use.first)
        return _ALL_COVERED if match.covers_siblings else _COVERED

    def _learn(
        self, access: Access, file: File | None, verdict: Verdict | None, now: float
    ) -> Verdict:
        kind, patterns = access.kind, self._coverage[access.kind]
        if is_command(access):  # exec sessions must not restart the wait for `privilege`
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
            return _COVERED  # no `covers_siblings`: `_is_crawling` must see every listed folder
        if verdict:
            return verdict
        self._progress[kind].restart_wait(now)
        after = self._coverage.find(access, file) if file and not file.is_folder else None
        return Verdict("learnt", covers_siblings=bool(after and after.covers_siblings))

    def _is_crawling(self, file: File) -> bool:
        """Count the folder of a read, and return whether too many folders have been read.

        Folders under /proc, and those that the workload writes to, are not counted.
        """
        if file.folder.startswith("/proc"):
            return False
        writes = self._coverage.files("write")
        if file.is_folder:
            is_own = writes.find_wildcard(file) or writes.find_shape(file)
            return not is_own and self._listed.overflows_with(file.access.object)
        is_own = writes.find_wildcard(file)
        return not is_own and self._read_in.overflows_with(shapes.folder_shape(file.folder))

    def _depart(self, access: Access, rule: signs.Rule | None, now: float) -> Verdict:
        return Verdict(self.departures.record(access, now), signs.severity_of(access), rule)

    def _open(self, kind: Kind, why: str) -> None:
        """Stop checking a kind, and keep only its entries that waive a first-minute rule."""
        self._coverage.keep_only_waivers(kind)
        self._progress[kind].phase, self._progress[kind].why_open = "open", why
        self._unannounced.add(kind)
        self.version += 1

    def advance(
        self, now: float, wait: float, *, alive: float, starts: int
    ) -> list[tuple[Kind, BaselineStatus]]:
        """Advance the life cycle, and return the kinds whose status changed without a command.

        `alive` is how many seconds the workload had processes since the last call, and `starts` is
        how many times it started.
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
        """Restart a learning kind's wait, because accesses were dropped that may have been new."""
        progress = self._progress[kind]
        if progress.phase != "learning" or count <= 0:
            return
        progress.restart_wait(now)
        progress.missed += count
        self.version += 1
        if kind == "read" and progress.missed >= MAX_MISSED_READS:
            self._open(kind, "it reads new files faster than they can be followed")

    def status(self, kind: Kind) -> BaselineStatus:
        """The status of one kind of access."""
        phase = self._progress[kind].phase
        return "locked" if self.locked and phase != "open" else phase

    def stage(self) -> BaselineStatus:
        """The overall status: learning if any kind is learning, or else open if any is open."""
        if self.kinds_that_are("learning"):
            return "learning"
        if self.kinds_that_are("open"):
            return "open"
        return "locked" if self.locked else "watching"

    def kinds_that_are(self, phase: Phase) -> list[Kind]:
        """The kinds that are in a phase. A locked kind counts as watching."""
        return [kind for kind, progress in self._progress.items() if progress.phase == phase]

    def waits_for(self, kind: Kind, now: float, wait: float) -> str:
        """A sentence that says what would change a kind's status."""
        progress = self._progress[kind]
        if progress.phase == "open":
            return f"It is not checked, since {progress.why_open}."
        if progress.phase == "learning":
            return progress.waits_for(now, wait)
        return "Anything new is reported, and joins the baseline only if it is accepted."

    def watched_by(self, now: float, wait: float) -> float | None:
        """The earliest time at which all kinds could finish learning; None if they already have."""
        learning = [it for it in self._progress.values() if it.phase == "learning"]
        return max((max(it.last_new + wait, now) for it in learning), default=None)

    def history(self, kind: Kind, now: float) -> float:
        """For how many seconds a kind has been observed."""
        return max(now - self._progress[kind].since, 0.0)

    def normalize(self, now: float) -> None:
        """End learning: every kind that is learning starts watching."""
        for progress in self._progress.values():
            if progress.phase == "learning":
                progress.phase = "watching"
        self._changed()

    def tolerize(self, now: float) -> None:
        """Unlock, and return every kind to learning. The entries are kept."""
        for kind, progress in self._progress.items():
            self._progress[kind] = Progress(
                now if progress.phase == "open" else progress.since, now
            )
        self._listed, self._read_in = DistinctCounter(MAX_LISTED), DistinctCounter(MAX_FOLDERS)
        self._unannounced.clear()
        self.locked = False
        self.version += 1

    def lock(self, now: float) -> None:
        """Lock the baseline. Every kind that is learning starts watching."""
        self.locked = True
        self.normalize(now)

    def unlock(self, now: float) -> None:
        """Unlock the baseline. Its kinds keep watching."""
        self.locked = False
        self.version += 1

    def reset(self, now: float) -> None:
        """Unlock, delete all entries and departures, and start learning again."""
        self._clear(now)
        self.locked = False
        self.version += 1

    def add(self, kind: Kind, text: str, now: float) -> None:
        """Add an entry for an object or pattern. Raises ValueError if invalid or out of room."""
        self._coverage.add(kind, text, now)
        self._changed()

    def remove(self, kind: Kind, text: str) -> bool:
        """Remove an entry, written as `entries` shows it. Returns whether it existed."""
        was_there = self._coverage.remove(kind, text)
        self.version += was_there
        return was_there

    def accept(
        self,
        accesses: Iterable[Access],
        now: float,
        is_selected: Callable[[Departure], bool] = bool,
    ) -> None:
        """Add accesses to the baseline, whatever its status.

        Departures with the same object that pass `is_selected` supply details such as the file's
        mode. A kind can grow to twice its entry limit this way. An access that does not fit remains
        a departure.
        """
        for given in map(truncated, accesses):
            departures = filter(is_selected, self.departures.naming(given))
            known = [it.access for it in departures if it.access.refused == given.refused]
            self._coverage.accept(given, known, now)
        self._changed()

    def has_entries(self, kind: Kind) -> bool:
        """Whether a kind has any entry."""
        return self._coverage[kind].size > 0

    def has_room(self, kind: Kind) -> bool:
        """Whether a kind has room to accept another access."""
        return self._coverage.has_room(kind)

    def covers(self, access: Access) -> bool:
        """Whether an access would pass while its kind is watched."""
        return self._coverage.covers(truncated(access))

    def uses(self, kind: Kind) -> dict[str, Use]:
        """A copy of a kind's entries, including the hidden ones."""
        return {text: replace(use) for text, use in self._coverage[kind].uses().items()}

    def revise(self, kind: Kind, uses: Mapping[str, Use | None]) -> None:
        """Overwrite the given entries, without forming wildcards. None removes an entry."""
        self._coverage[kind].revise(uses)
        self.version += 1

    def _changed(self) -> None:
        """Drop the departures that are now covered, and mark the baseline as changed."""
        self.departures.forget_if(lambda it: self._coverage.covers(it.access))
        self.version += 1

    def entries(self) -> list[Entry]:
        """The entries to show, by kind and text. Reads that a write entry covers are left out."""
        return self._coverage.entries()

    def last_use(self) -> float:
        """When any entry was last used, or when the baseline was created if it has no entries."""
        return max((use.last for use in self._coverage.uses()), default=self.created)

    def runnable(self) -> list[Runnable]:
        """The allowed programs, in the kernel's form. A tree's own first program is included."""
        is_program = self.workload_kind == "tree" and self.name.startswith("/")
        own = [Runnable(self.name, is_whole=True)] if is_program else []
        return self._coverage.runnable() + own

    def merge(self, other: "Baseline") -> None:
        """Add another baseline's entries. Departures, the lock and the response are unchanged.

        Merging never reduces checking: a kind is watching if it is watching in either baseline, and
        open only if it is open in both. If the entries do not fit, ValueError is raised and nothing
        changes.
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
        """A copy under another name, without the departures."""
        return Baseline.from_fields({**self.to_fields(with_departures=False), "name": name})

    def for_next_version(self, name: str) -> "Baseline":
        """A copy for a new version of the workload, with the version replaced in its paths too."""
        copy = self.copy_as(name)
        pairs = zip(*(shapes.escape(it).split("/") for it in (self.name, name)), strict=False)
        new_names = {(place, old): new for place, (old, new) in enumerate(pairs) if old != new}
        copy._coverage.rename_folders(new_names)
        return copy

    def to_fields(self, *, with_departures: bool = True) -> dict[str, Any]:
        """The baseline as JSON-compatible values."""
        departures = self.departures if with_departures else ()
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
        """The inverse of `to_fields`. Raises InvalidError, which names the invalid field."""
        checked = decode(stored.BaselineFields, fields)
        baseline = cls(checked["name"], checked["workload_kind"], checked["created"])
        baseline.locked, baseline._response = checked["locked"], checked["response"]
        for kind, own in checked["kinds"].items():
            if baseline.locked and own.phase == "learning":
                raise InvalidError("false while a kind is learning", "locked")
            baseline._progress[kind] = own.progress()
            baseline._coverage.restore(kind, own.entries)
        baseline.departures.add(*(row.departure() for row in checked["departures"]))
        return baseline
