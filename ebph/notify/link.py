"""The connection to the daemon's outbox."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Mapping

from ebph.client import Client
from ebph.errors import EbphError
from ebph.notify.courier import Courier
from ebph.notify.problems import Problems
from ebph.wire import commands, protocol
from ebph.wire.notifications import News, Progress, Receipt

_RECONNECT_SECONDS = 0.5
_REPEAT_SECONDS = 15
"""The problems are sent at least this often, so that the daemon notices a hang."""


class Link:
    """Gives the daemon's news to the couriers, and their receipts to the daemon.

    The couriers keep what they have been given, so they go on delivering while the daemon is down.
    """

    def __init__(self, client: Client, problems: Problems) -> None:
        self._client = client
        self._problems = problems
        self._receipts: queue.SimpleQueue[Receipt | None] | None = None
        self._problems_told: list[str] | None = None
        self._repeat_at = 0.0

    def confirm(self, receipt: Receipt) -> None:
        """Send a receipt without waiting. With no daemon it is dropped, and asked for again."""
        if receipts := self._receipts:
            receipts.put(receipt)

    def tell_problems(self) -> None:
        """Send the problems, if they have changed or are due."""
        problems, now = self._problems.current(), time.monotonic()
        if self._receipts and (problems != self._problems_told or now >= self._repeat_at):
            self._problems_told, self._repeat_at = problems, now + _REPEAT_SECONDS
            self.confirm({"problems": problems})

    def run(self, couriers: Mapping[str, Courier]) -> None:
        """Follow the outbox for ever, through every restart of the daemon."""
        last_cause = None
        while True:
            try:
                self._follow(couriers)
                cause = "the daemon has stopped"
            except EbphError as error:
                cause = error.message
            if cause != last_cause:
                self._problems.log(f"Waiting for the daemon: {cause}")
            last_cause = cause
            time.sleep(_RECONNECT_SECONDS)

    def _follow(self, couriers: Mapping[str, Courier]) -> None:
        receivers = {key: it.receiver.severity for key, it in couriers.items()}
        with self._client.converse(commands.OUTBOX, receivers=receivers) as conversation:
            result, lines, connection = conversation
            receipts = queue.SimpleQueue[Receipt | None]()
            threading.Thread(target=_write, args=(receipts, connection.dup()), daemon=True).start()
            self._receipts, self._problems_told = receipts, None
            try:
                self._problems.log("Connected to the daemon")
                _update(couriers, result["progress"], [])
                for news in lines:
                    _take(couriers, news)
            finally:
                self._receipts = None
                receipts.put(None)


def _write(receipts: queue.SimpleQueue[Receipt | None], connection: socket.socket) -> None:
    """Write receipts until None comes. A daemon that hangs then holds up only this thread."""
    with connection, contextlib.suppress(OSError):
        connection.settimeout(None)
        while receipt := receipts.get():
            connection.sendall(protocol.encode(receipt))


def _update(
    couriers: Mapping[str, Courier], progress: Mapping[str, Progress], dropped: list[str]
) -> None:
    for key, courier in couriers.items():
        courier.update(progress[key], dropped)


def _take(couriers: Mapping[str, Courier], news: News) -> None:
    if "progress" in news:
        _update(couriers, news["progress"], news["dropped"])
    for key in couriers.keys() & news.get("to", ()):
        couriers[key].add(news["announcement"])
