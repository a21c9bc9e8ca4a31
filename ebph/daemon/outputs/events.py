"""Sending events to both logs, journald, syslog and subscribers."""

import asyncio
import time
from collections.abc import Callable
from typing import Literal, cast

from ebph.daemon.outputs.forwarding import Forwarder
from ebph.daemon.outputs.health import Health, Subject
from ebph.daemon.outputs.logfile import LogFile
from ebph.daemon.outputs.masks import Masks
from ebph.model.rate import Buckets, shared_limits
from ebph.paths import Paths
from ebph.settings.fields import Settings
from ebph.text import valid_unicode
from ebph.wire import protocol
from ebph.wire.event_types import TYPES, log_line
from ebph.wire.events import Event, Message

Subscriber = Callable[[Event, bytes], None]
"""A callback that receives each event and its line of JSON."""


def now() -> float:
    """The `time` of an event that happens in the daemon."""
    return round(time.time(), 6)


def _with_valid_unicode(event: Event) -> Event:
    fields = {name: valid_unicode(it) if isinstance(it, str) else it for name, it in event.items()}
    return cast(Event, fields)


class Outputs:
    """Sends events. They are written in the event loop's next pass, so a burst takes one write."""

    def __init__(self, paths: Paths, settings: Settings) -> None:
        self.health = health = Health()
        self.subscribers: set[Subscriber] = set()
        self._forwarder = Forwarder(health)
        self._human = LogFile(paths.logs, "ebph.log", health)
        self._json = LogFile(paths.logs, "events.jsonl", health)
        self._buckets = Buckets()
        self._flush_due = False
        self._logged: dict[Subject, str | None] = {}
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._rate, self._burst = settings.event_rate, settings.event_burst
        self._forwarder.configure(settings)
        self.masks = Masks(settings.redact)

    def say(
        self, kind: Literal["daemon", "warning", "error"], message: str, *, user: int | None = None
    ) -> None:
        """Send an event that is only a message. If a `user` caused it, it is rate-limited."""
        self.emit(Message(type=kind, time=now(), message=message), user=user)

    def emit(self, event: Event, *, user: int | None = None) -> None:
        """Send an event to every output, unless its user or program is over its rate limit.

        For an event with no `uid`, `user` is the user who caused it, if known.
        """
        is_limited = TYPES[event["type"]].limited or user is not None
        if is_limited and not self._is_within_rate(event, user):
            self.health.counts["notices_limited"] += 1
            return
        event = self.masks.for_event(_with_valid_unicode(event))
        line = protocol.encode(event)
        self._json.add(line)
        self._human.add(log_line(event).encode() + b"\n")
        self._forwarder.add(event)
        for subscriber in self.subscribers:
            subscriber(event, line)
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self.flush)

    def log_problems(self) -> None:
        """Log each problem that has begun, changed or ended since the last call."""
        for subject, problem in self.health.problem.items():
            before, self._logged[subject] = self._logged.get(subject), problem
            if problem and problem != before:
                self.say("error", f"Problem: {problem}.")
            elif before and not problem:
                self.say("daemon", f"No longer a problem: {before}")

    def flush(self) -> None:
        """Write the events that are waiting."""
        self._flush_due = False
        self._human.flush()
        self._json.flush()
        self._forwarder.flush()

    async def written(self) -> None:
        """Wait until the pending events are written, but not for an output that hangs."""
        self.log_problems()
        if self._flush_due:
            self.flush()
        await self._human.written()
        await self._json.written()
        await self._forwarder.sent()

    def _is_within_rate(self, event: Event, user: int | None) -> bool:
        """Take tokens for an event, and return whether it may be sent.

        Each action, mode, status and severity of a type has its own buckets. So delays cannot crowd
        out a refused exec, and replaced programs in training cannot crowd out a checked one.
        """
        kind = event["type"], *(event.get(it) for it in ("action", "mode", "status", "severity"))
        who, program = event.get("uid", user), event.get("workload") or event.get("path")
        limits = shared_limits(kind, who, program, self._rate, self._burst)
        return self._buckets.take(time.monotonic_ns(), limits)
