"""The clock for periodic tasks: twice a second, and less often while the daemon is idle."""

import asyncio
import time
from collections.abc import Callable

from ebph.settings.fields import Settings

TICK_SECONDS = 0.5
_IDLE_TICK_SECONDS = 10
_IDLE_POLL_SECONDS = 1
_TICKS_IN_A_WAIT = 50
"""An idle daemon still ticks this many times within the shortest wait in the settings."""
_IDLE_AFTER_SECONDS = 15
"""Long enough for any incident to have been reported and to have ended."""


class Ticks:
    """Wakes all periodic tasks together.

    `activity` is called at least once a second, so it must be cheap. Its result must change
    whenever there may be work to do.
    """

    def __init__(self, activity: Callable[[], object], settings: Settings) -> None:
        self._activity = activity
        self._tick = asyncio.Event()
        self.seconds = TICK_SECONDS
        """The longest time until the next tick."""
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Apply new settings. The shorter their waits, the more often an idle daemon ticks."""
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
