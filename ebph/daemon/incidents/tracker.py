"""Carrying out what model/grouping.py decides: logging anomalies, and filing their incidents."""

import asyncio
import functools
import time
from collections.abc import Callable, Iterable, Set
from pathlib import Path

from ebph.daemon.incidents.archive import IncidentArchive, holding_of, row_of
from ebph.daemon.incidents.callers import LOST_CONTEXT, Callers, process_fields, program_of
from ebph.daemon.incidents.circumstances import Circumstances
from ebph.daemon.incidents.open_incident import OpenIncident
from ebph.daemon.outputs import Outputs, call_fields, now, thread_fields
from ebph.daemon.profiles import Entry, Profiles, name_if_known
from ebph.daemon.recordings import EvidenceRecorder
from ebph.host.cgroups import describe_cgroup
from ebph.kernel.events import KernelEvent
from ebph.kernel.monitor import Monitor, boot_time
from ebph.model.grouping import Grouping, Report
from ebph.model.incident import SEVERITIES, FlaggedCall, Incident, NewAccess, known_calls, severity
from ebph.model.shares import Holding
from ebph.model.workloads.chains import Chains
from ebph.settings.fields import Settings
from ebph.store.incidents import IncidentStore, StoredIncident
from ebph.text import valid_unicode
from ebph.wire import events, replies

_RECOUNT_SECONDS = 60


def _holders_of_evidence(
    rows: list[replies.Incident], of_open_ones: list[tuple[Holding, list[str]]]
) -> dict[str, Holding]:
    """The files that incidents refer to, each held by the gravest one that does."""
    claims = [(holding_of(row), row["recordings"]) for row in rows] + of_open_ones
    claims.sort(key=lambda claim: claim[0].rank)
    return {name: holding for holding, names in claims for name in names}


class Incidents:
    """The incidents that are open, and the archive of those that have been reported."""

    def __init__(
        self,
        folder: Path,
        monitor: Monitor,
        profiles: Profiles,
        evidence: EvidenceRecorder,
        outputs: Outputs,
        settings: Settings,
    ) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._evidence = evidence
        self._outputs = outputs
        self._counts = outputs.health.counts
        self._archive = IncidentArchive(IncidentStore(folder), outputs)
        self._grouping = Grouping(settings.drift_after)
        self._chains = Chains()
        self._callers = Callers()
        self._recounted_at = time.monotonic()
        self._open: dict[int, OpenIncident] = {}
        self._returned: set[int] = set()
        """Incidents in the archive that were dropped from it once, and then grew more severe."""
        self._known_calls: dict[object, Set[int]] = {}
        """By the version of a testing set, so that a flood of incidents reads it once a tick."""
        self._saving = asyncio.Lock()
        self.reported = 0
        self.reached = dict.fromkeys(SEVERITIES, 0)
        """How many were reported with each severity, at first or later."""
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Take up new settings."""
        self._settings = settings
        self._grouping.drift_after = settings.drift_after

    @property
    def kept(self) -> int:
        """How many incidents the archive holds."""
        return len(self._archive.rows)

    def on_flagged_call(self, event: KernelEvent, workload: str | None) -> None:
        """Log an anomaly or a rare call, and put it in an incident unless its profile is gone."""
        entry = self._profiles.entry_for(event.ref)
        incident = self._add(event, entry, workload) if entry else None
        if event.missing:
            self._counts["anomalies_delivered"] += 1
        anomaly: events.Anomaly = {
            "type": "anomaly" if event.missing else "rare_call",
            "time": self._monitor.wall_time(event.time),
            **name_if_known(entry),
            **thread_fields(event),
            **call_fields(event),
            "mismatches": event.missing.bit_count(),
            "score": event.score,
            "incident": incident.id if incident and not self._grouping.is_drift(incident) else None,
            **describe_cgroup(event.path),
        }
        self._outputs.emit(anomaly)

    def on_context(self, event: KernelEvent) -> None:
        """Take in a process's command line and ancestry, if an incident began in it."""
        incident = self._grouping.open_for(event.pid, event.ppid)
        if incident and incident.first.pid == event.pid:
            circumstances = self._open[incident.id].circumstances
            circumstances.context = circumstances.context or event.context

    def on_caller(self, event: KernelEvent) -> None:
        """Take in who is behind an access. That can be read before the access or after it."""
        self._callers.add(event)
        incident = self._chains.open_for(event.pid, 0)
        if incident and (incident.first.pid, incident.first.time) == (event.pid, event.time + 1):
            circumstances = self._open[incident.id].circumstances
            circumstances.first = circumstances.first._replace(
                path=event.path, context=event.context
            )
            circumstances.context = event.context

    def process_of(self, event: KernelEvent) -> replies.ProcessFields:
        """The process behind an access."""
        event = self._callers.complete(event)
        return process_fields(event, event.context or LOST_CONTEXT)

    def with_caller(self, event: KernelEvent) -> KernelEvent:
        """An access with what is known by now of its process, which may go on to run another."""
        return self._callers.complete(event)

    def hold_evidence(self, tag: int, is_awaited: Callable[[int], bool]) -> None:
        """Keep what is recorded after an access that may not be new, until that is known."""
        self._evidence.hold(tag, is_awaited)

    def on_new_access(
        self, event: KernelEvent, workload: str | None, access: NewAccess, entry: Entry | None
    ) -> int:
        """Put a new access of a workload, or else of a login, in an incident, and return its ID."""
        chains, owner = self._chains, workload or event.uid
        incident = chains.joined_by(owner, access, {event.pid, event.ppid}, event.time)
        if not incident:
            event = self._callers.complete(event)
            first = FlaggedCall(event.time, event.pid, event.tid, event.ppid, 0, (), 0, 0, 0)
            incident = Incident(self._archive.new_id(), owner, first, frozenset(), 0)
            program = access.object if access.kind == "run" else program_of(event.pid)
            names = entry.names() if entry else replies.ProfileName(key="0", comm="", path=program)
            self._enter(
                chains, incident, Circumstances(names, entry, event, event.context, workload)
            )
            if self._settings.evidence and not event.evidence and access.history is not None:
                self._counts["evidence_refused"] += 1
        chains.link(incident, access, event.pid, event.ppid, event.time)
        self._claim_evidence(event, incident, grew_graver=False)
        return incident.id

    def count_repeats(self, number: int, repeats: int) -> None:
        """Count that an incident's accesses were made again."""
        if opened := self._open.get(number):
            opened.incident.access_count += repeats
        else:
            self._archive.count_repeats(number, repeats)

    def on_exec(self, event: KernelEvent) -> None:
        """Take in the program that an anomalous thread went on to run."""
        if incident := self._grouping.open_for(event.pid, event.ppid):
            incident.add_exec(valid_unicode(event.path))

    def add_response(self, event: KernelEvent, name: str) -> int | None:
        """Count a response, which keeps its incident from ending, and return the incident's ID."""
        grouping = self._chains if event.seen else self._grouping
        if incident := grouping.open_for(event.pid, event.ppid):
            incident.add_response(name, event.time, event.delay * 10**6 if event.enforced else 0)
        return grouping.last_id_of(event.pid, event.ppid)

    def advance(self) -> None:
        """Report the incidents that are due, and end those that are over."""
        self._known_calls.clear()
        self._file(self._grouping.advance(boot_time()) + self._chains.advance(boot_time()))

    async def prune(self) -> None:
        """Keep the archive to its limits. One call must end before the next begins."""
        await self._archive.expire(self._settings.incident_retention)
        async for number in self._archive.cut_down(self._settings.max_incidents):
            self._count_drop(number)
        self._returned = {number for number in self._returned if number in self._archive.rows}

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
        return {**row_of(record), "pairs": record["pairs"], "evidence": evidence, "earlier": []}

    async def end(self, number: int) -> StoredIncident:
        """End an incident if it is open, and return the whole of it."""
        self._file(self._grouping.end(number) + self._chains.end(number))
        return await self._archive.get(number)

    def amend(self, record: StoredIncident) -> set[int]:
        """Keep a changed copy of what `end` returned, and return the PIDs that belong to it."""
        if record["id"] in self._archive.rows:
            self._archive.put(record)
        return self._grouping.pids_of(record["id"])

    async def save(self) -> None:
        """Bring incidents and their evidence on disk up to date."""
        async with self._saving:
            self._evidence.close_finished()
            await self._evidence.save(self._claims(), (self._archive.version, set(self._open)))
            if time.monotonic() - self._recounted_at > _RECOUNT_SECONDS:
                self._recounted_at = time.monotonic()
                await self._archive.save_counts()
            await self._archive.save()

    async def stop(self) -> None:
        """End every incident and its evidence, and save them."""
        self._file(self._grouping.end(*self._open) + self._chains.end(*self._open))
        self._recounted_at -= _RECOUNT_SECONDS
        self._evidence.close_finished(everything=True)
        await self.save()

    def _add(self, event: KernelEvent, entry: Entry, workload: str | None) -> Incident:
        flagged = FlaggedCall(
            time=event.time,
            pid=event.pid,
            tid=event.tid,
            ppid=event.ppid,
            call=event.sequence[-1],
            window=event.window,
            missing=event.missing,
            lfc=event.lfc,
            rare=event.rare,
            starts_thread=event.starts_thread,
        )
        incident = self._grouping.continued_by(flagged, entry)
        incident = incident or self._begin(flagged, event, entry, workload)
        before = severity(incident)
        self._grouping.add(incident, flagged)
        self._claim_evidence(event, incident, grew_graver=severity(incident) != before)
        return incident

    def _claim_evidence(self, event: KernelEvent, incident: Incident, *, grew_graver: bool) -> None:
        opened = self._open[incident.id]
        if event.evidence and (
            name := self._evidence.claim(event.evidence, incident.id, opened.holding)
        ):
            opened.offer_recording(name, grew_graver=grew_graver)

    def _begin(
        self, flagged: FlaggedCall, event: KernelEvent, entry: Entry, workload: str | None
    ) -> Incident:
        profiles = self._monitor.profiles
        version, state = profiles.testing_version(entry.ref), profiles.state(entry.ref)
        if version not in self._known_calls:
            self._known_calls[version] = known_calls(profiles.pairs(entry.ref).sets()[1])
        number, trained = self._archive.new_id(), state.normal_count or state.count
        incident = Incident(number, entry, flagged, self._known_calls[version], trained)
        circumstances = Circumstances(entry.names(), entry, event, workload=workload)
        self._enter(self._grouping, incident, circumstances)
        return incident

    def _enter(self, grouping: Grouping, incident: Incident, circumstances: Circumstances) -> None:
        self._open[incident.id] = OpenIncident(incident, circumstances)
        cut_short = grouping.begin(incident, circumstances.first.uid)
        self._counts["incidents_cut"] += sum(not report.drift for report in cut_short)
        self._file(cut_short)

    def _file_open_ones(self) -> None:
        """Bring the archive up to the moment, but for incidents whose context is on its way."""
        for incident in self._grouping.open.values():
            if incident.announced or self._open[incident.id].circumstances.context:
                self._file([self._grouping.report(incident)])
        self._file([self._chains.report(incident) for incident in self._chains.open.values()])

    def _file(self, reports: Iterable[Report]) -> None:
        for incident, drift, event, ended in reports:
            opened = self._open.pop(incident.id) if ended else self._open[incident.id]
            if drift:
                self._counts["runs_of_drift"] += ended
                continue
            self._counts["evidence_skipped"] += opened.take_skipped()
            is_kept = incident.id in self._archive.rows
            if event or is_kept or not opened.was_dropped:
                record = opened.circumstances.record(incident, self._monitor.wall_offset)
                self._archive.put(record)
                if opened.was_dropped and not is_kept:
                    self._returned.add(incident.id)
                if event:
                    self._announce(event, record)

    def _announce(self, kind: events.IncidentEventType, record: StoredIncident) -> None:
        self.reported += kind == "incident"
        if kind == "incident" or not record["accesses"]:  # those never grow graver
            self.reached[record["severity"]] += 1
        announcement: events.IncidentEvent = {
            "type": kind,
            "time": record["time"],  # second, as in every event
            **row_of(record),
            "start_time": record["time"],
        }
        if kind == "incident_update":
            announcement["time"] = now()
        self._outputs.emit(announcement)

    def _count_drop(self, number: int) -> None:
        """Count an incident that had to give way, unless it has done so before."""
        if number not in self._returned:
            self._counts["incidents_dropped"] += 1
        if opened := self._open.get(number):
            opened.was_dropped = True

    def _claims(self) -> Callable[[], dict[str, Holding]]:
        """Works out, in any thread, who holds each file of evidence at this moment."""
        opened = [(it.holding, list(it.circumstances.recordings)) for it in self._open.values()]
        return functools.partial(_holders_of_evidence, list(self._archive.rows.values()), opened)
