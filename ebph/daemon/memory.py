"""Giving back the memory that a long listing or a flood took."""

import asyncio
import gc
import mmap

from ebph.host import procfs
from ebph.kernel.monitor import release_memory

_LOOK_SECONDS = 5
_GROWTH = 1 << 20


def _anonymous_bytes() -> int:
    _, resident, shared, *_ = map(int, procfs.read("/proc/self/statm").split())
    return (resident - shared) * mmap.PAGESIZE


async def release_memory_as_it_grows() -> None:
    """Until cancelled, give unused memory back to the system whenever the daemon has grown."""
    size = _anonymous_bytes()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if _anonymous_bytes() > size + _GROWTH:
            gc.collect()  # which also empties the free lists that keep arenas in use
            release_memory()
            size = _anonymous_bytes()
