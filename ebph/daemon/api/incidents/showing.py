"""The commands that list and show incidents."""

from dataclasses import dataclass

from ebph.daemon.api.incidents.records import FOLDER, LISTED_BY, unmasked
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.workers import DISK_SECONDS, within
from ebph.model.triage.selection import Filters
from ebph.wire import replies, triage
from ebph.wire.requests import Request, whole_number

_EVIDENCE_SECONDS = 100


@dataclass(frozen=True)
class IncidentCommands:
    """Handles `incidents` and `incident`."""

    _incidents: Incidents
    _outputs: Outputs

    async def incidents(self, request: Request) -> list[replies.Incident]:
        """The incidents that are kept and fit a request's filters, oldest first."""
        rows = self._incidents.rows()
        filters = unmasked(triage.filters(request), rows, self._outputs.masks)
        if filters != Filters():
            rows = [row async for row in paced(rows) if filters.fit(triage.listed(row))]
        return rows

    async def incident(self, request: Request) -> replies.WholeIncident:
        """One incident with its pairs, and with its evidence unless that is declined."""
        number = whole_number(request, "id", LISTED_BY)
        bare = self._incidents.whole(number, with_evidence=False)
        incident = await within(DISK_SECONDS, FOLDER, bare)
        if request.get("evidence") is not False:
            seconds = _EVIDENCE_SECONDS if incident["recordings"] else DISK_SECONDS
            whole = self._incidents.whole(number, with_evidence=True)
            incident = await within(seconds, FOLDER, whole)
        return incident
