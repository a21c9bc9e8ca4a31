"""Hashing executables so that one file, user or mount cannot delay the others."""

import asyncio
from collections.abc import Hashable, Iterable
from weakref import WeakValueDictionary

from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Entry
from ebph.daemon.workers import Worker
from ebph.kernel.commands import Commands

_SMALL_FILE_BITS = 22


def _size_class(size: int) -> int:
    """0 for a file under 8 MiB, and one more for each factor of four."""
    return max(0, size.bit_length() - _SMALL_FILE_BITS) // 2


class Hasher:
    """Keeps a queue of files for each file system, user and size class.

    The first files of all queues are hashed in rotation, a slice at a time. Each file system on the
    host gets its own thread, because it may hang. A successor may go unchecked until it is hashed,
    so it must not wait behind another user's flood of files.
    """

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._workers: WeakValueDictionary[int, Worker] = WeakValueDictionary()
        self._queues: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def digest(self, entry: Entry, paths: Iterable[str], *, urgent: bool) -> str | None:
        """The SHA-256 of a profile's file, if one of the paths leads to it.

        An `urgent` file waits only for other such files.
        """
        executable = entry.executable
        # Any user can mount file systems in a namespace, so all of those count as one.
        device = executable.file.device if executable.location else 0
        key = device, executable.run_by, urgent, _size_class(executable.file.size)
        worker = self._workers.setdefault(device, Worker("hash", on_host=True))
        steps = files.hash_in_slices(self._commands, executable.file, paths)
        async with self._queues.setdefault(key, asyncio.Lock()):
            digest = None
            while entry.ref and digest is None:
                digest = await worker.run(next, steps, "")
            if digest is None:
                await worker.run(steps.close)
        return digest or None
