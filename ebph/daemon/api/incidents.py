"""The commands that list, show and accept incidents."""

from dataclasses import dataclass

from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs
from ebph.daemon.profiles import Profiles
from ebph.daemon.response import Responder
from ebph.kernel.monitor import Monitor
from ebph.model.pairs import from_named
from ebph.wire import replies
from ebph.wire.requests import Request, whole_number


def _id(request: Request) -> int:
    return whole_number(request, "id", "ebph-admin incidents")


@dataclass(frozen=True)
class IncidentCommands:
    """Handles `incidents`, `incident` and `accept`."""

    _monitor: Monitor
    _incidents: Incidents
    _profiles: Profiles
    _responder: Responder
    _outputs: Outputs

    async def incidents(self, _request: Request) -> list[replies.Incident]:
        """Every incident that is kept, oldest first."""
        return [await self._outputs.masks.for_reply(row) for row in self._incidents.rows()]

    async def incident(self, request: Request) -> replies.WholeIncident:
        """One incident with its pairs, and with its evidence unless that is declined."""
        with_evidence = request.get("evidence") is not False
        whole = await self._incidents.whole(_id(request), with_evidence=with_evidence)
        return await self._outputs.masks.for_reply(whole)

    async def accept(self, request: Request) -> replies.Accepted:
        """Teach a profile the pairs of an incident, and release the incident's processes."""
        number = _id(request)
        record = await self._incidents.end(number)
        entry, pairs = self._profiles.find.by_incident(record), from_named(record["pairs"])
        self._monitor.profiles.teach(entry.ref, pairs, record["trigrams"])
        self._responder.release(self._incidents.mark_accepted(record))
        names, count = entry.names(), sum(bits.bit_count() for bits in pairs.values())
        message = f"Accepted incident {number}, and taught {names['path']} its {count} pairs"
        if "pairs" in record.get("cut", ()):
            message += "; it had more than are kept, so it may come again"
        await self._profiles.save_quietly()
        return {**names, "id": number, "pairs": record["pairs"], "message": message}
