"""The archive: every incident that has been reported and is still kept."""

import itertools
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import cast

from ebph.daemon.incidents.active import with_recordings
from ebph.daemon.pacing import paced
from ebph.daemon.storage import Scope, Storage, Tracker, Version
from ebph.daemon.workers import Worker
from ebph.model.eviction import Item, incident_item, to_evict
from ebph.model.incident import MAX_ACCESSES, Severity
from ebph.model.triage.undo import Closure
from ebph.store.incidents import (
    Details,
    PackedIncident,
    pack_closure,
    pack_details,
    unpack_closure,
    unpack_details,
)
from ebph.store.packing import pack
from ebph.store.state import Row
from ebph.wire.incidents import fold
from ebph.wire.replies import Incident, IncidentState

_AS_LOADED = Version(0, 0)


def item_of(row: Incident) -> Item:
    """An archived incident as a candidate for eviction."""
    owner = (row["accesses"] and row["workload"]) or row["path"]
    return incident_item(row["uid"], owner, row["severity"] if row["state"] == "open" else None)


def folded(digest: Incident, more: Incident) -> Incident:
    """A digest's row, with the counts, accesses and evidence of another incident added."""
    summary = fold(digest, more)
    accesses = digest["accesses"] + [it for it in more["accesses"] if it not in digest["accesses"]]
    recordings, left_out = with_recordings(digest["recordings"], more["recordings"])
    about_its_process = {"cmdline", "ancestry", "cgroup"}.difference(digest.get("cut", ()))
    cut = set(summary.get("cut", ())) - about_its_process
    cut |= {"accesses"} if len(accesses) > MAX_ACCESSES else set()
    cut |= {"recordings"} if left_out else set()
    return {
        **cast(Incident, summary),
        "accesses": accesses[:MAX_ACCESSES],
        "responses": dict(Counter(digest["responses"]) + Counter(more["responses"])),
        "recordings": recordings,
        "upgrades": digest.get("upgrades") or more.get("upgrades", []),
        "cut": sorted(cut),
    }


def _with_cut(row: Incident, name: str) -> Incident:
    return {**row, "cut": sorted({*row.get("cut", ()), name})}


def _past_the_limit(rows: Mapping[int, Incident], most: int, spared: set[int]) -> list[int]:
    items = {number: item_of(rows[number]) for number in sorted(rows.keys() - spared)}
    return to_evict(items, most - len(spared))


def _in_order_of_closing(rows: Iterable[Incident]) -> list[int]:
    """The IDs of the closed incidents, with an accepted one after its repeats.

    The time of a dismissal is not stored, so that of the last finding stands in for it.
    """
    closed = [row for row in rows if row["state"] != "open"]
    closed.sort(key=lambda row: (row["accepted"] or row["last_time"], -row["id"]))
    return [row["id"] for row in closed]


class Archive:
    """The archived incidents, all in memory. Rows are replaced, never changed in place."""

    def __init__(self, loaded: Mapping[int, PackedIncident], storage: Storage) -> None:
        self.rows = {number: it.row for number, it in loaded.items()}
        self._details: dict[int, Details | bytes] = {n: it.details for n, it in loaded.items()}
        """Packed, unless they have changed since the last save."""
        self._closures = {number: it.closure for number, it in loaded.items() if it.closure}
        self._closed = dict.fromkeys(_in_order_of_closing(self.rows.values()))
        """The incidents that an operator closed, the latest last."""
        self._versions = dict.fromkeys(loaded, _AS_LOADED)
        self._changes = itertools.count(1)
        self._chooser = Worker("archive")
        self._oldest_time = 0.0
        """No incident's `last_time` is before this."""
        self.version = 0
        """Changes whenever the evidence that incidents refer to may have changed."""
        self.closed_workloads: set[str | None] = set()
        """The workloads that had an incident of accesses closed or dropped.

        None stands for logins.
        """
        self.open_by_severity: Counter[Severity] = Counter(
            row["severity"] for row in self.rows.values() if row["state"] == "open"
        )
        storage.add(Tracker("incidents", Scope.TICK, lambda: self._versions, self._columns))

    def details(self, number: int) -> Details:
        """The details of a kept incident. The caller must not change them."""
        details = self._details[number]
        return unpack_details(details) if isinstance(details, bytes) else details

    def closure(self, number: int) -> Closure:
        """How an incident was closed. Empty if it was accepted by a release that had no undo."""
        packed = self._closures.get(number)
        return unpack_closure(packed) if packed else Closure(None, [], [])

    def put(self, row: Incident, details: Details) -> None:
        """Archive an incident, replacing any with the same ID."""
        if self.rows.get(row["id"]) != row:
            self._details[row["id"]] = details
            self._oldest_time = min(self._oldest_time, row["last_time"])
            self._set(row)

    def fold(self, number: int, more: Incident, more_details: Details) -> None:
        """Add findings to a digest, if the digest is still archived."""
        if digest := self.rows.get(number):
            details = self._details[number] = self.details(number)
            row = folded(digest, more)
            row = row if details.add(more_details) else _with_cut(row, "pairs")
            self.version += row["recordings"] != digest["recordings"]
            self._set(row, only_counts=True)

    def count_repeats(self, number: int, repeats: int, *, is_unlisted: bool) -> None:
        """Add to the count of an incident that has ended."""
        if row := self.rows.get(number):
            row = {**row, "count": row["count"] + repeats, "last_time": round(time.time(), 6)}
            self._set(_with_cut(row, "accesses") if is_unlisted else row, only_counts=True)

    def set_state(
        self, number: int, state: IncidentState, accepted: float | None, closure: Closure | None
    ) -> None:
        """Close or reopen an incident, if it is still kept."""
        if row := self.rows.get(number):
            self._forget_closure(number)
            if closure:
                self._closures[number] = pack_closure(closure)
            if closure and not closure.repeat_of:
                self._closed[number] = None
            self._set({**row, "state": state, "accepted": accepted})

    async def expire(self, retention: float) -> AsyncIterator[int]:
        """Drop the incidents older than `retention` seconds, and yield the ID of each."""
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

    async def evict(self, most: int) -> AsyncIterator[int]:
        """Drop incidents until `most` are left, and yield the ID of each.

        A sixteenth of the room goes to those closed last, so that `undo` works during a flood.
        """
        if len(self.rows) <= most:
            return
        rows = dict(self.rows)
        spared = set(itertools.islice(reversed(self._closed), most // 16))
        async for number in paced(await self._chooser.run(_past_the_limit, rows, most, spared)):
            if item_of(self.rows[number]) == item_of(rows[number]):  # unless it changed meanwhile
                self._drop(number)
                yield number

    def _set(self, row: Incident, *, only_counts: bool = False) -> None:
        number, change = row["id"], next(self._changes)
        if old := self.rows.get(number):
            self._leave(old, stays_open=row["state"] == "open")
        self.rows[number] = row
        self.open_by_severity[row["severity"]] += row["state"] == "open"
        content = self._versions[number].content if only_counts else change
        self._versions[number] = Version(content, change)
        self.version += not only_counts

    def _drop(self, number: int) -> None:
        self._leave(self.rows.pop(number), stays_open=False)
        del self._details[number], self._versions[number]
        self._forget_closure(number)
        self.version += 1

    def _forget_closure(self, number: int) -> None:
        self._closures.pop(number, None)
        self._closed.pop(number, None)

    def _leave(self, row: Incident, *, stays_open: bool) -> None:
        """Update the open counts and `closed_workloads` for a row that is replaced or dropped."""
        if row["state"] == "open":
            self.open_by_severity[row["severity"]] -= 1
            if row["accesses"] and not stays_open:
                self.closed_workloads.add(row["workload"])

    def _columns(self, number: int) -> Row | None:
        if number not in self.rows:
            return None
        if isinstance(details := self._details[number], Details):
            details = self._details[number] = pack_details(details)
        return pack(self.rows[number]), details, self._closures.get(number)
