"""The incidents that are kept: an index here, and the whole of each on disk."""

import asyncio
import time

from ebph.daemon.incidents.incident import SEVERITIES
from ebph.daemon.outputs.events import Outputs
from ebph.daemon.workers import Worker
from ebph.errors import EbphError, reason
from ebph.settings.fields import Settings
from ebph.store.folder import DamagedError
from ebph.store.incidents import IncidentStore
from ebph.wire.protocol import Json

_BULKY = "pairs", "trigrams"
_FILES_AT_ONCE = 64


def row_of(record: Json) -> Json:
    """An incident as lists and events have it."""
    return {name: value for name, value in record.items() if name not in _BULKY}


class Casebook:
    """Keeps records within `incident_retention` and `max_incidents`."""

    def __init__(self, store: IncidentStore, outputs: Outputs) -> None:
        self._store = store
        self._worker = Worker("incidents")
        self._lock = asyncio.Lock()
        self._unsaved: dict[int, Json | None] = {}
        self._last_id = store.last_id()
        self.rows: dict[int, Json] = {}
        self.problem: str | None = None
        self.dropped = 0
        for number in sorted(store.saved_keys()):
            try:
                self.rows[number] = row_of(store.read(number))
            except DamagedError as error:
                message = f"The incident {store.report_damage(number, error)}."
                outputs.emit("warning", message=message)

    def new_id(self) -> int:
        """An ID that no incident has had."""
        self._last_id += 1
        return self._last_id

    def put(self, record: Json) -> None:
        """Keep a record, in place of any with its ID."""
        if self.rows.get(record["id"]) != (row := row_of(record)):
            self.rows[record["id"]], self._unsaved[record["id"]] = row, record

    async def get(self, number: int) -> Json:
        """The whole of a record."""
        if number not in self.rows:
            raise EbphError(f"there is no incident {number}", "See `ebph-admin incidents`.")
        try:
            return self._unsaved.get(number) or await self._worker.run(self._store.read, number)
        except DamagedError as error:
            message = f"the file of incident {number} is damaged: {error}"
            raise EbphError(message, "Its event is in the log.") from None

    def prune(self, settings: Settings) -> None:
        """Drop what is too old, and what is too much."""
        since = time.time() - settings.incident_retention
        for number in [number for number, row in self.rows.items() if row["last_time"] < since]:
            self._drop(number)
        if (excess := len(self.rows) - settings.max_incidents) > 0:
            self.dropped += excess
            for row in sorted(self.rows.values(), key=_worth)[:excess]:
                self._drop(row["id"])

    async def save(self) -> None:
        """Bring the folder up to date."""
        async with self._lock:
            numbers = list(self._unsaved)
            for start in range(0, len(numbers), _FILES_AT_ONCE):
                batch = {n: self._unsaved[n] for n in numbers[start : start + _FILES_AT_ONCE]}
                try:
                    await self._worker.run(self._store.update, batch, self._last_id)
                except OSError as error:
                    folder = self._store.directory
                    self.problem = f"cannot save incidents in {folder}: {reason(error)}"
                    return
                self.problem = None
                for number, record in batch.items():
                    if self._unsaved[number] is record:
                        del self._unsaved[number]

    def _drop(self, number: int) -> None:
        del self.rows[number]
        self._unsaved[number] = None


def _worth(row: Json) -> tuple[bool, int, int]:
    return not row["accepted"], SEVERITIES.index(row["severity"]), row["id"]
