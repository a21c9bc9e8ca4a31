"""Returning memory to the system after a long listing or a flood, without long pauses."""

import asyncio
import gc
import mmap
import time

from ebph.host import procfs
from ebph.kernel.monitor import release_memory

_POLL_SECONDS = 5
_GROWTH_BYTES = 1 << 20
_LONG_COLLECTION_SECONDS = 0.025


def _anonymous_bytes() -> int:
    _, resident, shared, *_ = map(int, procfs.read("/proc/self/statm").split())
    return (resident - shared) * mmap.PAGESIZE


def keep_collections_short() -> None:
    """After any slow garbage collection, freeze the surviving objects so later ones skip them.

    A collection pauses every thread, and would otherwise walk every profile and incident. Frozen
    objects are still freed by reference counting.
    """
    began = 0.0

    def on_collection(phase: str, _details: dict[str, int]) -> None:
        nonlocal began
        if phase == "start":
            began = time.thread_time()
        elif time.thread_time() - began > _LONG_COLLECTION_SECONDS:
            gc.freeze()

    gc.callbacks.append(on_collection)


def release_unused_memory() -> None:
    """Return the daemon's unused memory to the system."""
    gc.collect()  # this also empties the free lists that keep arenas in use
    release_memory()


async def release_memory_as_it_grows() -> None:
    """Release unused memory periodically while the daemon grows, and once more afterwards."""
    size, has_grown = _anonymous_bytes(), False
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        had_grown, has_grown = has_grown, _anonymous_bytes() > size + _GROWTH_BYTES
        if has_grown or had_grown:
            release_unused_memory()
            size = _anonymous_bytes()
