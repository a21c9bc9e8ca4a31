"""The incident archive: an index in memory, and the whole of each incident on disk."""

import time
from typing import cast

from ebph.daemon.outputs import Outputs
from ebph.daemon.workers import Worker
from ebph.errors import EbphError, reason
from ebph.model.incident import SEVERITIES
from ebph.model.shares import Holding, giving_way
from ebph.store.folder import DamagedError
from ebph.store.incidents import IncidentStore, StoredIncident
from ebph.wire import replies

_FILES_AT_ONCE = 64


def row_of(record: StoredIncident) -> replies.Incident:
    """An incident as lists and events have it, without its pairs and trigrams."""
    row = {name: value for name, value in record.items() if name not in ("pairs", "trigrams")}
    return cast(replies.Incident, row)


def holding_of(row: replies.Incident) -> Holding:
    """Whose an incident is, and how grave. An accepted one ranks below all others."""
    rank = 0 if row["accepted"] else 1 + SEVERITIES.index(row["severity"])
    return Holding(row["uid"], row["path"], rank)


class IncidentArchive:
    """The incidents that are kept, open or ended. It reads the saved ones when it is made."""

    def __init__(self, store: IncidentStore, outputs: Outputs) -> None:
        self._store = store
        self._health = outputs.health
        self._worker = Worker("incidents")
        self._unsaved: dict[int, StoredIncident | None] = {}
        self._last_id = store.last_id()
        self.rows: dict[int, replies.Incident] = {}
        for number in sorted(store.saved_keys()):
            try:
                self.rows[number] = row_of(store.read(number))
            except DamagedError as error:
                outputs.say("warning", f"The incident {store.report_damage(number, error)}.")

    def new_id(self) -> int:
        """An ID that no incident has had."""
        self._last_id += 1
        return self._last_id

    def put(self, record: StoredIncident) -> None:
        """Keep an incident, in place of any with its ID."""
        if self.rows.get(record["id"]) != (row := row_of(record)):
            self.rows[record["id"]], self._unsaved[record["id"]] = row, record

    async def get(self, number: int) -> StoredIncident:
        """The whole of the incident with an ID."""
        if number not in self.rows:
            raise EbphError(f"there is no incident {number}", "See `ebph-admin incidents`.")
        try:
            return self._unsaved.get(number) or await self._worker.run(self._store.read, number)
        except DamagedError as error:
            message = f"the file of incident {number} is damaged: {error}"
            raise EbphError(message, "Its event is in the log.") from None

    def expire(self, retention: float) -> None:
        """Drop the incidents older than `retention` seconds."""
        since = time.time() - retention
        for number in [number for number, row in self.rows.items() if row["last_time"] < since]:
            self._drop(number)

    def cut_down(self, most: int) -> list[int]:
        """Drop incidents until `most` are left, accepted ones first, and return their IDs."""
        if len(self.rows) <= most:
            return []
        holdings = {number: holding_of(self.rows[number]) for number in sorted(self.rows)}
        accepted = {n: holdings.pop(n) for n in list(holdings) if self.rows[n]["accepted"]}
        dropped = giving_way(accepted, max(most - len(holdings), 0)) + giving_way(holdings, most)
        for number in dropped:
            self._drop(number)
        return dropped

    async def save(self) -> None:
        """Bring the folder up to date. One call must end before the next begins."""
        numbers = list(self._unsaved)
        for start in range(0, len(numbers), _FILES_AT_ONCE):
            batch = {n: self._unsaved[n] for n in numbers[start : start + _FILES_AT_ONCE]}
            try:
                await self._worker.run(self._store.update, batch, self._last_id)
            except OSError as error:
                problem = f"cannot save incidents in {self._store.directory}: {reason(error)}"
                self._health.problem["incidents"] = problem
                return
            self._health.problem["incidents"] = None
            for number, record in batch.items():
                if self._unsaved[number] is record:
                    del self._unsaved[number]

    def _drop(self, number: int) -> None:
        del self.rows[number]
        self._unsaved[number] = None
