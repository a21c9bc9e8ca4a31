"""Which flagged calls make one incident, and when an incident is reported and ended.

Times are nanoseconds since boot, and are always given: the daemon and replay share these rules.
"""

from collections import Counter
from collections.abc import Hashable
from typing import Literal, NamedTuple

from ebph.model.incident import SEVERITIES, FlaggedCall, Incident, Step, is_drift, severity
from ebph.model.shares import Holding, giving_way

SECOND = 10**9
END_AFTER_QUIET = 10 * SECOND
MAX_OPEN = 1024
MAX_PIDS = 16384
_LONGEST = 3600 * SECOND
_REPORT_AFTER_QUIET = SECOND // 4
_REPORT_WITHIN = 3 * SECOND // 2
_DAY = 86400 * SECOND


def _after_making_room(limit: int) -> int:
    """What a full table is cut down to. Choosing takes a look at all of it, so a sixteenth goes."""
    return limit - limit // 16


def has_gone_quiet(incident: Incident, now: int) -> bool:
    """Whether an incident has had no call and no held process for long enough to end."""
    return now - max(incident.last_time, incident.held_until) > END_AFTER_QUIET


def is_over(incident: Incident, now: int) -> bool:
    """Whether an incident has gone quiet, or has lasted as long as one may."""
    return has_gone_quiet(incident, now) or now - incident.first.time > _LONGEST


def is_due(incident: Incident, now: int) -> bool:
    """Whether an incident has news to report, and has paused or waited long enough."""
    paused = now - incident.last_time > _REPORT_AFTER_QUIET
    waited = now - incident.first.time > _REPORT_WITHIN
    return (paused or waited) and (incident.announced != severity(incident) or incident.has_news)


class Report(NamedTuple):
    """What is to be done about an incident now."""

    incident: Incident
    drift: bool
    """It is not to be kept or announced, as it stands."""
    event: Literal["incident", "incident_update"] | None = None
    ended: bool = False


class Grouping:
    """The incidents that have not ended, and the processes that belong to each."""

    def __init__(self, drift_after: int) -> None:
        self.drift_after = drift_after
        self.open: dict[int, Incident] = {}
        self._id_by_pid: dict[int, int] = {}
        self._holdings: dict[int, Holding] = {}
        """Whose each incident is, while it is open or in `_id_by_pid`."""
        self._steps_reported_today: dict[Hashable, set[Step]] = {}
        self._day = 0

    def continued_by(self, flagged: FlaggedCall, profile: Hashable) -> Incident | None:
        """The incident that a call joins: its process's or else its parent's, in its profile."""
        for pid in (flagged.pid, flagged.ppid):
            incident = self.open.get(self._id_by_pid.get(pid, 0))
            if incident and incident.profile == profile:
                return None if has_gone_quiet(incident, flagged.time) else incident
        return None

    def begin(self, incident: Incident, user: int = 0) -> list[Report]:
        """Open a user's incident. If there are too many, some of the heaviest holder's end."""
        reports = []
        if len(self.open) >= MAX_OPEN:
            holdings = {number: self._holding(number) for number in self.open}
            reports = self.end(*giving_way(holdings, _after_making_room(MAX_OPEN)))
        if len(self._holdings) > 2 * (MAX_OPEN + len(self._id_by_pid)):
            needed = {*self.open, *self._id_by_pid.values()}
            self._holdings = {number: self._holdings[number] for number in needed}
        self.open[incident.id] = incident
        self._holdings[incident.id] = Holding(user, incident.profile, rank=0)
        return reports

    def add(self, incident: Incident, flagged: FlaggedCall) -> None:
        """Put a call, and with it its process, in an open incident."""
        self._assign(flagged.pid, incident.id)
        incident.add_call(flagged)

    def last_id_of(self, pid: int, ppid: int) -> int | None:
        """The last incident of a process, even one that has ended. A child takes its parent's."""
        number = self._id_by_pid.get(pid) or self._id_by_pid.get(ppid)
        if number:
            self._assign(pid, number)
        return number

    def open_for(self, pid: int, ppid: int) -> Incident | None:
        """The last incident of a process or else of its parent, unless that has ended."""
        return self.open.get(self.last_id_of(pid, ppid) or 0)

    def pids_of(self, number: int) -> set[int]:
        """The processes whose last incident has this ID."""
        return {pid for pid, each in self._id_by_pid.items() if each == number}

    def is_drift(self, incident: Incident) -> bool:
        """Whether a run of calls is only drift so far. One that was announced never is."""
        reported = self._steps_reported_today.get(incident.profile, set())
        return not incident.announced and is_drift(incident, self.drift_after, reported)

    def advance(self, now: int) -> list[Report]:
        """End the incidents that are over, and report those that are due."""
        if now // _DAY != self._day:
            self._day, self._steps_reported_today = now // _DAY, {}
        reports = []
        for incident in list(self.open.values()):
            if is_over(incident, now):
                reports += self.end(incident.id)
            elif is_due(incident, now):
                reports.append(self.report(incident))
        return reports

    def report(self, incident: Incident) -> Report:
        """Report an incident as it stands. It has an event for each new severity, and for news."""
        if self.is_drift(incident):
            return Report(incident, drift=True)
        before, incident.announced = incident.announced, severity(incident)
        if incident.announced == "low" and incident.steps:
            self._steps_reported_today.setdefault(incident.profile, set()).update(incident.steps)
        had_news, incident.has_news = incident.has_news, False
        if incident.announced == before and not had_news:
            return Report(incident, drift=False)
        return Report(incident, drift=False, event="incident_update" if before else "incident")

    def end(self, *numbers: int) -> list[Report]:
        """End those of some incidents that are open. The next flagged call begins another."""
        ending = [self.open.pop(number) for number in numbers if number in self.open]
        return [self.report(incident)._replace(ended=True) for incident in ending]

    def _assign(self, pid: int, number: int) -> None:
        self._id_by_pid.pop(pid, None)
        self._id_by_pid[pid] = number
        if len(self._id_by_pid) > MAX_PIDS:
            self._forget_pids()

    def _forget_pids(self) -> None:
        """Make room for more processes. Among equals, those of the most crowded incident go."""
        sizes = Counter(self._id_by_pid.values())
        holdings = {number: self._holding(number) for number in sizes}
        in_order = sorted(self._id_by_pid.items(), key=lambda item: -sizes[item[1]])
        by_pid = {pid: holdings[number] for pid, number in in_order}
        for pid in giving_way(by_pid, _after_making_room(MAX_PIDS)):
            del self._id_by_pid[pid]

    def _holding(self, number: int) -> Holding:
        """An incident as it stands. One that has ended ranks below any that is open."""
        holding, incident = self._holdings[number], self.open.get(number)
        if not incident:
            return holding
        return holding._replace(rank=1 + SEVERITIES.index(severity(incident)))
