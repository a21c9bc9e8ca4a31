"""Telling a daemon that hangs from one that is only busy. All this runs in threads of its own."""

import asyncio
import threading
import time
from collections.abc import Callable

from ebph.daemon.service import detach, systemd

_HUNG_SECONDS = 20


class Liveness:
    """The daemon is alive while its loop comes round, or works through the kernel's events.

    One reading of those is not interrupted. With many CPUs, or too little time on one, a flood
    can make it last longer than systemd's watchdog waits.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.events_handled: Callable[[], int] = lambda: 0

    def responds_within(self, seconds: int) -> bool:
        """Wait for a sign of life."""
        loop_ran, handled = threading.Event(), self.events_handled()
        self._loop.call_soon_threadsafe(loop_ran.set)
        # Second by second, so that time in which the whole process was stopped counts as one.
        return any(loop_ran.wait(1) or self.events_handled() != handled for _ in range(seconds))

    def feed_watchdog(self) -> None:
        """Pass on signs of life for as long as systemd expects them."""
        while seconds := systemd.watchdog_seconds():
            if self.responds_within(_HUNG_SECONDS):
                systemd.notify("WATCHDOG=1")
                time.sleep(seconds / 4)

    def exit_if_hung(self) -> None:
        """While the daemon stops, end the process if it is stuck, as on a mount that hangs."""
        while self.responds_within(_HUNG_SECONDS):
            time.sleep(1)
        detach.exit_now(1)
