"""From a request's TARGET to a profile."""

import os

from ebph.daemon.app import Daemon
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Entry
from ebph.daemon.workers import Worker
from ebph.errors import EbphError, UsageError
from ebph.kernel.profiles import EXCLUDED
from ebph.wire.protocol import Json

SETTLE_SECONDS = 0.2
KINDS = "path", "key", "tid"


def whole_number(request: Json, name: str, where: str = "ebph-ps") -> int:
    """An argument, given as a number or as its digits."""
    text = str(request.get(name))
    if not (text.isascii() and text.isdecimal() and len(text) <= 20):
        raise UsageError(f"{name} {text[:80]!r} is not a whole number", f"See `{where}`.")
    return int(text)


def absolute_path(value: object) -> str:
    """An argument that names a file."""
    if not isinstance(value, str) or not value.startswith("/") or "\0" in value:
        raise UsageError("the path is not an absolute path", "Begin it with /.")
    return value


class Targets:
    """Finds a profile by path, key or thread."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._worker = Worker("lookup")

    async def find(self, request: Json) -> Entry:
        """The profile that a request names."""
        given = [name for name in KINDS if name in request]
        if len(given) != 1:
            raise UsageError("a TARGET is needed, and only one", "Give a path, a key or a tid.")
        await self._daemon.registrar.settle(SETTLE_SECONDS)
        if given == ["path"]:
            return await self._by_path(absolute_path(request["path"]))
        number = whole_number(request, given[0])
        if given == ["key"]:
            entry = self._daemon.catalog.by_key.get(number)
            return _found(entry, f"no profile has the key {number}", "See `ebph-ps -p`.")
        refs = [thread.ref for thread in self._daemon.monitor.threads() if thread.tid == number]
        entry = self._daemon.registrar.entry_for(refs[0]) if refs else None
        return _found(entry, f"no watched thread has the ID {number}", "See `ebph-ps -t`.")

    async def _by_path(self, path: str) -> Entry:
        """The file there now; or else the last one seen there, on the host or in one container."""
        catalog = self._daemon.catalog
        found = await self._worker.run(files.identify, self._daemon.monitor.commands, path)
        if (
            found
            and found.ref != EXCLUDED
            and (entry := self._daemon.registrar.entry_for(found.ref))
        ):
            return entry
        try:
            real = await self._worker.run(os.path.realpath, path)
        except ValueError:
            real = path
        if entry := catalog.by_location.get(real):
            return entry
        named = [each for each in catalog if each.executable.path == real and not found]
        if len(named) > 1:
            raise EbphError(f"{len(named)} profiles have the path {path}", "Name one with --key.")
        hint = "A program gets one when it first runs in scope; see `ebph-ps -p`."
        return _found(next(iter(named), None), f"there is no profile for {path}", hint)


def _found(entry: Entry | None, message: str, hint: str) -> Entry:
    if entry is None:
        raise EbphError(message, hint)
    return entry
