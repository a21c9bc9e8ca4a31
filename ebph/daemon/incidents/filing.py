"""From the reports of model/grouping.py to the archive and the outputs."""

import functools
from collections.abc import Callable, Iterable

from ebph.daemon.incidents.archive import IncidentArchive, holding_of, row_of
from ebph.daemon.incidents.open_incident import OpenIncident
from ebph.daemon.incidents.upgrades import Upgrades
from ebph.daemon.outputs import Outputs, now
from ebph.daemon.profiles import Entry
from ebph.kernel.monitor import Monitor
from ebph.model.findings.recurrences import Recurrences
from ebph.model.grouping import Report
from ebph.model.incident import SEVERITIES, Incident
from ebph.model.profile import Status
from ebph.model.shares import Holding
from ebph.settings.fields import Settings
from ebph.store.incidents import StoredIncident
from ebph.wire import events, replies


def _holders_of_evidence(
    rows: list[replies.Incident], of_open_ones: list[tuple[Holding, list[str]]]
) -> dict[str, Holding]:
    """The files that incidents refer to, each held by the gravest one that does.

    An incident's first file has its gravest finding, and so outranks its others.
    """
    claims = [
        (name, holding._replace(rank=2 * holding.rank + (place == 0)))
        for holding, names in [(holding_of(row), row["recordings"]) for row in rows] + of_open_ones
        for place, name in enumerate(names)
    ]
    return dict(sorted(claims, key=lambda claim: claim[1].rank))


class Filer:
    """Has the incidents that are open, and keeps, folds and announces each as it is reported."""

    def __init__(
        self, archive: IncidentArchive, monitor: Monitor, upgrades: Upgrades, outputs: Outputs
    ) -> None:
        self._archive = archive
        self._monitor = monitor
        self._upgrades = upgrades
        self._outputs = outputs
        self._counts = outputs.health.counts
        self._recurrences = Recurrences()
        self._returned: set[int] = set()
        """Incidents in the archive that were dropped from it once, and then had news."""
        self.open: dict[int, OpenIncident] = {}
        self.reached = dict.fromkeys(SEVERITIES, 0)
        """How many were announced with each severity."""

    def file(self, reports: Iterable[Report], settings: Settings) -> None:
        """Carry out some reports. One that fails costs none of the others."""
        for report in reports:
            try:
                self._file(report, settings)
            except Exception as fault:
                self._outputs.health.skip_event(fault)
                self._archive.closed_workloads.add(report.incident.source.surroundings.workload)

    def _file(self, report: Report, settings: Settings) -> None:
        incident, action, event, ended = report
        opened = self.open.pop(incident.id) if ended else self.open[incident.id]
        if ended:
            self._upgrades.forget(incident.id)
        if action == "pass":
            self._counts["runs_of_drift"] += ended and not incident.is_reported
            return
        skipped = opened.take_skipped()
        self._counts["evidence_skipped"] += skipped if incident.severity != "low" else 0
        if event or action == "fold":
            self._upgrades.relearn(incident, opened.circumstances, settings)
            self._absorb(incident, opened.circumstances.entry, settings)
        is_kept = incident.id in self._archive.rows
        if action == "keep" and opened.was_dropped and not (event or is_kept):
            return
        record = opened.circumstances.record(incident, self._monitor.wall_offset)
        if action == "fold":
            self._archive.fold(incident.shown_id, record)
            return
        self._archive.put(record)
        if opened.was_dropped and not is_kept:
            self._returned.add(incident.id)
        if event:
            self._announce(event, record)

    def count_drop(self, number: int) -> None:
        """Count an incident that had to give way, unless it has done so before."""
        if number in self._returned:
            self._returned.remove(number)
        else:
            self._counts["incidents_dropped"] += 1
        if opened := self.open.get(number):
            opened.was_dropped = True

    def claims(self) -> Callable[[], dict[str, Holding]]:
        """Works out, in any thread, who holds each file of evidence at this moment."""
        opened = [(it.holding, list(it.circumstances.recordings)) for it in self.open.values()]
        return functools.partial(_holders_of_evidence, list(self._archive.rows.values()), opened)

    def _absorb(self, incident: Incident, entry: Entry | None, settings: Settings) -> None:
        """Teach a normal profile the pairs of an incident that have recurred often enough."""
        profiles, pairs = (
            self._monitor.profiles,
            self._recurrences.absorbed_after(incident, settings.rules),
        )
        if pairs and entry and entry.ref and profiles.status(entry.ref) is Status.NORMAL:
            profiles.teach(entry.ref, pairs, [])
            absorbed: events.ProfileEvent = {
                "type": "pairs_absorbed",
                "time": now(),
                **entry.names(),
            }
            self._outputs.emit(absorbed)

    def _announce(self, kind: events.IncidentEventType, record: StoredIncident) -> None:
        self.reached[record["severity"]] += kind == "incident"
        announcement: events.IncidentEvent = {
            "type": kind,
            "time": record["time"],  # second, as in every event
            **row_of(record),
            "start_time": record["time"],
        }
        if kind == "incident_update":
            announcement["time"] = now()
        self._outputs.emit(announcement)
