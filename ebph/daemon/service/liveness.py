"""Distinguishing a hung daemon from a busy one. This code runs outside the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable

from ebph.daemon.service import detach
from ebph.host import systemd

_HUNG_SECONDS = 20


class Liveness:
    """The daemon counts as alive if its event loop runs callbacks or handles kernel events.

    The loop runs no callbacks while it drains the perf buffers. In a flood, with many CPUs or
    little CPU time, one drain can last longer than systemd's watchdog timeout.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.events_handled: Callable[[], int] = lambda: 0

    def responds_within(self, seconds: int) -> bool:
        """Whether the event loop makes progress within `seconds`."""
        loop_ran, handled = threading.Event(), self.events_handled()
        self._loop.call_soon_threadsafe(loop_ran.set)
        # Wait a second at a time, so that a pause of the whole process counts as only one second.
        return any(loop_ran.wait(1) or self.events_handled() != handled for _ in range(seconds))

    def feed_watchdog(self) -> None:
        """Notify systemd's watchdog, if there is one, for as long as the daemon makes progress."""
        while seconds := systemd.watchdog_seconds():
            if self.responds_within(_HUNG_SECONDS):
                systemd.notify("WATCHDOG=1")
                time.sleep(seconds / 4)

    def exit_if_hung(self) -> None:
        """During shutdown, exit if the daemon hangs, for example on a mount."""
        while self.responds_within(_HUNG_SECONDS):
            time.sleep(1)
        detach.exit_now(1)
