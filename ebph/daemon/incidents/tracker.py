"""Logging each finding, and putting it in the incident that model/grouping.py chooses."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

from ebph.daemon.containers import Containers, cgroup_fields, container_fields
from ebph.daemon.incidents.active import ActiveIncident, program_key
from ebph.daemon.incidents.archive import Archive
from ebph.daemon.incidents.callers import LOST_CONTEXT, process_fields, program_of, remember
from ebph.daemon.incidents.filing import Filer
from ebph.daemon.incidents.sources import Placement, Sources
from ebph.daemon.incidents.upgrades import Upgrades
from ebph.daemon.outputs import Outputs, call_fields, thread_fields
from ebph.daemon.profiles import Entry, Profiles, name_if_known
from ebph.daemon.recordings import EvidenceRecorder
from ebph.daemon.storage import Storage
from ebph.kernel.events import (
    AccessEvent,
    CallerEvent,
    Context,
    ContextEvent,
    ExecEvent,
    FindingEvent,
    FlaggedCallEvent,
    ThreadEvent,
)
from ebph.kernel.monitor import Monitor, boot_time
from ebph.model.grouping import END_AFTER_QUIET, Grouping, Placed, Report, gathers_for
from ebph.model.incident import FlaggedCall, NewAccess, Severity
from ebph.model.triage.mutes import ANOMALY, Mutes
from ebph.model.triage.undo import Closure
from ebph.model.workloads.logins import Session
from ebph.settings.fields import Settings
from ebph.store.incidents import Details, PackedIncident
from ebph.text import valid_unicode
from ebph.wire import events, replies
from ebph.wire.containers import NO_CONTAINER, ContainerFields

ToReport = Literal["due", "listed", "all"]
"""The incidents that are due or over; those that `rows` already shows; or all, which ends them."""


def _moment(event: ThreadEvent) -> FlaggedCall:
    return FlaggedCall(event.time, event.pid, event.tid, event.ppid)


def _flagged(event: FlaggedCallEvent) -> FlaggedCall:
    return _moment(event)._replace(
        call=event.call,
        window=event.window,
        missing=event.missing,
        lfc=event.lfc,
        rare=event.rare,
        starts_thread=event.starts_thread,
    )


class Incidents:
    """The active incidents, and the archive of those that have been reported."""

    def __init__(
        self,
        loaded: Mapping[int, PackedIncident],
        storage: Storage,
        monitor: Monitor,
        profiles: Profiles,
        containers: Containers,
        evidence: EvidenceRecorder,
        mutes: Mutes,
        outputs: Outputs,
        settings: Settings,
    ) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._containers = containers
        self.evidence = evidence
        self._outputs = outputs
        self._counts = outputs.health.counts
        self._mutes = mutes
        self._archive = archive = Archive(loaded, storage)
        self._grouping = Grouping(settings.drift_after, storage.upkeep.new_incident_id)
        self._upgrades = Upgrades(monitor, profiles)
        self._filer = Filer(archive, self._grouping, monitor, outputs)
        self._active = self._filer.active
        self._sources = Sources(monitor)
        self._callers: dict[int, CallerEvent] = {}
        self._contexts: dict[int, ContextEvent] = {}
        self._saving_evidence = asyncio.Lock()
        self.reached = self._filer.reached
        """How many were reported with each severity."""
        self.configure(settings)
        self._resume_digests()

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._settings = settings
        self._grouping.drift_after = settings.drift_after

    # Kernel events

    def on_flagged_call(self, event: FlaggedCallEvent, where: Placement) -> None:
        """Log an anomaly or a rare call, and put it in an incident unless its profile is gone."""
        entry, number = self._profiles.entry_for(event.ref), None
        names, workload = name_if_known(entry), where.baseline.name if where.baseline else None
        if event.missing:
            self._counts["anomalies_delivered"] += 1
        self.evidence.hold(event.evidence)
        if self._mutes.silence(names["path"], workload, ANOMALY, time.time()):
            self._counts["findings_muted"] += 1
            return
        if entry:
            source = self._sources.of(event, event.cgroup, entry, entry.names(), where)
            placed = self._grouping.add_call(_flagged(event), source)
            if placed.is_first:
                described = self._contexts.get(event.pid)
                context = described.context if described else None
                about = entry.names(), entry, event, event.cgroup, context, where.baseline
                self._enter(placed, ActiveIncident(placed.incident, *about))
            self._follow(placed, event)
            number = None if self._grouping.is_drift(placed.incident) else placed.incident.shown_id
        anomaly: events.Anomaly = {
            "type": "anomaly" if event.missing else "rare_call",
            "time": self._monitor.wall_time(event.time),
            **names,
            **thread_fields(event),
            **call_fields(event),
            "mismatches": event.missing.bit_count(),
            "score": event.score,
            "incident": number,
            **cgroup_fields(event.cgroup, self._containers.of(event.cgroup)),
        }
        self._outputs.emit(anomaly)

    def on_new_access(
        self, event: AccessEvent, where: Placement, access: NewAccess, entry: Entry | None
    ) -> int:
        """Put a new access of a workload or a login in an incident, and return its listed ID."""
        cgroup, context = self._cgroup_and_context(event)
        program = access.object if access.kind == "run" or entry else program_of(event.pid)
        names = entry.names() if entry else replies.ProfileName(key="0", comm="", path=program)
        source = self._sources.of(event, cgroup, entry, names, where)
        found = _moment(event)
        if self._sources.begins_workload(event):
            found = found._replace(ppid=0)
        placed = self._grouping.add_access(access, found, source)
        if placed.is_first:
            about = names, entry, event, cgroup, context, where.baseline
            self._enter(placed, ActiveIncident(placed.incident, *about))
            was_due = event.record and access.history is not None and not where.session
            if self._settings.evidence and was_due and not event.evidence:
                self._counts["evidence_refused"] += 1
        elif access.kind == "load":
            self._upgrades.explain(self._active[placed.incident.id])
        self._follow(placed, event)
        return placed.incident.shown_id

    def on_exec(self, event: ExecEvent) -> None:
        """Add a program that an anomalous thread executed to the thread's incident."""
        self.evidence.hold(event.evidence)
        if not (before := self._grouping.active_for(event.pid, event.ppid)):
            return
        earlier = self._active[before.id]
        placed = self._grouping.add_exec(
            before, valid_unicode(event.program), _moment(event), event.uid
        )
        if placed.is_first:
            about = earlier.profile, earlier.entry, event, earlier.cgroup, None, earlier.baseline
            self._enter(placed, ActiveIncident(placed.incident, *about))
        self._follow(placed, event)

    def on_context(self, event: ContextEvent) -> None:
        """Store a process's command line and ancestry, which the kernel sends after a finding."""
        remember(self._contexts, event)
        incident = self._grouping.active_for(event.pid, event.ppid)
        if incident and incident.first.pid == event.pid:
            active = self._active[incident.id]
            if not active.context or incident.first.time == event.time:
                active.context = event.context

    def on_caller(self, event: CallerEvent) -> None:
        """Store the description of an access's process.

        It can arrive before or after the access.
        """
        remember(self._callers, event)
        incident = self._grouping.active_for(event.pid, 0)
        if incident and (incident.first.pid, incident.first.time) == (event.pid, event.time + 1):
            active = self._active[incident.id]
            active.cgroup = event.cgroup
            active.context = event.context
            active.container = self._containers.of(event.cgroup)

    def process_of(self, event: AccessEvent) -> replies.ProcessFields:
        """The process behind an access."""
        cgroup, context = self._cgroup_and_context(event)
        return process_fields(event, cgroup, context or LOST_CONTEXT, self._containers.of(cgroup))

    def container_of(self, event: ThreadEvent) -> ContainerFields:
        """The container of the process behind an access, or of the incident behind a response."""
        if isinstance(event, AccessEvent) and (caller := self.caller_of(event)):
            return container_fields(caller.cgroup, self._containers.of(caller.cgroup))
        if incident := self._grouping.active_for(event.pid, event.ppid):
            about = self._active[incident.id]
            return container_fields(about.cgroup, about.container)
        return NO_CONTAINER

    def caller_of(self, event: AccessEvent) -> CallerEvent | None:
        """The event that describes the process behind an access, if it has arrived."""
        return event.caller or self._callers.get(event.pid)

    def _cgroup_and_context(self, event: AccessEvent) -> tuple[str, Context | None]:
        caller = self.caller_of(event)
        return (caller.cgroup, caller.context) if caller else ("", None)

    def count_repeats(self, number: int, repeats: int, unlisted: NewAccess | None = None) -> None:
        """Count repeats of an incident's accesses, or of a similar access that is `unlisted`."""
        active = self._active.get(number)
        if active and not (active.incident.folds_into and active.incident.is_reported):
            active.incident.access_count += repeats
            if unlisted:
                active.incident.leave_unlisted(unlisted)
        else:
            self._archive.count_repeats(number, repeats, is_unlisted=bool(unlisted))

    def add_response(self, event: ThreadEvent, name: str, held_milliseconds: int) -> int | None:
        """Count a response, which keeps its incident from ending, and return the incident's ID."""
        return self._grouping.add_response(name, _moment(event), held_milliseconds * 10**6)

    async def catch_up(self) -> None:
        """Wait briefly for the upgrade lookups of new incidents."""
        await self._upgrades.catch_up()

    # Reading and changing

    @property
    def reported(self) -> int:
        """How many incidents have been announced."""
        return sum(self.reached.values())

    @property
    def kept(self) -> int:
        """How many incidents the archive holds."""
        return len(self._archive.rows)

    def is_kept(self, number: int) -> bool:
        """Whether the archive holds an incident."""
        return number in self._archive.rows

    def is_open(self, number: int | None) -> bool:
        """Whether an incident is neither accepted nor dismissed, including one not yet reported."""
        if row := self._archive.rows.get(number or 0):
            return row["state"] == "open"
        active = self._active.get(number or 0)
        return bool(active and not active.incident.is_reported)

    def gathers(self, number: int | None, session: Session | None, now: int) -> bool:
        """Whether an incident still takes the sensitive acts of a login."""
        active = self._active.get(number or 0)
        return bool(active and gathers_for(active.incident, session, now))

    def take_closed_workloads(self) -> set[str | None]:
        """The workloads that have had an incident closed or dropped since the last call."""
        taken, self._archive.closed_workloads = self._archive.closed_workloads, set()
        return taken

    def open_by_severity(self) -> Counter[Severity]:
        """How many reported incidents are open, by severity."""
        return self._archive.open_by_severity.copy()

    def rows(self) -> dict[int, replies.Incident]:
        """The current row of every incident, oldest first, including those about to be reported."""
        rows = self._filer.current_rows()
        return {number: rows[number] for number in sorted(rows)}

    def details(self, number: int) -> Details:
        """The current details of one of the `rows`."""
        return self._filer.current_details(number)

    def closure(self, number: int) -> Closure:
        """How one of the `rows` was closed."""
        return self._archive.closure(number)

    def end(self, number: int) -> replies.Incident | None:
        """End an incident if it is active, and return its row, unless it is no longer kept."""
        self.file(self._grouping.end_listed_as(number))
        return self._archive.rows.get(number)

    def close(self, number: int, closure: Closure, accepted: float | None) -> set[int]:
        """Close an ended incident, and return its PIDs.

        `accepted` is the time of the accept, or None for a dismissal.
        """
        self._close_digest(number)
        self._archive.set_state(number, "accepted" if accepted else "dismissed", accepted, closure)
        return self._grouping.pids_of(number)

    def restore(self, rows: Iterable[replies.Incident]) -> None:
        """Archive incidents that a crash left only in the log, since people may be told of them.

        The log has too little to learn from, so accepting one teaches nothing.
        """
        for row in rows:
            if not self.is_kept(row["id"]):
                cut = sorted({*row.get("cut", ()), "accesses", "pairs", "recordings"})
                self._archive.put({**row, "accesses": [], "recordings": [], "cut": cut}, Details())

    def reopen(self, number: int) -> None:
        """Mark an incident as open again."""
        self._archive.set_state(number, "open", None, None)

    # Periodic tasks

    def take_reports(self, which: ToReport) -> list[tuple[Report, ActiveIncident]]:
        """The reports of some active incidents. The caller must `file` them."""
        self._sources.forget()
        grouping = self._grouping
        match which:
            case "due":
                reports = grouping.advance(boot_time())
            case "listed":
                listed = self._filer.listed_early()
                reports = [it for each in listed for it in grouping.report(each.incident)]
            case "all":
                reports = grouping.end(*self._active)
        return [(report, self._active[report.incident.id]) for report in reports]

    def file(self, reports: Iterable[Report]) -> None:
        """Archive and announce incidents according to their reports."""
        for report in reports:
            if report.ended:
                self._upgrades.forget(report.incident.id)
            self._filer.file(report)

    async def prune(self) -> None:
        """Expire and evict incidents to keep the archive within its limits.

        Calls must not overlap.
        """
        async for number in self._archive.expire(self._settings.incident_retention):
            self._close_digest(number)
        async for number in self._archive.evict(self._settings.max_incidents):
            self._filer.count_eviction(number)
            self._close_digest(number)

    async def save_evidence(self, *, end_all: bool = False) -> None:
        """Bring the evidence on disk up to date. `end_all` first ends every recording."""
        async with self._saving_evidence:
            self.evidence.close_finished(everything=end_all)
            version = self._archive.version, set(self._active)
            await self.evidence.save(self._filer.evidence_claims(), version)

    def _resume_digests(self) -> None:
        """After a restart, let `low` findings keep folding into the digests of the last day."""
        for row in reversed(self._archive.rows.values()):
            if row["severity"] == "low" and row["state"] == "open":
                program = program_key(row["path"], row["key"], row.get("container"))
                began = round(row["time"] * 1e9) - self._monitor.wall_offset
                self._grouping.digests.add(program, row["id"], began, row["workload"])

    def _close_digest(self, number: int) -> None:
        """Stop folding into an incident, so that later `low` findings begin a new digest."""
        if self._grouping.digests.forget(number):
            self.file(self._grouping.end_listed_as(number))

    def _enter(self, placed: Placed, active: ActiveIncident) -> None:
        """Begin an incident, or begin it again from a more severe finding."""
        earlier = self._active.get(placed.incident.id)
        active.container = self._containers.of(active.cgroup)
        self._active[placed.incident.id] = active
        event, is_severe = active.first, placed.incident.severity != "low"
        if is_severe and event.evidence:
            self.evidence.renew(event.evidence)
        self._claim(event.evidence, active)
        if is_severe and active.recordings:
            for name in earlier.recordings if earlier else ():
                active.add_recording(name)
            self._claim(event.earlier_evidence, active)
        self._upgrades.explain(active)
        self._counts["incidents_cut"] += sum(
            report.ended and report.incident.is_reported for report in placed.cut_short
        )
        self.file(placed.cut_short)

    def _follow(self, placed: Placed, event: FindingEvent) -> None:
        """Keep a finding's evidence, and tell the kernel if its process is in a severe incident."""
        self._claim(event.evidence, active := self._active[placed.incident.id])
        is_severe = placed.incident.severity != "low" and not active.is_of_login_acts
        if self._settings.response_severity != "low" and is_severe:
            self._monitor.enforcement.note_severe(event.pid, event.time + END_AFTER_QUIET)

    def _claim(self, tag: int, active: ActiveIncident) -> None:
        if not active.is_of_login_acts and (name := self.evidence.claim(tag, active.incident.id)):
            active.add_recording(name)
