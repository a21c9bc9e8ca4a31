"""Events for journald and syslog. Neither can hold up the daemon, and what they miss is counted."""

import asyncio
import os
import socket
import time
from collections import deque
from collections.abc import Callable

from ebph.errors import reason
from ebph.settings.fields import Settings
from ebph.settings.kinds import split_address
from ebph.text import printable
from ebph.wire import events, protocol
from ebph.wire.protocol import Json

MAX_WAITING = 4096
_JOURNAL = "/run/systemd/journal/socket"
_PRIORITIES = {"ERROR": 3, "WARNING": 4, "INFO": 6}
_DAEMON_FACILITY = 3 << 3
_RETRY_SECONDS = 0.05


def _priority(event: Json) -> int:
    return _PRIORITIES[events.TYPES[event["type"]].level]


def journal_entry(event: Json) -> bytes:
    """In journald's own protocol. No value has a newline, so none can pose as another field."""
    fields = {"MESSAGE": events.describe(event), "SYSLOG_IDENTIFIER": "ebphd"}
    fields["PRIORITY"] = str(_priority(event))
    for name, value in event.items():
        if value is not None:
            text = value if isinstance(value, str) else protocol.encode(value).decode().strip()
            fields[f"EBPH_{name.upper()}"] = printable(text)[:8192]
    return "".join(f"{name}={value}\n" for name, value in fields.items()).encode()


def _syslog_message(event: Json, *, remote: bool) -> bytes:
    """RFC 5424 on the network; on a socket, the form that syslog(3) sends."""
    start, text = f"<{_DAEMON_FACILITY + _priority(event)}>", events.describe(event)[:1800]
    if not remote:
        return f"{start}ebphd[{os.getpid()}]: {text}".encode()
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(event["time"]))
    origin = f"{socket.gethostname()} ebphd {os.getpid()} {event['type']}"
    return f"{start}1 {when} {origin} - {text}".encode()


class _Destination:
    """Datagrams wait in a bounded queue while the receiver is slow or away."""

    def __init__(self, place: str, render: Callable[[Json], bytes]) -> None:
        self.place = place
        self.render = render
        self.waiting: deque[bytes] = deque()
        self.problem: str | None = None
        self._socket: socket.socket | None = None
        self._retry: asyncio.TimerHandle | None = None

    def send(self) -> None:
        if self._retry:
            self._retry.cancel()
        try:
            while self.waiting:
                self._connected().send(self.waiting[0])
                self.waiting.popleft()
                self.problem = None
        except BlockingIOError:
            self._retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.send)
        except OSError as error:
            self.problem = f"cannot send events to {self.place}: {reason(error)}"
            self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connected(self) -> socket.socket:
        if not self._socket:
            address = self.place if self.place.startswith("/") else split_address(self.place)
            family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
            kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
            self._socket = socket.socket(socket.AF_UNIX if address == self.place else family, kind)
            self._socket.connect(address)
        return self._socket


class Forwarder:
    """Both of them."""

    def __init__(self) -> None:
        self._destinations: dict[str, _Destination] = {}
        self._types: tuple[str, ...] = ()
        self.lost = {"journald": 0, "syslog": 0}

    @property
    def problems(self) -> list[str]:
        """Why events cannot be sent at present."""
        return [each.problem for each in self._destinations.values() if each.problem]

    def configure(self, settings: Settings) -> None:
        """Take up new settings."""
        self._types, remote = settings.forward, not settings.syslog.startswith("/")
        self._point("journald", _JOURNAL if settings.journald else "off", journal_entry)
        self._point("syslog", settings.syslog, lambda event: _syslog_message(event, remote=remote))

    def add(self, event: Json) -> None:
        """Queue an event, if it is of a type to forward."""
        for name, destination in self._destinations.items() if event["type"] in self._types else ():
            if len(destination.waiting) < MAX_WAITING:
                destination.waiting.append(destination.render(event))
            else:
                self.lost[name] += 1

    def flush(self) -> None:
        """Send what can be sent now."""
        for destination in self._destinations.values():
            destination.send()

    def _point(self, name: str, place: str, render: Callable[[Json], bytes]) -> None:
        old = self._destinations.get(name)
        if old and old.place != place:
            self.lost[name] += len(old.waiting)
            old.waiting.clear()
            self._destinations.pop(name).close()
        if place != "off":
            self._destinations.setdefault(name, _Destination(place, render))
