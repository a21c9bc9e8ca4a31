"""Forwarding events to journald and syslog, without blocking. Dropped events are counted."""

import asyncio
import os
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from ebph.daemon.outputs.health import Health
from ebph.daemon.workers import PATH_SECONDS, Worker
from ebph.errors import reason
from ebph.settings.fields import Settings
from ebph.settings.kinds import split_address
from ebph.text import printable, shortened
from ebph.wire import protocol
from ebph.wire.counters import CounterName
from ebph.wire.event_types import TYPES, describe
from ebph.wire.events import Event

MAX_WAITING = 4096
"""For each destination. Further events are dropped: `journald_lost`, `syslog_lost`."""
# In characters; longer text ends in `...`. These limits keep an entry within one datagram.
_MAX_JOURNAL_VALUE = 8192
_MAX_JOURNAL_OBJECT = 1024
_MAX_SYSLOG_TEXT = 1800
_JOURNAL = "/run/systemd/journal/socket"
_PRIORITIES = {"ERROR": 3, "WARNING": 4, "INFO": 6}
_DAEMON_FACILITY = 3 << 3
_RETRY_SECONDS = 0.05
_CONNECT_SECONDS = 1
_Name = Literal["journald", "syslog"]
_LOST: dict[_Name, CounterName] = {"journald": "journald_lost", "syslog": "syslog_lost"}


def _priority(event: Event) -> int:
    return _PRIORITIES[TYPES[event["type"]].level]


def _members(event: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The kinds and objects in an event's lists, as repeated EBPH_KIND and EBPH_OBJECT fields.

    journald matches only whole values, so it cannot search a JSON list, but a field may repeat.
    """
    accesses = event.get("accesses", ())
    for kind in dict.fromkeys([*event.get("kinds", ()), *(each["kind"] for each in accesses)]):
        yield "EBPH_KIND", kind
    for text in dict.fromkeys(each["object"] for each in accesses):
        yield "EBPH_OBJECT", shortened(printable(text), _MAX_JOURNAL_OBJECT)


def journal_entry(event: Event) -> bytes:
    """An event in journald's protocol. No value has a newline, so none can pose as a field."""
    fields = {"MESSAGE": shortened(describe(event), _MAX_JOURNAL_VALUE)}
    fields |= {"SYSLOG_IDENTIFIER": "ebphd", "PRIORITY": str(_priority(event))}
    for name, value in event.items():
        if value is not None:
            text = value if isinstance(value, str) else protocol.encode(value).decode().strip()
            fields[f"EBPH_{name.upper()}"] = shortened(printable(text), _MAX_JOURNAL_VALUE)
    lines = [*fields.items(), *_members(event)]
    return "".join(f"{name}={value}\n" for name, value in lines).encode()


def _syslog_message(event: Event, *, remote: bool) -> bytes:
    """An event in RFC 5424 format for the network, or in syslog(3) format for a local socket."""
    start = f"<{_DAEMON_FACILITY + _priority(event)}>"
    text = shortened(describe(event), _MAX_SYSLOG_TEXT)
    if not remote:
        return f"{start}ebphd[{os.getpid()}]: {text}".encode()
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(event["time"]))
    origin = f"{socket.gethostname()} ebphd {os.getpid()} {event['type']}"
    return f"{start}1 {when} {origin} - {text}".encode()


def _connect(place: str) -> socket.socket:
    """Connect a non-blocking socket. Resolving a path can block, so this runs in a thread."""
    address = place if place.startswith("/") else split_address(place)
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
    channel = socket.socket(socket.AF_UNIX if address == place else family, kind)
    try:
        channel.connect(address)
    except OSError:
        channel.close()
        raise
    return channel


class _Destination:
    """A receiver of datagrams. They wait in a bounded queue while it is slow or unreachable."""

    def __init__(
        self, name: _Name, place: str, render: Callable[[Event], bytes], health: Health
    ) -> None:
        self._name: _Name = name
        self._health = health
        self.place = place
        self.render = render
        self.waiting: deque[bytes] = deque()
        self._socket: socket.socket | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._worker = Worker(name, on_host=True)
        self._connecting_since = 0.0
        self._connecting: asyncio.Task[None] | None = None

    def send(self) -> None:
        if self._retry:
            self._retry.cancel()
        if self._connecting:
            if time.monotonic() - self._connecting_since > PATH_SECONDS:
                self._fail("it does not answer")
        elif self._socket:
            self._send_on(self._socket)
        elif self.waiting:
            self._connecting_since = time.monotonic()
            self._connecting = asyncio.create_task(self._connect_and_send())

    async def connected(self) -> None:
        seconds = self._connecting_since + _CONNECT_SECONDS - time.monotonic()
        if self._connecting and seconds > 0:
            await asyncio.wait([self._connecting], timeout=seconds)

    def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        if self._socket:
            self._socket.close()
        self._socket = None

    def _send_on(self, channel: socket.socket) -> None:
        try:
            while self.waiting:
                channel.send(self.waiting[0])
                self.waiting.popleft()
                self._health.problem[self._name] = None
        except BlockingIOError:
            self._retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.send)
        except OSError as error:
            self._fail(reason(error))
            self.close()

    def _fail(self, cause: str) -> None:
        self._health.problem[self._name] = f"cannot send events to {self.place}: {cause}"

    async def _connect_and_send(self) -> None:
        try:
            self._socket = await self._worker.run(_connect, self.place)
        except OSError as error:
            self._fail(reason(error))
        finally:
            self._connecting = None
        if self._socket:
            self._send_on(self._socket)


class Forwarder:
    """Sends events to journald and syslog, if the settings enable them."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._destinations: dict[_Name, _Destination] = {}
        self._types: tuple[str, ...] = ()

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._types, remote = settings.forward, not settings.syslog.startswith("/")
        self._point("journald", _JOURNAL if settings.journald else "off", journal_entry)
        self._point("syslog", settings.syslog, lambda event: _syslog_message(event, remote=remote))

    def add(self, event: Event) -> None:
        """Queue an event, if it is of a type to forward."""
        if event["type"] not in self._types:
            return
        for name, destination in self._destinations.items():
            if len(destination.waiting) < MAX_WAITING:
                destination.waiting.append(destination.render(event))
            else:
                self._health.counts[_LOST[name]] += 1

    def flush(self) -> None:
        """Send what can be sent now."""
        for destination in self._destinations.values():
            destination.send()

    async def sent(self) -> None:
        """Wait briefly for pending connections, so that flushed events can be sent."""
        for destination in list(self._destinations.values()):
            await destination.connected()

    def _point(self, name: _Name, place: str, render: Callable[[Event], bytes]) -> None:
        old = self._destinations.get(name)
        if old and old.place != place:
            self._health.counts[_LOST[name]] += len(old.waiting)
            self._health.problem[name] = None
            old.waiting.clear()
            self._destinations.pop(name).close()
        if place != "off" and name not in self._destinations:
            self._destinations[name] = _Destination(name, place, render, self._health)
