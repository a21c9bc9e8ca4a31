"""History entries that are waiting for the next save."""

import time
from collections import Counter
from collections.abc import Iterable

from ebph.daemon.outputs import Health
from ebph.store import history
from ebph.store.history import Entry
from ebph.wire.events import Event

_MAX_WAITING_BYTES = 4 << 20
"""For each topic. Further events count as `log_lines_lost`."""


class NewHistory:
    """Collects the entries that are not in the database yet."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._waiting: dict[tuple[str, float, str], Entry] = {}
        self._bytes: Counter[str] = Counter()
        self._started: float | None = None
        self._last_switch: list[Entry] = []
        """This daemon's latest `off` or `on`, if there was one."""

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def on_event(self, event: Event) -> None:
        """Queue an entry for an event, if the history keeps that kind of event."""
        if entry := history.of_event(event):
            if entry.topic == "monitoring":
                self._last_switch = [entry]
            if self._bytes[entry.topic] < _MAX_WAITING_BYTES:
                self.add([entry])
            else:
                self._health.counts["log_lines_lost"] += 1

    def note_start(self, when: float) -> None:
        """Record that monitoring has begun."""
        self._started = when
        self.add([history.of_monitoring("started", when)])

    def note_alive(self) -> None:
        """Record that the daemon is still running, so that a crash leaves a gap of known length."""
        if self._started:
            self.add([history.of_alive(self._started, time.time())])

    def note_stop(self) -> None:
        """Record that the daemon is stopping."""
        self._started = None
        self.add([history.of_monitoring("stopped", time.time())])

    def note_damage(self) -> None:
        """Record that saved entries may be lost, and queue again those that gaps depend on."""
        self.add([history.of_trimming(time.time()), *self._last_switch])
        if self._started:
            self.note_start(self._started)

    def add(self, entries: Iterable[Entry]) -> None:
        """Queue entries for the next save, merging those with the same key."""
        for entry in entries:
            if earlier := self._waiting.get(entry[:3]):
                self._waiting[entry[:3]] = earlier.plus(entry)
            else:
                self._waiting[entry[:3]] = entry
                self._bytes[entry.topic] += history.size_of(entry)

    def entries(self) -> list[Entry]:
        """The queued entries."""
        return list(self._waiting.values())

    def take(self) -> list[Entry]:
        """Remove and return the queued entries. If they cannot be saved, `add` them again."""
        entries, self._waiting = self.entries(), {}
        self._bytes.clear()
        return entries
