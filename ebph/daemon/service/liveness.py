"""Telling a daemon that hangs from one that is only busy. All this runs in threads of its own."""

import asyncio
import threading
import time
from collections.abc import Callable

from ebph.daemon.service import detach, systemd

_FROZEN_SECONDS = 20


class Liveness:
    """The daemon is alive while its loop comes round, or works through the kernel's events.

    One reading of those is not interrupted. With many CPUs, or too little time on one, a flood
    can make it last longer than systemd's watchdog waits.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.events_handled: Callable[[], int] = lambda: 0

    def shows_within(self, seconds: int) -> bool:
        """Wait for a sign of life."""
        came_round, handled = threading.Event(), self.events_handled()
        self._loop.call_soon_threadsafe(came_round.set)
        # Second by second, so that time in which the whole process was stopped counts as one.
        return any(came_round.wait(1) or self.events_handled() != handled for _ in range(seconds))

    def feed_watchdog(self) -> None:
        """Pass on signs of life for as long as systemd expects them."""
        while seconds := systemd.watchdog_seconds():
            if self.shows_within(_FROZEN_SECONDS):
                systemd.notify("WATCHDOG=1")
                time.sleep(seconds / 4)

    def leave_if_frozen(self) -> None:
        """While the daemon stops, end the process if it is stuck, as on a mount that hangs."""
        while self.shows_within(_FROZEN_SECONDS):
            time.sleep(1)
        detach.leave(1)
