"""Finding the profile that a request or an incident names."""

import os

from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.profiles.identity import Identity
from ebph.daemon.workers import Worker
from ebph.errors import EbphError
from ebph.kernel.monitor import Monitor
from ebph.kernel.profiles import EXCLUDED
from ebph.wire import replies


def _found(entry: Entry | None, message: str, hint: str) -> Entry:
    if entry is None:
        raise EbphError(message, hint)
    return entry


class Lookup:
    """Finds a profile's entry, or raises an EbphError that says why there is none."""

    def __init__(self, monitor: Monitor, catalog: Catalog, identity: Identity) -> None:
        self._monitor = monitor
        self._catalog = catalog
        self._identity = identity
        self._worker = Worker("lookup")

    async def by_target(self, kind: str, value: str | int) -> Entry:
        """The profile with a `path`, a `key` or a `tid`."""
        if isinstance(value, str):
            return await self._by_path(value)
        if kind == "key":
            entry = self._catalog.by_key.get(value)
            return _found(entry, f"no profile has the key {value}", "See `ebph-ps -p`.")
        refs = [thread.ref for thread in self._monitor.threads() if thread.tid == value]
        entry = self._identity.entry_for(refs[0]) if refs else None
        return _found(entry, f"no watched thread has the ID {value}", "See `ebph-ps -t`.")

    def by_incident(self, incident: replies.Incident) -> Entry:
        """The profile that an incident came from, or that of the file which has taken its place."""
        catalog, path = self._catalog, incident["path"]
        entry = catalog.by_key.get(int(incident["key"]))
        if entry and (
            entry.names()["path"] == path or entry.executable.sha256 == incident["sha256"]
        ):
            return entry
        heirs = [each for each in catalog if each.names()["path"] == path]
        heirs = [each for each in heirs if not catalog.is_superseded(each)]
        if len(heirs) != 1:
            raise EbphError(f"the profile of {path} is gone", "Nothing was changed.")
        return heirs[0]

    async def _by_path(self, path: str) -> Entry:
        """The file there now; or else the last one seen there, on the host or in one container."""
        found = await self._worker.run(files.identify, self._monitor.commands, path)
        if found and found.ref != EXCLUDED and (entry := self._identity.entry_for(found.ref)):
            return entry
        try:
            real = await self._worker.run(os.path.realpath, path)
        except ValueError:
            real = path
        if entry := self._catalog.by_location.get(real):
            return entry
        named = [each for each in self._catalog if each.executable.path == real and not found]
        if len(named) > 1:
            raise EbphError(f"{len(named)} profiles have the path {path}", "Name one with --key.")
        hint = "A program gets one when it first runs in scope; see `ebph-ps -p`."
        return _found(next(iter(named), None), f"there is no profile for {path}", hint)
