"""The requests about incidents."""

import time

from ebph.daemon.api.targets import whole_number
from ebph.daemon.app import Daemon
from ebph.daemon.profiles.catalog import Entry
from ebph.errors import EbphError
from ebph.model.pairs import from_named
from ebph.wire.protocol import Json


def _id(request: Json) -> int:
    return whole_number(request, "id", "ebph-admin incidents")


class Triage:
    """Lists, shows and accepts."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    async def incidents(self, _request: Json) -> list[Json]:
        """Every incident that is kept, oldest first."""
        self._daemon.incidents.refresh()
        return [row for _, row in sorted(self._daemon.casebook.rows.items())]

    async def incident(self, request: Json) -> Json:
        """One incident, whole."""
        self._daemon.incidents.refresh()
        record = dict(await self._daemon.casebook.get(_id(request)))
        del record["trigrams"]
        if request.get("evidence") is False:
            return record | {"evidence": None}
        self._daemon.pump.run(thoroughly=True)
        await self._daemon.save_incidents()
        return record | {"evidence": await self._daemon.evidence.read(record)}

    async def accept(self, request: Json) -> Json:
        """Teach a profile the pairs of an incident."""
        daemon, number = self._daemon, _id(request)
        daemon.incidents.end(number)
        record = await daemon.casebook.get(number)
        entry, pairs = self._profile_of(record), from_named(record["pairs"])
        daemon.monitor.profiles.teach(entry.ref, pairs, record["trigrams"])
        pids = daemon.incidents.pids_of(number)
        daemon.responder.release(lambda thread: thread.pid in pids)
        daemon.casebook.put(record | {"accepted": round(time.time(), 3)})
        names, count = entry.names(), sum(bits.bit_count() for bits in pairs.values())
        message = f"Accepted incident {number}, and taught {names['path']} its {count} pairs"
        await daemon.save_quietly()
        return names | {"id": number, "pairs": record["pairs"], "message": message}

    def _profile_of(self, record: Json) -> Entry:
        """The profile that it came from, or that of the file which has taken its place."""
        catalog = self._daemon.catalog
        entry = catalog.by_key.get(int(record["key"]))
        if entry and (
            entry.names()["path"] == record["path"] or entry.executable.sha256 == record["sha256"]
        ):
            return entry
        heirs = [each for each in catalog if each.names()["path"] == record["path"]]
        heirs = [each for each in heirs if not catalog.is_superseded(each)]
        if len(heirs) != 1:
            raise EbphError(f"the profile of {record['path']} is gone", "Nothing was changed.")
        return heirs[0]
