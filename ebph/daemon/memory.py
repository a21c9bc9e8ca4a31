"""Giving back the memory that a long listing or a flood took."""

import asyncio
import gc
import mmap

from ebph.host import procfs
from ebph.kernel.monitor import release_memory

_SECONDS = 5
_GROWTH = 1 << 20


def _anonymous_bytes() -> int:
    _, resident, shared, *_ = map(int, procfs.read("/proc/self/statm").split())
    return (resident - shared) * mmap.PAGESIZE


class Trimmer:
    """Does nothing while the daemon keeps its size."""

    def __init__(self) -> None:
        self._size = _anonymous_bytes()

    async def trim_if_grown(self) -> None:
        """Wait a while, and look."""
        await asyncio.sleep(_SECONDS)
        if _anonymous_bytes() > self._size + _GROWTH:
            gc.collect()  # which also empties the free lists that keep arenas in use
            release_memory()
            self._size = _anonymous_bytes()
