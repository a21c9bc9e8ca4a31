"""Which findings make one incident, and when an incident is reported and ended.

Times are nanoseconds since boot. The caller passes them in, so the daemon and replay can share
these rules.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from ebph.model.eviction import after_making_room, to_evict
from ebph.model.findings import severity
from ebph.model.findings.digests import DAY, Digests
from ebph.model.findings.members import Members, item_of
from ebph.model.incident import FlaggedCall, Incident, NewAccess, Severity, Source, rank
from ebph.model.workloads.logins import Session

SECOND = 10**9
END_AFTER_QUIET = 10 * SECOND
MAX_ACTIVE = 1024
"""At this many active incidents, a sixteenth of them are ended early: `incidents_cut`."""
MAX_CHAINS = 8
"""Once a workload has this many active incidents of accesses, unrelated processes share them."""
_MAX_DURATION = 3600 * SECOND
_MAX_LOOKUP_WAIT = 120 * SECOND
_REPORT_AFTER_QUIET = SECOND // 4
_REPORT_WITHIN = 3 * SECOND // 2
_LEAD_UP = 2 * SECOND


def has_gone_quiet(incident: Incident, now: int) -> bool:
    """Whether an incident has had no finding and no held process for long enough to end."""
    return now - max(incident.last_time, incident.held_until) > END_AFTER_QUIET


def is_over(incident: Incident, now: int) -> bool:
    """Whether an incident has gone quiet, or has reached the maximum duration.

    An incident above `low` stays active for up to two more minutes while its upgrade lookup runs.
    The sensitive acts of a server that is learning have one incident a day.
    """
    if incident.gathers_acts and not incident.source.run_context.session:
        return now - incident.first.time > DAY
    awaits_lookup = incident.awaits_lookup and incident.severity != "low"
    is_kept = awaits_lookup and now - incident.last_time < _MAX_LOOKUP_WAIT
    return (
        has_gone_quiet(incident, now) and not is_kept
    ) or now - incident.first.time > _MAX_DURATION


def is_due(incident: Incident, now: int) -> bool:
    """Whether an incident should be reported: it has news, and has paused or waited long enough."""
    paused = now - incident.last_time > _REPORT_AFTER_QUIET and not incident.awaits_lookup
    waited = now - incident.first.time > _REPORT_WITHIN
    return (paused or waited) and (not incident.is_reported or incident.has_news)


def gathers_for(incident: Incident, session: Session | None, now: int) -> bool:
    """Whether an incident takes further sensitive acts. In a login, only from the same address."""
    own = incident.source.run_context.session
    is_same = (own and own.address) == (session and session.address)
    return incident.gathers_acts and is_same and not is_over(incident, now)


def _may_be_regraded(incident: Incident, now: int) -> bool:
    """Whether an incident has only just begun, and has not been reported."""
    is_own = incident.shown_id == incident.id and not incident.is_shared
    return is_own and not incident.is_reported and now - incident.first.time < _LEAD_UP


def _can_join(incident: Incident, level: Severity, source: Source, found: FlaggedCall) -> bool:
    """Whether a finding of a related process can join an incident."""
    if rank(level) > rank(incident.severity):
        return False
    if incident.severity != "low":  # `low` findings do not keep a severe incident active
        last = max(incident.last_severe_time, incident.held_until)
        return level != "low" or found.time - last <= END_AFTER_QUIET
    if found.call and incident.first.call:
        return source.profile == incident.source.profile
    return not found.call and not incident.first.call


class Report(NamedTuple):
    """What the daemon should do with an incident now."""

    incident: Incident
    action: Literal["pass", "keep", "fold"]
    """`pass`: nothing, as for drift. `keep`: archive it. `fold`: add it to its digest."""
    event: Literal["incident", "incident_update"] | None = None
    ended: bool = False


class Placed(NamedTuple):
    """The incident that a finding was put in."""

    incident: Incident
    is_first: bool = False
    """Whether this finding gives the incident its process and start time."""
    cut_short: tuple[Report, ...] = ()
    """The reports of other incidents that were ended early to make room."""


class Grouping:
    """The active incidents, and the processes that belong to each.

    A finding never joins a less severe incident. If that incident has only just begun, it is
    regraded and its findings become the lead-up. Otherwise a new incident begins.
    """

    def __init__(self, drift_after: int, new_id: Callable[[], int]) -> None:
        self.drift_after = drift_after
        self.active: dict[int, Incident] = {}
        self.digests = Digests()
        self._new_id = new_id
        self._members = Members(self.active)

    def add_call(self, flagged: FlaggedCall, source: Source) -> Placed:
        """Put an anomaly or a rare call in an incident, and assign its process to that incident."""
        level, related = severity.of_call(flagged, source), self._related(flagged, source)
        joined = next((it for it in related if _can_join(it, level, source, flagged)), None)
        placed = Placed(joined) if joined else self._begin(level, flagged, source, related)
        self._members.assign(flagged.pid, placed.incident.id)
        placed.incident.add_call(flagged, source, level)
        self._find_digest(placed.incident)
        return placed

    def add_access(self, access: NewAccess, found: FlaggedCall, source: Source) -> Placed:
        """Put a new access in an incident. For a `run` access, the parent process joins too."""
        if access.is_gathered:
            return self._gather(access, found, source)
        related = self._related(found, source)
        joined = self._joined_by(access, found, source, related)
        placed = Placed(joined) if joined else self._begin(access.severity, found, source, related)
        incident = placed.incident
        self._members.assign(found.pid, incident.id)
        parents = self.active.get(self._members.id_of(found.ppid))
        has_more_severe = parents and rank(parents.severity) > rank(incident.severity)
        if access.kind == "run" and found.ppid and not has_more_severe:
            self._members.assign(found.ppid, incident.id)
        incident.add_access(access, found.tid, found.time)
        self._find_digest(incident)
        return placed

    def add_exec(
        self, incident: Incident, program: str, found: FlaggedCall, user: int = 0
    ) -> Placed:
        """Add a program that an anomalous thread executed. `incident` is that thread's incident."""
        level, placed = severity.of_exec(incident), Placed(incident)
        if rank(level) > rank(incident.severity):
            if _may_be_regraded(incident, found.time):
                self._regrade(incident, level, incident.first, incident.source)
            else:
                placed = self._begin(level, found, incident.source._replace(user=user), [incident])
                placed.incident.example_anomaly = incident.example_anomaly
                placed.incident.new_calls = list(incident.new_calls)
                self._members.assign(found.pid, placed.incident.id)
        placed.incident.add_exec(program, found.tid, found.time, level)
        return placed

    def add_response(self, name: str, found: FlaggedCall, hold: int) -> int | None:
        """Count a response in its process's incident, and return the ID it is listed under."""
        if incident := self.active_for(found.pid, found.ppid):
            incident.add_response(name, found.time, hold)
            self._find_digest(incident)
        number = self._members.id_of(found.pid)
        return self._members.shown_id(number) if number else None

    def active_for(self, pid: int, ppid: int) -> Incident | None:
        """The active incident of a process, if any. A child inherits its parent's."""
        if number := self._members.id_of(pid) or self._members.id_of(ppid):
            self._members.assign(pid, number)
        return self.active.get(number)

    def pids_of(self, number: int) -> set[int]:
        """The processes whose last incident is listed under this ID."""
        return self._members.pids_of(number)

    def is_drift(self, incident: Incident) -> bool:
        """Whether an incident is currently only drift, which is neither kept nor announced."""
        return severity.is_drift(incident, self.drift_after)

    def advance(self, now: int) -> list[Report]:
        """End the incidents that are over, and report those that are due."""
        reports = []
        for incident in list(self.active.values()):
            if is_over(incident, now):
                reports += self.end(incident.id)
            elif is_due(incident, now):
                reports += self.report(incident)
        return reports

    def report(self, incident: Incident) -> list[Report]:
        """Report an incident. If its digest has not been reported yet, that comes first."""
        self._find_digest(incident)
        if self.is_drift(incident):
            return [Report(incident, "pass")]
        was_reported, had_news = incident.is_reported, incident.has_news
        incident.is_reported, incident.has_news = True, False
        incident.has_unreported_count &= was_reported and not had_news
        if incident.severity != "low":
            update: Literal["incident_update"] | None = "incident_update" if had_news else None
            return [Report(incident, "keep", update if was_reported else "incident")]
        if incident.folds_into == incident.id and not was_reported:
            return [Report(incident.take_findings(), "keep", "incident")]
        digest = self.active.get(incident.shown_id)
        before = self.report(digest) if digest and not digest.is_reported else []
        return [*before, Report(incident.take_findings(), "fold" if had_news else "pass")]

    def end(self, *numbers: int) -> list[Report]:
        """End the given incidents, if they are active. A later finding begins a new one."""
        reports = []
        for incident in [self.active[number] for number in numbers if number in self.active]:
            incident.has_news |= incident.has_unreported_count
            *before, own = self.report(incident)
            reports += [*before, own._replace(ended=True)]
            del self.active[incident.id]
            self._members.note_end(incident)
        return reports

    def end_listed_as(self, number: int) -> list[Report]:
        """End an incident, and every incident that folds into it."""
        return self.end(*(it.id for it in self.active.values() if it.shown_id == number))

    def _gather(self, access: NewAccess, found: FlaggedCall, source: Source) -> Placed:
        """Put a sensitive act with its workload's others. Its process's calls stay apart."""
        session = source.run_context.session
        own = (it for it in self.active.values() if it.source.owner == source.owner)
        joined = next((it for it in own if gathers_for(it, session, found.time)), None)
        placed = Placed(joined) if joined else self._begin(access.severity, found, source, [])
        placed.incident.gathers_acts = True
        placed.incident.add_access(access, found.tid, found.time)
        return placed

    def _related(self, found: FlaggedCall, source: Source) -> list[Incident]:
        """The active incidents of a finding's process, parent and phase, the most severe first.

        They are followed by the `high` incidents that they escalated to.
        """

        def still_active(numbers: list[int]) -> list[Incident]:
            return [
                it
                for it in map(self.active.get, numbers)
                if it and it.source.owner == source.owner and not has_gone_quiet(it, found.time)
            ]

        related = still_active([self._members.id_of(pid) for pid in (found.pid, found.ppid)])
        if occasion := source.run_context.occasion:
            same = [
                n for n, it in self.active.items() if it.source.run_context.occasion == occasion
            ]
            related += [it for it in still_active(same) if it not in related]
        related.sort(key=lambda incident: -rank(incident.severity))
        return related + still_active([it.escalated_to for it in related])

    def _joined_by(
        self, access: NewAccess, found: FlaggedCall, source: Source, related: list[Incident]
    ) -> Incident | None:
        """The incident that an access joins, or None if it begins a new one.

        A severe access that a full incident could not list begins a new one, unless its owner
        already has MAX_CHAINS.
        """
        level = access.severity
        joinable = [it for it in related if _can_join(it, level, source, found)]
        if with_room := [it for it in joinable if level == "low" or it.has_room_for(access)]:
            return with_room[0]
        still_active = [
            it
            for it in self.active.values()
            if it.accesses
            and not it.gathers_acts
            and it.source.owner == source.owner
            and not has_gone_quiet(it, found.time)
        ]
        if len(still_active) < MAX_CHAINS:
            return None
        unrelated = (it for it in reversed(still_active) if rank(it.severity) >= rank(level))
        return next(iter(joinable), None) or next(unrelated, None)

    def _begin(
        self, level: Severity, first: FlaggedCall, source: Source, related: list[Incident]
    ) -> Placed:
        """Regrade a related incident, or begin a new one, for a finding that can join none."""
        for less_severe in related:
            if rank(less_severe.severity) < rank(level) and _may_be_regraded(
                less_severe, first.time
            ):
                self._regrade(less_severe, level, first, source)
                return Placed(less_severe, is_first=True)
        cut_short = []
        if len(self.active) >= MAX_ACTIVE:
            items = {number: item_of(incident) for number, incident in self.active.items()}
            cut_short = self.end(*to_evict(items, after_making_room(MAX_ACTIVE)))
        incident = Incident(self._new_id(), level, first, source)
        self.active[incident.id] = incident
        for less_severe in related:
            if (less_severe.severity, level) == ("medium", "high"):
                less_severe.escalated_to = incident.id
        return Placed(incident, is_first=True, cut_short=tuple(cut_short))

    def _regrade(
        self, incident: Incident, level: Severity, first: FlaggedCall, source: Source
    ) -> None:
        self.digests.forget(incident.id)
        incident.regrade(level, first, source)

    def _find_digest(self, incident: Incident) -> None:
        """Give a `low` incident its program's digest, as soon as it is more than drift."""
        if incident.severity == "low" and not incident.folds_into and not self.is_drift(incident):
            incident.folds_into = self.digests.id_for(incident)
            if incident.folds_into != incident.id and (
                digest := self.active.get(incident.shown_id)
            ):
                digest.is_shared = True
