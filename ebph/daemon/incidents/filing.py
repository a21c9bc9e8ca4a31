"""Filing the reports of model/grouping.py: archiving incidents, and announcing them."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

from ebph.daemon.incidents.active import ActiveIncident
from ebph.daemon.incidents.archive import Archive, folded, item_of
from ebph.daemon.outputs import Outputs, now
from ebph.kernel.monitor import Monitor
from ebph.model.eviction import Item
from ebph.model.grouping import Grouping, Report
from ebph.model.incident import SEVERITIES
from ebph.store.incidents import Details
from ebph.wire import events
from ebph.wire.replies import Incident


class _EvidenceClaims(NamedTuple):
    """A snapshot of which incidents refer to which evidence files. Any thread may use it."""

    archived: list[Incident]
    active: list[tuple[Item, list[str]]]

    def files(self) -> set[str]:
        """The files that any incident refers to."""
        of_archived = {name for row in self.archived for name in row["recordings"]}
        return of_archived.union(*(names for _, names in self.active))

    def ranked(self) -> dict[str, Item]:
        """Each file as a candidate for eviction, ranked by its most severe incident.

        An incident's first file has its most severe finding, so it is kept longer than the others.
        """
        archived = [(item_of(row), row["recordings"]) for row in self.archived]
        claims = [
            (name, item._replace(worth=(item.worth, place == 0)))
            for item, names in archived + self.active
            for place, name in enumerate(names)
        ]
        return dict(sorted(claims, key=lambda claim: (claim[1].tier, claim[1].worth)))


class Filer:
    """Holds the active incidents, and archives and announces each when it is reported."""

    def __init__(
        self, archive: Archive, grouping: Grouping, monitor: Monitor, outputs: Outputs
    ) -> None:
        self._archive = archive
        self._grouping = grouping
        self._monitor = monitor
        self._outputs = outputs
        self._counts = outputs.health.counts
        self._returned: set[int] = set()
        """The incidents that were evicted, and then archived again because they had news."""
        self.active: dict[int, ActiveIncident] = {}
        self.reached = dict.fromkeys(SEVERITIES, 0)
        """How many were announced with each severity."""

    def file(self, report: Report) -> None:
        """Carry out a report. An exception is counted, and affects no other report."""
        try:
            self._file(report)
        except Exception as fault:
            self._outputs.health.skip_event(fault)
            self._archive.closed_workloads.add(report.incident.source.run_context.workload)

    def current_rows(self) -> dict[int, Incident]:
        """The archive's rows as they would be if every active incident were filed now."""
        rows = dict(self._archive.rows)
        for active, is_whole in self._unfiled():
            number = active.incident.shown_id
            row = active.row(active.incident, self._monitor.wall_offset)
            if is_whole:
                rows[number] = row
            elif number in rows:
                rows[number] = folded(rows[number], row)
        return rows

    def current_details(self, number: int) -> Details:
        """The details of one of the `current_rows`."""
        details = self._archive.details(number) if number in self._archive.rows else Details()
        for active, is_whole in self._unfiled(number):
            more = active.details(active.incident, self._monitor.wall_offset)
            if is_whole:
                details = more
            else:
                details = copy.copy(details)
                details.add(more)
        return details

    def listed_early(self) -> list[ActiveIncident]:
        """The incidents of which `current_rows` shows more than the archive has."""
        return [active for active, _ in self._unfiled()]

    def count_eviction(self, number: int) -> None:
        """Count an incident that was evicted, unless it was counted before."""
        if number in self._returned:
            self._returned.remove(number)
        else:
            self._counts["incidents_dropped"] += 1
        if active := self.active.get(number):
            active.was_evicted = True

    def evidence_claims(self) -> _EvidenceClaims:
        """Which incidents refer to which evidence files now."""
        active = [(it.item, list(it.recordings)) for it in self.active.values()]
        return _EvidenceClaims(list(self._archive.rows.values()), active)

    def _unfiled(self, number: int | None = None) -> Iterator[tuple[ActiveIncident, bool]]:
        """The active incidents with unarchived findings; with `number`, only those under that ID.

        Each comes with True if it is a whole incident, or False if it adds to a digest.
        """
        for active in self.active.values():
            incident = active.incident
            if number not in (None, incident.shown_id) or self._grouping.is_drift(incident):
                continue
            if not incident.is_reported:
                # Wait until its context has arrived, and no upgrade can lower its severity.
                if (incident.accesses or active.context) and not active.upgrades:
                    yield active, incident.shown_id == incident.id
            elif incident.has_news:
                yield active, incident.severity != "low"
            elif incident.severity != "low" and incident.id in self._archive.rows:
                yield active, True

    def _file(self, report: Report) -> None:
        incident, action, event, ended = report
        active = self.active.pop(incident.id) if ended else self.active[incident.id]
        if action == "pass":
            self._counts["runs_of_drift"] += ended and not incident.is_reported
            return
        skipped = active.take_skipped()
        self._counts["evidence_skipped"] += skipped if incident.severity != "low" else 0
        is_evicted = active.was_evicted and incident.id not in self._archive.rows
        if action == "keep" and is_evicted and not event:
            return
        offset = self._monitor.wall_offset
        row, details = active.row(incident, offset), active.details(incident, offset)
        if action == "fold":
            self._archive.fold(incident.shown_id, row, details)
            return
        self._archive.put(row, details)
        if is_evicted:
            self._returned.add(incident.id)
        if event:
            self._announce(event, row)

    def _announce(self, kind: events.IncidentEventType, row: Incident) -> None:
        self.reached[row["severity"]] += kind == "incident"
        announcement: events.IncidentEvent = {
            "type": kind,
            "time": row["time"],  # the second field, as in every event
            **row,
            "start_time": row["time"],
        }
        if kind == "incident_update":
            announcement["time"] = now()
        self._outputs.emit(announcement)
