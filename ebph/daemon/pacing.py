"""Long work on the event loop, cut into slices so that kernel events are read in between."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_SLICE_SECONDS = 0.005


class Pacer:
    """Limits all paced tasks together to one time slice per iteration of the event loop."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._slice_ends = 0.0

    async def pace(self) -> None:
        """Return immediately if the current slice has time left. Otherwise wait for a new one."""
        if time.monotonic() >= self._slice_ends:
            async with self._queue:
                await asyncio.sleep(0)
            self._slice_ends = time.monotonic() + _SLICE_SECONDS


pace = Pacer().pace
"""Await this between the steps of any long work."""


async def paced(items: Iterable[_Item]) -> AsyncIterator[_Item]:
    """Yield each item, pacing between them. Other tasks may change any state in between."""
    for item in items:
        await pace()
        yield item
