"""A workload's baseline: it judges each access, and learns or remembers it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from ebph.decoding import InvalidError, decode
from ebph.model.baselines import fields as stored
from ebph.model.baselines import shapes, signs
from ebph.model.baselines.access import KINDS, Access, Kind, WorkloadKind, is_command, truncated
from ebph.model.baselines.acts import HABITS
from ebph.model.baselines.bursts import LEAST_REPORTED, LEVELS, SORTS, Burst, burst_in
from ebph.model.baselines.coverage import Coverage, Entry, Match, file_of
from ebph.model.baselines.departures import Departure, Departures
from ebph.model.baselines.life_cycle import FEW_PHASES, SAVE_SECONDS, START, LifeCycle
from ebph.model.baselines.patterns import MAX_ENTRIES, Use, privileges
from ebph.model.baselines.patterns.programs import Runnable
from ebph.model.baselines.places import File
from ebph.model.incident import Severity
from ebph.model.state import Response

Outcome = Literal["covered", "learnt", "new", "repeat", "alike", "unchecked"]
"""`alike` means a new object that is counted under a departure with a similar name."""


class Verdict(NamedTuple):
    """The result of judging an access. Only a departure can have a severity above low."""

    outcome: Outcome
    severity: Severity = "low"
    rule: signs.Rule | None = None
    covers_siblings: bool = False
    """Also covered: the folder's other files with this extension, unless their name is guarded."""
    cause: str | None = None
    """What explains a new access, as a clause: `which root added 4 seconds before`."""


_COVERED = Verdict("covered")
_ALL_COVERED = Verdict("covered", covers_siblings=True)
_UNCHECKED = Verdict("unchecked")


class Baseline(LifeCycle):
    """What a workload normally runs, opens and connects to. Times are wall-clock seconds."""

    def __init__(self, name: str, workload_kind: WorkloadKind, now: float) -> None:
        self.name = name
        self.workload_kind = workload_kind
        self.created = now
        self._response = Response.DEFAULT
        super().__init__(now)

    def _clear(self, now: float) -> None:
        super()._clear(now)
        if self.workload_kind == "login":  # each user's first act is the one to report
            for progress in self._progress.values():
                progress.phase = "watching"
        self._coverage = Coverage()
        self.departures = Departures()
        """The accesses that have been reported and not accepted."""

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
        return self.screen(access, now) or self.depart(access, now)

    def screen(self, access: Access, now: float) -> Verdict | None:
        """The verdict on an access that is covered, learnt or not checked. None for any other."""
        access = self._as_judged(access)
        phase = self._progress[access.kind].phase
        file = file_of(access)
        rule = signs.file_rule(file) if file else signs.first_minute(access)
        if rule:
            waiver = self._coverage.find_waiver(rule, access)
            return self._used(waiver, now) if waiver else None
        if phase == "open":
            return _UNCHECKED
        if file and file.is_trivial_device() and not (access.removed or access.refused):
            return _COVERED
        match = self._coverage.find(access, file)
        verdict = self._used(match, now) if match else None
        if phase == "learning":
            return self._learn(access, file, verdict, now)
        if not verdict and self.caught_up < 1 and access.object in privileges.LATER_PRIVILEGES:
            self._add_privilege(access, now)
            return Verdict("learnt")
        return verdict

    def _as_judged(self, access: Access) -> Access:
        """An access as entries match it. A login's entry covers a whole class of sensitive acts."""
        if self.workload_kind == "login" and access.act in HABITS:
            return Access("privilege", access.act)
        return truncated(access)

    def _add_privilege(self, access: Access, now: float) -> None:
        if self.has_room("privilege"):
            self._coverage["privilege"].learn(access, now)
            self.version += 1

    def screen_burst(self, burst: Burst, now: float) -> bool:
        """Learn a burst unless its kind is watched. Returns false if it is far above the usual."""
        if self._progress[burst.kind].phase == "watching" and self.caught_up == 1:
            return burst.files < LEAST_REPORTED[burst.sort] or self.covers(burst.access)
        self._add_privilege(burst.access, now)
        return True

    def usual_levels(self) -> list[int]:
        """For each sort of burst, how many of its levels are known."""
        known = list(filter(None, map(burst_in, self._coverage["privilege"].allowed.uses)))
        tops = [max((it.files for it in known if it.sort == sort), default=0) for sort in SORTS]
        return [sum(level <= top for level in LEVELS) for top in tops]

    def seed(self, access: Access, now: float) -> None:
        """Learn an access that was made before monitoring began, if its kind is learning.

        /proc shows more than calls do, so after a restart of the daemon this undoes no progress.
        """
        before = replace(self._progress[access.kind])
        if before.phase == "learning" and not signs.first_minute(access):
            self.judge(access, now)
            if (before.alive or before.starts) and self.status(access.kind) == "learning":
                self._progress[access.kind] = before

    def _used(self, match: Match, now: float) -> Verdict:
        """Update the last use of the entry that covered an access, and return the verdict."""
        if use := match.use:
            if now // SAVE_SECONDS != use.last // SAVE_SECONDS:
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

    def depart(self, access: Access, now: float) -> Verdict:
        """Remember an access that `screen` did not pass."""
        access = truncated(access)
        rule = signs.first_minute(access)
        return Verdict(self.departures.record(access, now), signs.severity_of(access), rule)

    def absorb(self, access: Access, now: float) -> bool:
        """Learn an access while its kind is watched. False if it is locked, or has no room."""
        entries = self._coverage[access.kind]
        if self.locked or entries.size >= MAX_ENTRIES[access.kind]:
            return False
        entries.learn(truncated(access), now)
        self.version += 1
        return True

    def count_order(self, order: str) -> None:
        """Count an order that has begun a phase."""
        self.orders[order] = self.orders.get(order, 0) + 1
        self.version += 1

    def _open(self, kind: Kind, why: str) -> None:
        """Stop checking a kind, and keep only its entries that waive a first-minute rule."""
        self._coverage.keep_only_waivers(kind)
        super()._open(kind, why)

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
        *,
        widens: bool = False,
    ) -> None:
        """Add accesses to the baseline, whatever its status.

        Departures with the same object that pass `is_selected` supply details such as the file's
        mode. A kind can grow to twice its entry limit this way. An access that does not fit remains
        a departure. `widens` also adds the narrowest patterns that cover the accesses' repeats.
        """
        seen = []
        for given in map(truncated, accesses):
            departures = filter(is_selected, self.departures.naming(given))
            known = [it.access for it in departures if it.access.refused == given.refused]
            if given.kind == "privilege" and burst_in(given.object):
                self._add_privilege(given, now)
            elif self.workload_kind != "login" or not given.act:
                seen.append((given._replace(act=""), known))
            elif given.act in HABITS:
                self._add_privilege(self._as_judged(given), now)
        if widens:
            self._coverage.widen([access for _, known in seen for access in known], now)
        for given, known in seen:
            if not (widens and all(map(self._coverage.covers, known or [given]))):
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
        return self._coverage.covers(self._as_judged(access))

    def uses(self, kind: Kind) -> dict[str, Use]:
        """A copy of a kind's entries, including the hidden ones."""
        return {text: replace(use) for text, use in self._coverage[kind].uses().items()}

    def texts(self, kind: Kind) -> list[str]:
        """The paths and patterns of a kind's entries, apart from those for refused attempts."""
        return self._coverage.texts(kind)

    def revise(self, kind: Kind, uses: Mapping[str, Use | None]) -> None:
        """Overwrite the given entries, without forming wildcards. None removes an entry."""
        self._coverage[kind].revise(uses)
        self.version += 1

    def _changed(self) -> None:
        """Drop the departures that are now covered, and mark the baseline as changed."""
        self.departures.forget_if(lambda it: self.covers(it.access))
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
            "orders": dict(self.orders),
            "caught_up": self.caught_up,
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
        # A baseline from before there were phases has learnt its start, unless it is a server's
        # unit. That has probably been running since before ebpH was installed.
        baseline.orders = checked.get("orders", {})
        is_server = baseline.workload_kind == "unit" and baseline.has_entries("listen")
        if "orders" not in checked and not is_server:
            baseline.orders = {START: FEW_PHASES}
        baseline.caught_up = checked.get("caught_up", 0.0)
        baseline.departures.add(*(row.departure() for row in checked["departures"]))
        return baseline
