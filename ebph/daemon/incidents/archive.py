"""The incident archive: an index in memory, and the whole of each incident on disk."""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import cast

from ebph.daemon.incidents.folding import Additions, fold_row
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.workers import Worker
from ebph.errors import EbphError, reason
from ebph.model.incident import Severity, rank
from ebph.model.shares import Holding, giving_way
from ebph.store.incidents import UNLISTED, IncidentStore, StoredIncident
from ebph.store.reading import DamagedError, UnreadableError
from ebph.wire import replies

_FILES_AT_ONCE = 64
_IDS_RESERVED = 1000
"""The folder is kept this far ahead of the IDs in use, so that a crash brings none back."""


def row_of(record: StoredIncident) -> replies.Incident:
    """An incident as lists and events have it, without what only its file has."""
    row = {name: value for name, value in record.items() if name not in UNLISTED}
    return cast(replies.Incident, row)


def from_row(row: replies.Incident) -> StoredIncident:
    """An incident of which only the row is left."""
    cut = sorted({*row.get("cut", ()), *(["pairs"] if row["anomalies"] else [])})
    return cast(StoredIncident, {**row, "pairs": [], "trigrams": [], "cut": cut})


def holding_of(row: replies.Incident) -> Holding:
    """Whose an incident is, and how grave. A closed one ranks below all others."""
    grade = 0 if row["state"] != "open" else 1 + rank(row["severity"])
    return Holding(row["uid"], (row["accesses"] and row["workload"]) or row["path"], grade)


def _past_the_limit(rows: Mapping[int, replies.Incident], most: int) -> list[int]:
    """The incidents that must go for `most` to be left, closed ones first."""
    holdings = {number: holding_of(rows[number]) for number in sorted(rows)}
    closed = {n: holdings.pop(n) for n in list(holdings) if rows[n]["state"] != "open"}
    return giving_way(closed, max(most - len(holdings), 0)) + giving_way(holdings, most)


class IncidentArchive:
    """The incidents that are kept, open or ended. It reads the saved ones when it is made."""

    def __init__(self, store: IncidentStore, outputs: Outputs) -> None:
        self._store = store
        self._outputs = outputs
        self._health = outputs.health
        self._worker = Worker("incidents")
        self._chooser = Worker("archive")
        self._oldest_time = 0.0
        """No incident's `last_time` is before this."""
        self.version = 0
        """Differs whenever the rows do."""
        self._unsaved: dict[int, StoredIncident | None] = {}
        self._recounted: set[int] = set()
        """Incidents whose row has moved on since their file was written."""
        self._additions: dict[int, Additions] = {}
        self._last_id = store.last_id()
        self._reserved_id = self._last_id + _IDS_RESERVED
        with contextlib.suppress(OSError):  # each save tries again, and shows a failure
            store.note_last_id(self._reserved_id)
        self.closed_workloads: set[str | None] = set()
        """Those with an incident of accesses that has ceased to be open. None stands for logins."""
        self.rows: dict[int, replies.Incident] = {}
        self.open_by_severity: Counter[Severity] = Counter()
        """How many of the rows nobody has closed."""
        for number in sorted(store.saved_keys()):
            try:
                self._set_row(number, row_of(store.read(number)))
            except DamagedError as error:
                outputs.say("warning", f"The incident {store.report_damage(number, error)}.")

    def new_id(self) -> int:
        """An ID that no incident has had."""
        self._last_id += 1
        if self._reserved_id - self._last_id < _IDS_RESERVED // 2:
            self._reserved_id = self._last_id + _IDS_RESERVED
            self._worker.start(functools.partial(self._store.note_last_id, self._reserved_id))
        return self._last_id

    async def give_back_ids(self) -> None:
        """Let the next daemon go on from the last ID that was used."""
        self._reserved_id = self._last_id
        with contextlib.suppress(OSError):
            await self._worker.run(self._store.note_last_id, self._last_id)

    def put(self, record: StoredIncident, *, is_amended: bool = False) -> None:
        """Keep an incident, in place of any with its ID. One that is amended is always written."""
        if self.rows.get(record["id"]) != (row := row_of(record)) or is_amended:
            self._set_row(record["id"], row)
            self._unsaved[record["id"]] = record
            self._additions.pop(record["id"], None)
            self._oldest_time = min(self._oldest_time, row["last_time"])
            self.version += 1

    def count_repeats(self, number: int, repeats: int, *, is_unlisted: bool) -> None:
        """Add to the count of an incident that has ended. Its file follows at `save_counts`."""
        if row := self.rows.get(number):
            row = {**row, "count": row["count"] + repeats, "last_time": round(time.time(), 6)}
            if is_unlisted:
                row["cut"] = sorted({*row.get("cut", ()), "accesses"})
            self._set_row(number, row)
            self._recounted.add(number)

    def fold(self, number: int, more: StoredIncident) -> None:
        """Add findings to an incident, if that is still kept. Its file follows at `save_counts`."""
        if row := self.rows.get(number):
            self._set_row(number, fold_row(row, more))
            self._additions.setdefault(number, Additions()).add(more)
            self._recounted.add(number)
            self.version += self.rows[number]["recordings"] != row["recordings"]

    async def save_counts(self) -> None:
        """Have the next `save` write the incidents whose row has moved on."""
        for number in list(self._recounted):
            self._recounted.remove(number)
            with contextlib.suppress(EbphError):  # it was dropped, or cannot be read
                record = await self.get(number)
                if number in self.rows:
                    self._set_row(number, row_of(record))
                    self._unsaved[number] = record
                    self._additions.pop(number, None)

    async def get(self, number: int) -> StoredIncident:
        """The whole of the incident with an ID."""
        if number not in self.rows:
            raise EbphError(f"there is no incident {number}", "See `ebph-admin incidents`.")
        try:
            record = self._unsaved.get(number) or await self._worker.run(self._store.read, number)
        except DamagedError as error:
            record = await self._rebuilt(number, error)
        record = cast(
            StoredIncident, {**(self._unsaved.get(number) or record), **self.rows.get(number, {})}
        )
        additions = self._additions.get(number)
        return additions.applied_to(record) if additions else record

    async def expire(self, retention: float) -> AsyncIterator[int]:
        """Drop the incidents older than `retention` seconds, and give the ID of each as it goes."""
        since = time.time() - retention
        if self._oldest_time >= since:
            return
        self._oldest_time = time.time()
        async for number in paced(list(self.rows)):
            if (last_time := self.rows[number]["last_time"]) < since:
                self._drop(number)
                yield number
            else:
                self._oldest_time = min(self._oldest_time, last_time)

    async def cut_down(self, most: int) -> AsyncIterator[int]:
        """Drop incidents until `most` are left, and give the ID of each as it goes."""
        if len(self.rows) <= most:
            return
        rows = dict(self.rows)
        async for number in paced(await self._chooser.run(_past_the_limit, rows, most)):
            if holding_of(self.rows[number]) == holding_of(rows[number]):  # or it grew graver
                self._drop(number)
                yield number

    async def save(self) -> None:
        """Bring the folder up to date, or note a problem. One call must end before the next."""
        numbers = list(self._unsaved)
        for start in range(0, len(numbers), _FILES_AT_ONCE):
            batch = {n: self._unsaved[n] for n in numbers[start : start + _FILES_AT_ONCE]}
            try:
                await self._worker.run(self._store.update, batch, self._reserved_id)
            except OSError as error:
                problem = f"cannot save incidents in {self._store.directory}: {reason(error)}"
                self._health.problem["incidents"] = problem
                return
            self._health.problem["incidents"] = None
            for number, record in batch.items():
                if self._unsaved[number] is record:
                    del self._unsaved[number]

    async def _rebuilt(self, number: int, error: DamagedError) -> StoredIncident:
        """Set a damaged file aside, and keep what is in memory, so that it can still be closed."""
        if number in self.rows and not isinstance(error, UnreadableError):
            fate = await self._worker.run(self._store.report_damage, number, error)
            self._outputs.say("warning", f"The incident {fate}. Its pairs are lost.")
            if row := self.rows.get(number):
                self.put(self._unsaved.get(number) or from_row(row), is_amended=True)
                return cast(StoredIncident, self._unsaved[number])
        message = f"the file of incident {number} is damaged: {error}"
        raise EbphError(message, "Its event is in the log.") from None

    def _set_row(self, number: int, row: replies.Incident) -> None:
        if number in self.rows:
            self._tally(self.rows[number], -1)
            if row["state"] != self.rows[number]["state"] == "open":
                self._note_closed(row)
        self.rows[number] = row
        self._tally(row, 1)

    def _tally(self, row: replies.Incident, change: int) -> None:
        if row["state"] == "open":
            self.open_by_severity[row["severity"]] += change

    def _note_closed(self, row: replies.Incident) -> None:
        if row["accesses"]:
            self.closed_workloads.add(row["workload"])

    def _drop(self, number: int) -> None:
        if self.rows[number]["state"] == "open":
            self._note_closed(self.rows[number])
        self._tally(self.rows.pop(number), -1)
        self._unsaved[number] = None
        self._additions.pop(number, None)
        self.version += 1
