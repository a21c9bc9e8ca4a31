"""Grouping findings into incidents, and reporting each one once."""

from ebph.daemon.incidents.archive import Casebook, row_of
from ebph.daemon.incidents.incident import SEVERITIES, Incident, Step, known_calls
from ebph.daemon.outputs.events import Outputs
from ebph.daemon.profiles.catalog import Entry
from ebph.kernel.events import KernelEvent
from ebph.kernel.layout import CONSTANTS
from ebph.kernel.monitor import Monitor, boot_time
from ebph.text import valid_unicode

_SECOND = 10**9
_DAY = 86400 * _SECOND
# An incident is reported after a short quiet or a longest wait, and ends after a long quiet.
_REPORT_QUIET, _REPORT_WAIT = _SECOND // 4, 3 * _SECOND // 2
_END_QUIET, _LONGEST = CONSTANTS["INCIDENT_GAP_SECONDS"] * _SECOND, 3600 * _SECOND
MAX_OPEN = 1024
_PIDS_KEPT = 16384


class Incidents:
    """Follows the incidents that have not ended."""

    def __init__(self, monitor: Monitor, casebook: Casebook, outputs: Outputs) -> None:
        self._monitor = monitor
        self._casebook = casebook
        self._outputs = outputs
        self._open: dict[int, Incident] = {}
        self._by_pid: dict[int, int] = {}
        self._known: dict[object, set[int]] = {}
        self._steps: dict[Entry, set[Step]] = {}
        """The new steps that today's low incidents have reported."""
        self._day = 0
        self.drifts = 0
        self.reported = 0
        self.reached = dict.fromkeys(SEVERITIES, 0)
        """How many were reported with each severity, at first or later."""

    def id_of(self, event: KernelEvent) -> int | None:
        """The last incident of an event's process, or else of its parent; even one that ended."""
        number = self._by_pid.get(event.pid) or self._by_pid.get(event.ppid)
        if number:
            self._remember(event.pid, number)
        return number

    def pids_of(self, number: int) -> set[int]:
        """The processes whose last incident this is."""
        return {pid for pid, each in self._by_pid.items() if each == number}

    def recordings(self) -> list[str]:
        """The evidence of the runs that go on."""
        return [name for incident in self._open.values() for name in incident.recordings]

    def open_for(self, event: KernelEvent) -> Incident | None:
        """The same, if it goes on."""
        return self._open.get(self.id_of(event) or 0)

    def add(self, event: KernelEvent, entry: Entry) -> Incident:
        """Put an anomaly or a rare call in its incident."""
        candidates = (self._open.get(self._by_pid.get(pid, 0)) for pid in (event.pid, event.ppid))
        incident = next((each for each in candidates if each and each.entry is entry), None)
        if not incident or event.time - max(incident.last_time, incident.busy_until) > _END_QUIET:
            incident = self._begin(event, entry)
        self._remember(event.pid, incident.id)
        incident.add(event)
        return incident

    def counts(self, incident: Incident) -> bool:
        """Whether a run of findings amounts to an incident so far."""
        reported = self._steps.get(incident.entry, frozenset[Step]())
        drift_after = self._outputs.settings.drift_after
        return bool(incident.announced) or not incident.is_drift(drift_after, reported)

    def add_detail(self, event: KernelEvent) -> None:
        """Take in a context or an exec."""
        if not (incident := self.open_for(event)):
            return
        if not event.context:
            incident.ran(valid_unicode(event.path))
        elif event.pid == incident.first.pid and not incident.context:
            incident.context = event.context

    def add_response(self, event: KernelEvent, name: str) -> int | None:
        """Count a response, which keeps its incident from ending; and return the incident's ID."""
        if incident := self.open_for(event):
            incident.responses[name] += 1
            incident.last_time = max(incident.last_time, event.time)
            incident.busy_until = event.time + event.delay * event.enforced * 10**6
        return self.id_of(event)

    def advance(self) -> None:
        """Report the incidents that are due, and end those that are over."""
        now = boot_time()
        self._known.clear()
        if now // _DAY != self._day:
            self._day, self._steps = now // _DAY, {}
        for incident in list(self._open.values()):
            quiet, age = now - incident.last_time, now - incident.first.time
            due = quiet > _REPORT_QUIET or age > _REPORT_WAIT
            if min(quiet, now - incident.busy_until) > _END_QUIET or age > _LONGEST:
                self.end(incident.id)
            elif due and incident.announced != incident.severity:
                self._file(incident)

    def refresh(self) -> None:
        """Bring the casebook up to the moment, for someone who is about to read it."""
        for incident in self._open.values():
            if incident.context or incident.announced:  # or else that is on its way
                self._file(incident)

    def end(self, number: int) -> None:
        """End an incident, if it goes on. The next finding begins another."""
        if incident := self._open.pop(number, None):
            self._file(incident)
            self.drifts += not incident.announced

    def end_all(self) -> None:
        """End every incident."""
        for number in list(self._open):
            self.end(number)

    def _begin(self, event: KernelEvent, entry: Entry) -> Incident:
        if len(self._open) >= MAX_OPEN:
            self.end(next(iter(self._open)))
        profiles, number = self._monitor.profiles, self._casebook.new_id()
        stamp = profiles.testing_version(entry.ref)
        if stamp not in self._known:
            self._known[stamp] = known_calls(profiles.pairs(entry.ref))
        state = profiles.state(entry.ref)
        trained = state.normal_count or state.count
        self._open[number] = Incident(number, event, entry, self._known[stamp], trained)
        return self._open[number]

    def _remember(self, pid: int, number: int) -> None:
        self._by_pid.pop(pid, None)
        self._by_pid[pid] = number
        if len(self._by_pid) > _PIDS_KEPT:
            del self._by_pid[next(iter(self._by_pid))]

    def _file(self, incident: Incident) -> None:
        if not self.counts(incident):
            return
        record = incident.record(self._monitor.wall_time(0))
        self._casebook.put(record)
        if incident.severity == "low":
            self._steps.setdefault(incident.entry, set()).update(incident.steps)
        if incident.announced != incident.severity:
            self.reported += not incident.announced
            self.reached[incident.severity] += 1
            kind = "incident_update" if incident.announced else "incident"
            self._outputs.emit(kind, **row_of(record))
            incident.announced = incident.severity
