"""Carrying out what model/grouping.py decides: logging findings, and opening their incidents."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ebph.daemon.containers import Containers, cgroup_fields, container_fields
from ebph.daemon.incidents.archive import IncidentArchive, row_of
from ebph.daemon.incidents.callers import LOST_CONTEXT, Callers, process_fields, program_of
from ebph.daemon.incidents.circumstances import Circumstances, program_key
from ebph.daemon.incidents.filing import Filer
from ebph.daemon.incidents.open_incident import OpenIncident
from ebph.daemon.incidents.sources import Sources, Whereabouts
from ebph.daemon.incidents.upgrades import Upgrades
from ebph.daemon.outputs import Outputs, call_fields, thread_fields
from ebph.daemon.profiles import Entry, Profiles, name_if_known
from ebph.daemon.recordings import EvidenceRecorder
from ebph.daemon.workers import DISK_SECONDS, within
from ebph.errors import EbphError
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
from ebph.model.grouping import END_AFTER_QUIET, Grouping, Placed, Report
from ebph.model.incident import FlaggedCall, NewAccess, Severity
from ebph.settings.fields import Settings
from ebph.store.incidents import IncidentStore, StoredIncident
from ebph.text import valid_unicode
from ebph.wire import events, replies
from ebph.wire.containers import NO_CONTAINER, ContainerFields

_RECOUNT_SECONDS = 60
_EARLIER_SECONDS = 3600
_MAX_EARLIER = 5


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


def _earlier(
    record: replies.Incident, rows: Iterable[replies.Incident]
) -> list[replies.EarlierIncident]:
    """The incidents of the same workload, or else program, that went on in the hour before one."""
    whose = record["workload"] or record["path"]
    before = [
        row
        for row in rows
        if (row["workload"] or row["path"]) == whose
        and row["time"] < record["time"] < row["last_time"] + _EARLIER_SECONDS
    ]
    return [
        {"id": it["id"], "time": it["time"], "severity": it["severity"], "reason": it["reason"]}
        for it in sorted(before, key=lambda row: row["time"])[-_MAX_EARLIER:]
    ]


class Incidents:
    """The incidents that are open, and the archive of those that have been reported."""

    def __init__(
        self,
        folder: Path,
        monitor: Monitor,
        profiles: Profiles,
        containers: Containers,
        evidence: EvidenceRecorder,
        outputs: Outputs,
        settings: Settings,
    ) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._containers = containers
        self._evidence = evidence
        self._outputs = outputs
        self._counts = outputs.health.counts
        self._archive = archive = IncidentArchive(IncidentStore(folder), outputs)
        self._grouping = Grouping(settings.drift_after, archive.new_id)
        self._upgrades = Upgrades(monitor, profiles, outputs)
        self._filer = Filer(archive, monitor, self._upgrades, outputs)
        self._open = self._filer.open
        self._sources = Sources(monitor)
        self._callers, self._contexts = Callers[CallerEvent](), Callers[ContextEvent]()
        self._recounted_at = time.monotonic()
        self._saving = asyncio.Lock()
        self.reached = self._filer.reached
        """How many were reported with each severity."""
        self.awaited_evidence = evidence.awaited
        """How many accesses that wait to be judged have each tag. Its evidence is kept so long."""
        self.configure(settings)
        self._resume_digests()

    def configure(self, settings: Settings) -> None:
        """Take up new settings."""
        self._settings = settings
        self._grouping.drift_after = settings.drift_after

    # Kernel events

    def on_flagged_call(self, event: FlaggedCallEvent, where: Whereabouts) -> None:
        """Log an anomaly or a rare call, and put it in an incident unless its profile is gone."""
        entry, number = self._profiles.entry_for(event.ref), None
        names, workload = name_if_known(entry), where.baseline.name if where.baseline else None
        if event.missing:
            self._counts["anomalies_delivered"] += 1
        self._evidence.hold(event.evidence)
        if self._outputs.mutes.silencing(names["path"], workload, "anomaly"):
            return
        if entry:
            source = self._sources.of(event, event.cgroup, entry, entry.names(), where)
            placed = self._grouping.add_call(_flagged(event), source)
            if placed.is_first:
                described = self._contexts.latest(event.pid)
                context = described.context if described else None
                self._enter(
                    placed,
                    Circumstances(
                        entry.names(), entry, event, event.cgroup, context, where.baseline
                    ),
                )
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
        self, event: AccessEvent, where: Whereabouts, access: NewAccess, entry: Entry | None
    ) -> int:
        """Put a new access of a workload, or else of a login, in an incident, and return its ID."""
        cgroup, context = self._cgroup_and_context(event)
        program = access.object if access.kind == "run" or entry else program_of(event.pid)
        names = entry.names() if entry else replies.ProfileName(key="0", comm="", path=program)
        source = self._sources.of(event, cgroup, entry, names, where)
        found = _moment(event)
        if self._sources.begins_workload(event):
            found = found._replace(ppid=0)
        placed = self._grouping.add_access(access, found, source)
        if placed.is_first:
            self._enter(placed, Circumstances(names, entry, event, cgroup, context, where.baseline))
            if self._settings.evidence and not event.evidence and access.history is not None:
                self._counts["evidence_refused"] += 1
        elif access.kind == "load":
            self._upgrades.explain(self._open[placed.incident.id])
        self._follow(placed, event)
        return placed.incident.shown_id

    def on_exec(self, event: ExecEvent) -> None:
        """Take in the program that an anomalous thread went on to run."""
        self._evidence.hold(event.evidence)
        if not (before := self._grouping.open_for(event.pid, event.ppid)):
            return
        about = self._open[before.id].circumstances
        placed = self._grouping.add_exec(
            before, valid_unicode(event.program), _moment(event), event.uid
        )
        if placed.is_first:
            self._enter(
                placed,
                Circumstances(
                    about.profile, about.entry, event, about.cgroup, None, about.baseline
                ),
            )
        self._follow(placed, event)

    def on_context(self, event: ContextEvent) -> None:
        """Take in a process's command line and ancestry, which follow a finding."""
        self._contexts.add(event)
        incident = self._grouping.open_for(event.pid, event.ppid)
        if incident and incident.first.pid == event.pid:
            circumstances = self._open[incident.id].circumstances
            if not circumstances.context or incident.first.time == event.time:
                circumstances.context = event.context

    def on_caller(self, event: CallerEvent) -> None:
        """Take in who is behind an access. That can be read before the access or after it."""
        self._callers.add(event)
        incident = self._grouping.open_for(event.pid, 0)
        if incident and (incident.first.pid, incident.first.time) == (event.pid, event.time + 1):
            circumstances = self._open[incident.id].circumstances
            circumstances.cgroup = event.cgroup
            circumstances.context = event.context
            circumstances.container = self._containers.of(event.cgroup)

    def process_of(self, event: AccessEvent) -> replies.ProcessFields:
        """The process behind an access."""
        cgroup, context = self._cgroup_and_context(event)
        return process_fields(event, cgroup, context or LOST_CONTEXT, self._containers.of(cgroup))

    def container_of(self, event: ThreadEvent) -> ContainerFields:
        """The container of the process behind an access, or of the incident behind a response."""
        if isinstance(event, AccessEvent) and (caller := self.caller_of(event)):
            return container_fields(caller.cgroup, self._containers.of(caller.cgroup))
        if incident := self._grouping.open_for(event.pid, event.ppid):
            about = self._open[incident.id].circumstances
            return container_fields(about.cgroup, about.container)
        return NO_CONTAINER

    def caller_of(self, event: AccessEvent) -> CallerEvent | None:
        """The event that describes the process behind an access, if it has arrived."""
        return event.caller or self._callers.latest(event.pid)

    def _cgroup_and_context(self, event: AccessEvent) -> tuple[str, Context | None]:
        caller = self.caller_of(event)
        return (caller.cgroup, caller.context) if caller else ("", None)

    def hold_evidence(self, tag: int) -> None:
        """Keep what is recorded after an access that may not be new, until that is known."""
        self._evidence.hold(tag)

    def count_repeats(self, number: int, repeats: int, unlisted: NewAccess | None = None) -> None:
        """Count that an incident's accesses were made again, or an `unlisted` one like them."""
        opened = self._open.get(number)
        if opened and not (opened.incident.folds_into and opened.incident.is_reported):
            opened.incident.access_count += repeats
            if unlisted:
                opened.incident.leave_unlisted(unlisted)
        else:
            self._archive.count_repeats(number, repeats, is_unlisted=bool(unlisted))

    def add_response(self, event: ThreadEvent, name: str, held_milliseconds: int) -> int | None:
        """Count a response, which keeps its incident from ending, and return the incident's ID."""
        return self._grouping.add_response(name, _moment(event), held_milliseconds * 10**6)

    async def catch_up(self) -> None:
        """Wait a moment for what is being found out about the incidents that have just begun."""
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

    def is_open(self, number: int | None) -> bool:
        """Whether an incident is in front of the operator, or is about to be."""
        if row := self._archive.rows.get(number or 0):
            return row["state"] == "open"
        opened = self._open.get(number or 0)
        return bool(opened and not opened.incident.is_reported)

    def take_closed_workloads(self) -> set[str | None]:
        """The workloads that have had an incident closed or dropped since the last call."""
        taken, self._archive.closed_workloads = self._archive.closed_workloads, set()
        return taken

    def open_by_severity(self) -> Counter[Severity]:
        """How many reported incidents nobody has closed. Unlike `rows`, this hurries no report."""
        return self._archive.open_by_severity.copy()

    def rows(self) -> list[replies.Incident]:
        """Every incident that is kept, as it stands now, oldest first."""
        self._file_open_ones()
        return [self._archive.rows[number] for number in sorted(self._archive.rows)]

    async def whole(self, number: int, *, with_evidence: bool) -> replies.WholeIncident:
        """One incident as it stands now, with its pairs."""
        self._file_open_ones()
        record, evidence = await self._archive.get(number), None
        if with_evidence:
            self._evidence.collect()
            await self.save()
            evidence = await self._evidence.read(record)
        earlier = _earlier(record, self._archive.rows.values())
        return {
            **row_of(record),
            "pairs": record["pairs"],
            "evidence": evidence,
            "earlier": earlier,
        }

    async def record(self, number: int) -> StoredIncident:
        """The whole of an incident as it was last filed. It goes on if it is open."""
        return await self._archive.get(number)

    async def end(self, number: int) -> StoredIncident:
        """End an incident if it is open, and return the whole of it."""
        self._file(self._grouping.end_listed_as(number))
        return await self._archive.get(number)

    def amend(self, record: StoredIncident) -> set[int]:
        """Keep a changed copy of what `end` returned, and return the PIDs that belong to it."""
        if record["state"] != "open":
            self._close_digest(record["id"])
        if record["id"] in self._archive.rows:
            self._archive.put(record, is_amended=True)
        return self._grouping.pids_of(record["id"])

    # By the clock

    def advance(self) -> None:
        """Report the incidents that are due, and end those that are over."""
        self._sources.forget()
        self._file(self._grouping.advance(boot_time()))

    async def prune(self) -> None:
        """Keep the archive to its limits. One call must end before the next begins."""
        async for number in self._archive.expire(self._settings.incident_retention):
            self._close_digest(number)
        async for number in self._archive.cut_down(self._settings.max_incidents):
            self._filer.count_drop(number)
            self._close_digest(number)

    async def save(self) -> None:
        """Bring incidents and their evidence on disk up to date."""
        async with self._saving:
            self._evidence.close_finished()
            await self._evidence.save(
                self._filer.claims(), (self._archive.version, set(self._open))
            )
            if time.monotonic() - self._recounted_at > _RECOUNT_SECONDS:
                self._recounted_at = time.monotonic()
                await self._archive.save_counts()
            await self._archive.save()

    async def save_changes(self) -> None:
        """Write the incidents that changed, without their evidence, or raise EbphError."""

        async def save() -> None:
            async with self._saving:
                await self._archive.save()

        await within(DISK_SECONDS, "the folder of incidents", save())
        if problem := self._outputs.health.problem["incidents"]:
            raise EbphError(problem)

    async def stop(self) -> None:
        """End every incident and its evidence, and save them."""
        self._file(self._grouping.end(*self._open))
        self._recounted_at -= _RECOUNT_SECONDS
        self._evidence.close_finished(everything=True)
        await self.save()
        await self._archive.give_back_ids()

    def _resume_digests(self) -> None:
        """Let the `low` incidents of the last day go on gathering, across a restart."""
        for row in reversed(self._archive.rows.values()):
            if row["severity"] == "low" and row["state"] == "open":
                program = program_key(row["path"], row["key"], row.get("container"))
                began = round(row["time"] * 1e9) - self._monitor.wall_offset
                self._grouping.digests.add(program, row["id"], began, row["workload"])

    def _close_digest(self, number: int) -> None:
        """Have what would have folded into an incident begin another."""
        if self._grouping.digests.forget(number):
            self._file(self._grouping.end_listed_as(number))

    def _enter(self, placed: Placed, circumstances: Circumstances) -> None:
        """Open an incident, or start one afresh from a graver finding."""
        milder = self._open.get(placed.incident.id)
        circumstances.container = self._containers.of(circumstances.cgroup)
        opened = self._open[placed.incident.id] = OpenIncident(placed.incident, circumstances)
        event, is_grave = circumstances.first, placed.incident.severity != "low"
        if is_grave and event.evidence:
            self._evidence.renew(event.evidence)
        self._claim(event.evidence, opened)
        if is_grave and opened.circumstances.recordings:
            for name in milder.circumstances.recordings if milder else ():
                opened.offer_recording(name)
            self._claim(event.earlier_evidence, opened)
        self._upgrades.explain(opened)
        self._counts["incidents_cut"] += sum(
            report.ended and report.incident.is_reported for report in placed.cut_short
        )
        self._file(placed.cut_short)

    def _follow(self, placed: Placed, event: FindingEvent) -> None:
        """Keep the evidence of a finding, and let the response act on it if it waits for that."""
        self._claim(event.evidence, self._open[placed.incident.id])
        if self._settings.response_severity != "low" and placed.incident.severity != "low":
            self._monitor.enforcement.note_grave(event.pid, event.time + END_AFTER_QUIET)

    def _claim(self, tag: int, opened: OpenIncident) -> None:
        if name := self._evidence.claim(tag, opened.incident.id, opened.holding):
            opened.offer_recording(name)

    def _file_open_ones(self) -> None:
        """Bring the archive up to the moment, but for incidents whose context is on its way."""
        for incident in list(self._grouping.open.values()):
            has_context = self._open[incident.id].circumstances.context
            if incident.is_reported or incident.accesses or has_context:
                self._file(self._grouping.report(incident))

    def _file(self, reports: Iterable[Report]) -> None:
        self._filer.file(reports, self._settings)
