"""Long work on the event loop, cut into slices so that kernel events are read in between."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_SLICE_SECONDS = 0.005


class Pacer:
    """Lets its tasks work for one slice in each round of the loop, however many they are."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._slice_ends = 0.0

    async def pace(self) -> None:
        """Return at once while the slice lasts. Otherwise queue for a new one."""
        if time.monotonic() >= self._slice_ends:
            async with self._queue:
                await asyncio.sleep(0)
            self._slice_ends = time.monotonic() + _SLICE_SECONDS


pace = Pacer().pace
"""Await this between the steps of any long work."""


async def paced(items: Iterable[_Item]) -> AsyncIterator[_Item]:
    """Each item in order. Anything may happen between two of them, as at any `await`."""
    for item in items:
        await pace()
        yield item
