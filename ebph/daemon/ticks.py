"""When the daemon does its chores: twice a second, and seldom while nothing happens."""

import asyncio
import time
from collections.abc import Callable

from ebph.settings.fields import Settings

TICK_SECONDS = 0.5
_IDLE_TICK_SECONDS = 10
_IDLE_POLL_SECONDS = 1
_TICKS_IN_A_WAIT = 50
_IDLE_AFTER_SECONDS = 15
"""By then an incident has been reported and has ended."""


class Ticks:
    """Wakes all chores at once.

    `activity` is asked at least once a second, and so must be cheap. It returns something that
    differs whenever there may be work.
    """

    def __init__(self, activity: Callable[[], object], settings: Settings) -> None:
        self._activity = activity
        self._tick = asyncio.Event()
        self.seconds = TICK_SECONDS
        """How long it is until the next tick, at most."""
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Take up new settings. Short waits leave no time to rest."""
        waits = settings.save_interval, settings.baseline_wait, settings.normal_wait
        shortest = min(*waits, settings.expire_after, settings.incident_retention)
        self._idle_seconds = min(shortest / _TICKS_IN_A_WAIT, _IDLE_TICK_SECONDS)

    async def next(self) -> None:
        """Wait for the next tick."""
        await self._tick.wait()

    async def run(self) -> None:
        """Tick until cancelled."""
        seen, seen_at = self._activity(), time.monotonic()
        ticked_at = seen_at
        while True:
            step = _IDLE_POLL_SECONDS if self.seconds > _IDLE_POLL_SECONDS else TICK_SECONDS
            await asyncio.sleep(step - time.monotonic() % step)
            now, activity = time.monotonic(), self._activity()
            if activity != seen:
                seen, seen_at = activity, now
            is_idle = now - seen_at > _IDLE_AFTER_SECONDS
            self.seconds = max(self._idle_seconds if is_idle else 0, TICK_SECONDS)
            if not is_idle or now - ticked_at > self.seconds - step / 2:
                ticked_at = now
                self._tick.set()
                self._tick.clear()
