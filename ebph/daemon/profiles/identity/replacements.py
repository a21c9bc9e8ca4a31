"""Reporting replaced executables, with the package that each belongs to."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ebph.daemon.outputs import Outputs
from ebph.daemon.workers import DISK_SECONDS, StuckError, in_thread, within
from ebph.host import packages
from ebph.kernel.monitor import Monitor
from ebph.store.format import Executable
from ebph.wire.events import ExecutableReplaced, PackageFields, Provenance

_MAX_WAITING = 4096
"""Past this many queued events, a new one is sent immediately with provenance `unknown`."""
_BRIEF_WAIT_SECONDS = 0.5
_BY_INTACT: dict[bool | None, Provenance] = {
    True: "packaged",
    False: "modified",
    None: "unverified",
}


class _Waiting(NamedTuple):
    event: ExecutableReplaced
    new: Executable
    old: Executable


def without_package(provenance: Provenance = "unknown") -> PackageFields:
    """The package fields for a file that has no known package."""
    return {"package": None, "version": None, "provenance": provenance}


def _ask_dpkg(new: Executable, old: Executable) -> PackageFields:
    """Look up a package by the host's path, since a container has other files at the same paths."""
    if not new.location:  # if the old file was on the host, the new one has been deleted
        return without_package("unknown" if old.location else "container")
    if found := packages.provenance(new.location, sha256=new.sha256):
        # Without a hash, nothing proves that the file on disk is the one that ran.
        provenance = _BY_INTACT[found.intact if new.sha256 else None]
        return {"package": found.package, "version": found.version, "provenance": provenance}
    if new.location != new.path:
        return without_package("container")
    return without_package("unpackaged" if packages.has_database() else "unknown")


class Replacements:
    """Sends `executable_replaced` events in order, without the package if dpkg hangs."""

    def __init__(self, monitor: Monitor, outputs: Outputs) -> None:
        self._monitor = monitor
        self._outputs = outputs
        self._waiting: deque[_Waiting] = deque()
        self._sending: asyncio.Task[None] | None = None

    def report(self, event: ExecutableReplaced, new: Executable, old: Executable) -> None:
        """Send an event once its package has been looked up."""
        if len(self._waiting) >= _MAX_WAITING:
            self._outputs.emit(event, user=old.run_by)
            return
        self._waiting.append(_Waiting(event, new, old))
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def wait(self, seconds: float) -> None:
        """Wait up to `seconds` for the queued events to be sent."""
        if self._sending and not self._sending.done():
            await asyncio.wait([self._sending], timeout=seconds)

    async def _send_all(self) -> None:
        is_answering = True
        while self._waiting:
            event, new, old = self._waiting.popleft()
            if is_answering and (fields := await self._look_up(new, old)):
                event = {**event, **fields}
            else:
                is_answering = False
            self._outputs.emit(event, user=old.run_by)

    async def _look_up(self, new: Executable, old: Executable) -> PackageFields | None:
        """A file's package, or None if that takes too long."""
        ask = partial(_ask_dpkg, new, old)
        lookup = asyncio.create_task(in_thread("dpkg", ask, DISK_SECONDS, tries=1, on_host=True))
        while not lookup.done():
            with suppress(StuckError, OSError):
                return await within(_BRIEF_WAIT_SECONDS, lookup, lookup)
            if not self._monitor.monitoring:  # the daemon may be stopping, and would lose the event
                return None
        try:
            return lookup.result()
        except (StuckError, OSError):
            return None
