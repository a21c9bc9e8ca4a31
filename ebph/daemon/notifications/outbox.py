"""The outbox: the announcements that a receiver has not got yet.

It is empty, and costs nothing, until ebph-notify has named a receiver.
"""

import asyncio
import contextlib
import functools
import itertools
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import ujson

from ebph.daemon.notifications.announcing import Announcer, logged_after
from ebph.daemon.outputs import Outputs, now
from ebph.daemon.pacing import paced
from ebph.daemon.storage import Scope, Storage, Tracker, Version
from ebph.daemon.workers import StuckError, in_thread
from ebph.model.eviction import Item, after_making_room, incident_item, to_evict
from ebph.model.incident import Severity, rank
from ebph.store.packing import pack
from ebph.store.state import LogPosition, Row, SavedReceivers, State, Undelivered
from ebph.wire import protocol
from ebph.wire.events import Event
from ebph.wire.notifications import Announcement, Progress, Receivers, furthest
from ebph.wire.replies import Incident

MAX_BYTES = 16 << 20
"""Some 12,000 incidents. Past this, some are only counted in a digest: `notifications_dropped`."""


@dataclass
class Entry:
    """An announcement in the outbox."""

    order: int
    to: set[str]
    """The receivers that wait for it."""
    json: bytes
    severity: Severity
    item: Item


class Outbox:
    """Holds each announcement, in order, until all of its receivers have it."""

    def __init__(self, loaded: State, storage: Storage, outputs: Outputs, log: Path) -> None:
        self._storage = storage
        self._outputs = outputs
        self._announcer = Announcer()
        self._log = log
        saved = loaded.receivers or SavedReceivers({}, {}, LogPosition(0, 0))
        self.receivers, self.progress, self._position = saved
        self.entries: dict[str, Entry] = {}
        self._versions: dict[str, Version] = {}
        self._changes = itertools.count(max((it.order for it in loaded.outbox), default=0) + 1)
        self._receivers_version = self._bytes = 0
        self.has_news = asyncio.Event()
        self.dropped: list[str] | None = None
        """While ebph-notify is connected: the dropped keys that it has not been told of."""
        for order, to, announcement in sorted(loaded.outbox, key=lambda it: it.order):
            self._put(announcement, set(to), order)
        # In this order, a save that has a position in the log has every entry up to there.
        storage.add(Tracker("outbox", Scope.TICK, lambda: self._versions, self._columns))
        storage.add_list(
            "receivers",
            Scope.TICK,
            lambda: Version(self._receivers_version),
            lambda: SavedReceivers(self.receivers, self.progress, self._position),
        )
        outputs.subscribers.add(self._on_event)

    async def recover(self) -> list[Incident]:
        """Add, and return, the incidents that are in the log but were not saved before a crash."""
        if not self.receivers:
            return []
        recovered = {}
        with contextlib.suppress(OSError, StuckError):
            read = functools.partial(logged_after, self._log, self._position)
            for event in await in_thread(self._log, read):
                if announcement := self._announcer.of_event(event):
                    self._add(announcement, self.receivers)
                    recovered[event["id"]] = announcement["incident"]
        self._move_to(LogPosition(0, now()))
        return list(recovered.values())

    async def set_receivers(self, receivers: Receivers, rows: Iterable[Incident]) -> int:
        """Replace the receivers, and return how many announcements thereby lost one.

        A new receiver takes over from those that are gone, as when a wrong URL was corrected. If
        none is gone, it begins with the incidents among `rows` that are open.
        """
        if receivers == self.receivers:
            return 0
        new, gone = receivers.keys() - self.receivers.keys(), self.receivers.keys() - receivers
        untold = [self.progress[it]["dropped"] - self.progress[it]["dropped_told"] for it in gone]
        first = Progress(dropped=max(untold, default=0), dropped_told=0, reported=now())
        with self._storage.transaction():
            self.receivers = receivers
            self.progress = {it: self.progress.get(it, first.copy()) for it in receivers}
            self._move_to(LogPosition(0, now()))
            left = {key: entry for key, entry in self.entries.items() if entry.to & gone}
            for key, entry in left.items():
                self._address(key, entry.to - gone | self._wanting(entry.severity, new))
            if new and not gone:
                still_open = [row for row in rows if row["state"] == "open"]
                async for row in paced(await self._outputs.masks.for_reply(still_open)):
                    self._add(self._announcer.of_incident(row), new)
        return 0 if new else len(left)

    def note_delivery(self, receiver: str, keys: Iterable[str], progress: Progress | None) -> None:
        """Record what a receiver has got."""
        for key in keys:
            if entry := self.entries.get(key):
                self._address(key, entry.to - {receiver})
        if progress and receiver in self.progress:
            self.progress[receiver] = furthest(self.progress[receiver], progress)
            self._receivers_version += 1

    def _on_event(self, event: Event, line: bytes) -> None:
        if self.receivers and (event["type"] == "incident" or event["type"] == "incident_update"):
            self._add(self._announcer.of_event(event), self.receivers)
            self._move_to(LogPosition(zlib.crc32(line), now()))

    def _move_to(self, position: LogPosition) -> None:
        self._position = position
        self._receivers_version += 1

    def _wanting(self, severity: Severity, receivers: Iterable[str]) -> set[str]:
        return {it for it in receivers if rank(self.receivers[it]) <= rank(severity)}

    def _add(self, announcement: Announcement | None, receivers: Iterable[str]) -> None:
        if not announcement:
            return
        key = announcement["key"]
        to = self._wanting(announcement["incident"]["severity"], receivers)
        if to and (earlier := self.entries.get(key)):
            to |= earlier.to
            self._address(key, set())
        if to:
            self._put(announcement, to, next(self._changes))
        if self._bytes > MAX_BYTES:
            self._evict()
        self.has_news.set()

    def _put(self, announcement: Announcement, to: set[str], order: int) -> None:
        key, row = announcement["key"], announcement["incident"]
        json = protocol.encode(announcement)
        item = incident_item(row["uid"], row["workload"] or row["path"], row["severity"])
        self.entries[key] = Entry(order, to, json, row["severity"], item._replace(weight=len(json)))
        self._versions[key] = Version(order)
        self._bytes += len(json)

    def _address(self, key: str, to: set[str]) -> None:
        """Change who waits for an entry. If nobody does, it is removed."""
        if to:
            self.entries[key].to, self._versions[key] = to, Version(next(self._changes))
        else:
            self._bytes -= len(self.entries.pop(key).json)
            del self._versions[key]

    def _evict(self) -> None:
        items = {key: entry.item for key, entry in self.entries.items()}
        with self._storage.transaction():
            for key in (keys := to_evict(items, after_making_room(MAX_BYTES))):
                for receiver in self.entries[key].to & self.progress.keys():
                    self.progress[receiver]["dropped"] += 1
                self._address(key, set())
        self._receivers_version += 1
        self._outputs.health.counts["notifications_dropped"] += len(keys)
        if self.dropped is not None:
            self.dropped += keys

    def _columns(self, key: str) -> Row | None:
        if not (entry := self.entries.get(key)):
            return None
        return (pack(Undelivered(entry.order, sorted(entry.to), ujson.loads(entry.json))),)
