"""The commands that list, show and accept incidents."""

import time
from dataclasses import dataclass

from ebph.daemon.baselines import Baselines
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Entry, Profiles
from ebph.daemon.response import Responder
from ebph.daemon.turns import Turns
from ebph.daemon.workers import DISK_SECONDS, within
from ebph.errors import EbphError
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.access import Access
from ebph.model.pairs import PairSet, from_named
from ebph.store.incidents import StoredIncident
from ebph.text import listing
from ebph.wire import replies
from ebph.wire.requests import Request, whole_number

_FOLDER = "the folder of incidents"
_EVIDENCE_SECONDS = 100


def _id(request: Request) -> int:
    return whole_number(request, "id", "ebph-admin incidents")


def _accepted(record: StoredIncident) -> StoredIncident:
    return {**record, "accepted": round(time.time(), 3), "state": "accepted"}


@dataclass(frozen=True)
class IncidentCommands:
    """Handles `incidents`, `incident` and `accept`."""

    _monitor: Monitor
    _incidents: Incidents
    _profiles: Profiles
    _responder: Responder
    _outputs: Outputs
    _turns: Turns
    _baselines: Baselines

    async def incidents(self, _request: Request) -> list[replies.Incident]:
        """Every incident that is kept, oldest first."""
        return [await self._outputs.masks.for_reply(row) for row in self._incidents.rows()]

    async def incident(self, request: Request) -> replies.WholeIncident:
        """One incident with its pairs, and with its evidence unless that is declined."""
        number = _id(request)
        bare = self._incidents.whole(number, with_evidence=False)
        incident = await within(DISK_SECONDS, _FOLDER, bare)
        if request.get("evidence") is not False:
            seconds = _EVIDENCE_SECONDS if incident["recordings"] else DISK_SECONDS
            whole = self._incidents.whole(number, with_evidence=True)
            incident = await within(seconds, _FOLDER, whole)
        return await self._outputs.masks.for_reply(incident)

    async def accept(self, request: Request) -> replies.Accepted:
        """Teach an incident to its baseline, or to its profile and any heirs."""
        number = _id(request)
        record = await within(DISK_SECONDS, _FOLDER, self._incidents.end(number))
        if record["accesses"]:
            return await self._accept_accesses(record)
        pairs = from_named(record["pairs"])
        async with self._turns.take("accept"):
            taught: list[Entry] = []
            # An upgrade may run for the first time while its predecessor is half taught.
            while left := [
                it for it in self._profiles.find.by_incident(record) if it not in taught
            ]:
                for entry in left:
                    await self._teach(entry, pairs, record["trigrams"])
                taught += left
            self._responder.release(self._incidents.amend(_accepted(record)))
        names, count = taught[-1].names(), sum(bits.bit_count() for bits in pairs.values())
        message = f"Accepted incident {number}, and taught {names['path']} its {count} pairs"
        if len(taught) > 1:
            message += f", in each of {len(taught)} versions"
        if "pairs" in record.get("cut", ()):
            message += "; it had more than are kept, so it may come again"
        await self._profiles.save_quietly()
        return {
            **names,
            "id": number,
            "pairs": record["pairs"],
            "workload": None,
            "accesses": [],
            "message": message,
        }

    async def _accept_accesses(self, record: StoredIncident) -> replies.Accepted:
        number, name = record["id"], record["workload"]
        result: replies.Accepted = {
            "key": record["key"],
            "comm": record["comm"],
            "path": record["path"],
            "id": number,
            "pairs": [],
            "workload": name,
            "accesses": record["accesses"] if name else [],
            "message": f"Accepted incident {number}, of a login, so nothing was taught",
        }
        async with self._turns.take("accept"):
            if name:
                if not (baseline := self._baselines.get(name)):
                    raise EbphError(f"{name} no longer has a baseline", "Nothing was changed.")
                # The incident may have had no room to list them all.
                departures = [it for it in baseline.departures() if it.incident == number]
                named = [(it["kind"], it["object"]) for it in record["accesses"]]
                named = list(dict.fromkeys([*named, *((it.kind, it.object) for it in departures)]))
                known = {entry[:2] for entry in baseline.entries()}.union(named)
                baseline.accept([Access(kind, text) for kind, text in named], time.time())
                self._baselines.changed(baseline)
                taught = "its access" if len(named) == 1 else f"its {len(named)} accesses"
                result["message"] = f"Accepted incident {number}, and taught {name} {taught}"
                if patterns := [it.object for it in baseline.entries() if it[:2] not in known]:
                    result["message"] += f". It now covers {listing(patterns)}"
            self._incidents.amend(_accepted(record))
        await self._baselines.save_quietly()
        return result

    async def _teach(self, entry: Entry, pairs: PairSet, trigram_slots: list[int]) -> None:
        async for pair, distances in paced(pairs.items()):
            self._monitor.profiles.teach(entry.ref, {pair: distances}, [])
        async for slot in paced(trigram_slots):
            self._monitor.profiles.teach(entry.ref, {}, [slot])
