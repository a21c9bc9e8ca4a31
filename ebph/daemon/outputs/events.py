"""Where events go: both logs, journald and syslog, and whoever has subscribed."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from ebph.daemon.outputs.forwarding import Forwarder
from ebph.daemon.outputs.logfile import LogFile
from ebph.settings.fields import Settings
from ebph.text import valid_unicode
from ebph.wire import events, protocol
from ebph.wire.protocol import Json

# Any user can cause these at will. The kernel side limits anomalies, for each profile.
_LIMITED_TYPES = (
    "profile_created",
    "profile_expired",
    "executable_replaced",
    "new_sequence",
    "response",
)

Subscriber = Callable[[Json, bytes], None]


class Outputs:
    """Events are written when the event loop next comes round, so a burst takes one write."""

    def __init__(self, directory: Path, settings: Settings) -> None:
        self.forwarder = Forwarder()
        self.configure(settings)
        self.subscribers: set[Subscriber] = set()
        self.limited = 0
        self._human = LogFile(directory / "ebph.log")
        self._json = LogFile(directory / "events.jsonl")
        self._debts = dict.fromkeys(_LIMITED_TYPES, 0.0)
        self._flush_due = False

    def configure(self, settings: Settings) -> None:
        """Take up new settings."""
        self.settings = settings
        self.forwarder.configure(settings)

    @property
    def lost(self) -> int:
        """How many lines did not reach a log."""
        return self._human.lost + self._json.lost

    @property
    def problems(self) -> list[str]:
        """Why an output cannot be written at present."""
        logs = [log.problem for log in (self._human, self._json) if log.problem]
        return logs + self.forwarder.problems

    def emit(self, event_type: str, **fields: object) -> None:
        """Send an event everywhere. Its `time` is now, unless given."""
        if event_type in self._debts and not self._within_rate(event_type):
            self.limited += 1
            return
        event: Json = {"type": event_type, "time": round(time.time(), 6)}
        for name, value in fields.items():
            event[name] = valid_unicode(value) if isinstance(value, str) else value
        line = protocol.encode(event)
        self._json.add(line)
        self._human.add(events.log_line(event).encode() + b"\n")
        self.forwarder.add(event)
        for subscriber in self.subscribers:
            subscriber(event, line)
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        """Write whatever is waiting."""
        self._flush_due = False
        self._human.flush()
        self._json.flush()
        self.forwarder.flush()

    def _within_rate(self, event_type: str) -> bool:
        now, interval = time.monotonic(), 1 / self.settings.event_rate
        debt = max(self._debts[event_type], now)
        if debt - now > interval * (self.settings.event_burst - 1):
            return False
        self._debts[event_type] = debt + interval
        return True
