"""The commands that list and show incidents, and the one that reads the history."""

from collections.abc import Iterable
from dataclasses import dataclass

from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.storage import Storage
from ebph.daemon.triage import LISTED_BY, Filters, filters_of, no_such_incident
from ebph.daemon.workers import DISK_SECONDS, PATH_SECONDS, within
from ebph.decoding import Seconds
from ebph.model.pairs import named
from ebph.wire import replies
from ebph.wire.report import History
from ebph.wire.requests import Request, argument, whole_number

_EVIDENCE_SECONDS = 100
_EARLIER_SECONDS = 3600
_MAX_EARLIER = 5


def _earlier(
    incident: replies.Incident, rows: Iterable[replies.Incident]
) -> list[replies.EarlierIncident]:
    """The incidents of the same workload or program in the hour before an incident."""
    owner = incident["workload"] or incident["path"]
    before = [
        row
        for row in rows
        if (row["workload"] or row["path"]) == owner
        and row["time"] < incident["time"] < row["last_time"] + _EARLIER_SECONDS
    ]
    return [
        {
            "id": row["id"],
            "time": row["time"],
            "severity": row["severity"],
            "reason": row["reason"],
            "deed": row["deed"],
        }
        for row in sorted(before, key=lambda row: row["time"])[-_MAX_EARLIER:]
    ]


@dataclass(frozen=True)
class IncidentCommands:
    """Handles `incidents`, `incident` and `history`."""

    _incidents: Incidents
    _storage: Storage
    _outputs: Outputs

    async def incidents(self, request: Request) -> list[replies.Incident]:
        """The incidents that match a request's filters, oldest first."""
        rows = list(self._incidents.rows().values())
        if (filters := filters_of(request, rows, self._outputs.masks)) != Filters():
            rows = [row async for row in paced(rows) if filters.match(row)]
        return rows

    async def incident(self, request: Request) -> replies.WholeIncident:
        """One incident with its pairs, and its evidence unless given `evidence: false`."""
        number, rows = whole_number(request, "id", LISTED_BY), self._incidents.rows()
        if not (row := rows.get(number)):
            raise no_such_incident(number)
        details, evidence = self._incidents.details(number), None
        if request.get("evidence") is not False and row["recordings"]:
            self._incidents.evidence.collect()
            await within(DISK_SECONDS, "the folder of evidence", self._incidents.save_evidence())
            reading = self._incidents.evidence.read(row, details)
            evidence = await within(_EVIDENCE_SECONDS, "the folder of evidence", reading)
        earlier = _earlier(row, rows.values())
        return {**row, "pairs": named(details.pairs), "evidence": evidence, "earlier": earlier}

    async def history(self, request: Request) -> History:
        """The history since a time, which `report` sums up."""
        since, upkeep = argument(request, "since", Seconds), self._storage.upkeep
        await upkeep.wait_for_migration(PATH_SECONDS)
        entries = await self._storage.history_since(since)
        is_complete = not (upkeep.is_importing_logs or upkeep.needs_rebuild)
        return {"rows": list(map(list, entries)), "is_complete": is_complete}
