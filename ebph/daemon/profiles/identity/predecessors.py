"""Finding a file's predecessor when the two files have different locations.

Paths are resolved in a worker thread, because a mount may hang.
"""

import asyncio
import heapq
import os
import time
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

from ebph.daemon.outputs import Outputs
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.workers import PATH_SECONDS, StuckError, Worker, within
from ebph.host import links
from ebph.kernel.commands import Commands
from ebph.kernel.events import FileEvent, FileLocation
from ebph.kernel.monitor import Monitor
from ebph.kernel.profiles import EXCLUDED
from ebph.model import succession
from ebph.model.state import FileId

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_MAX_ABANDONED_WORKERS = 64
"""A worker stuck on a hung mount is replaced this many times.

After that, lookups time out until the last worker is free, and count in `lineage_refused`.
"""
_MAX_CANDIDATES = 64
_CANDIDATES_TRIED = 8
NOW_EXCLUDED = "A {} program now runs as {}, which `exclude` lists: it is not checked."
_NEW_VERSION = (
    "{new} looks like another version of {old}, which is {status}, but it is not checked. "
    "To carry the profile over, `ebph-admin export` it, and `ebph-admin import --to` the new file."
)


def _alias(commands: Commands, file: FileId, name: str, pids: Sequence[int]) -> str:
    """The absolute form of the name that a file was run by.

    Empty unless it leads to the file, and only root or the file's owner could redirect it.
    """
    for pid in pids:  # a short-lived process has exited, but its parent usually has the same folder
        try:
            folder = "/" if name.startswith("/") else os.readlink(f"/proc/{pid}/cwd")
        except OSError:
            continue
        path = "/" + os.path.normpath(os.path.join(folder, name)).lstrip("/")
        if files.is_at(commands, file, path) and links.only_owner_can_redirect(path):
            return path
    return ""


def _precedence(entry: Entry) -> tuple[bool, int]:
    return entry.executable.run_by != 0, -entry.executable.seen_at


class Predecessors:
    """Finds predecessors through repointed links, and through folders named by version."""

    def __init__(self, monitor: Monitor, catalog: Catalog, outputs: Outputs) -> None:
        self._commands = monitor.commands
        self._profiles = monitor.profiles
        self._catalog = catalog
        self._outputs = outputs
        self._worker = Worker("paths", on_host=True)
        self._abandoned_workers = 0
        self._searches: dict[str, tuple[float, list[Entry]]] = {}
        self._checks: dict[Entry, asyncio.Task[None]] = {}

    async def is_still_in_place(self, entry: Entry) -> bool:
        """Whether a profile's location still leads to its file."""
        file, location = entry.executable.file, entry.executable.location
        return bool(location and await self._ask(files.is_at, self._commands, file, location))

    async def by_launch_name(self, entry: Entry, event: FileEvent) -> Entry | None:
        """Record the name that a file was run by, and return the profile that had it before."""
        return await self.by_name(entry, event.location.launch_name, (event.pid, event.ppid))

    async def by_name(self, entry: Entry, name: str, pids: Sequence[int] = (0,)) -> Entry | None:
        """Record a name if it leads to a profile's file, and return the profile that had it before.

        A relative name is resolved from the working folder of one of `pids`.
        """
        executable = entry.executable
        if not name or not executable.location:
            return None
        if name != executable.location:
            name = await self._ask(_alias, self._commands, executable.file, name, pids) or ""
        return self.by_alias(entry, name) if name and entry.ref else None

    async def by_repointed_link(self, entry: Entry) -> Entry | None:
        """A checked program with the same base name, whose alias now leads to this file."""
        linked = [each for each in self._checked_with_same_name(entry) if each.executable.aliases]
        for other in linked[:_CANDIDATES_TRIED]:
            for alias in other.executable.aliases:
                if found := await self.by_name(entry, alias):
                    return found
        return None

    def check_excluded(self, reported: FileLocation) -> None:
        """Warn, in the background, if a checked program's path now leads to an excluded file."""
        name, catalog = reported.launch_name, self._catalog
        holder = catalog.by_alias.get(name) or catalog.by_location.get(name)
        if holder and self._is_checked(holder) and holder not in self._checks:
            self._checks[holder] = asyncio.create_task(self._check_excluded(holder, reported))

    async def _check_excluded(self, holder: Entry, reported: FileLocation) -> None:
        try:  # in another mount namespace, any user can make a path lead anywhere
            found = await self._ask(files.identify, self._commands, reported.launch_name)
            if found and found.ref == EXCLUDED and holder.ref:
                status = self._profiles.status(holder.ref)
                message = NOW_EXCLUDED.format(status.value, reported.path)
                self._outputs.say("warning", message, user=holder.executable.run_by)
        finally:
            del self._checks[holder]

    def _is_checked(self, entry: Entry) -> bool:
        return self._profiles.status(entry.ref).testing

    def by_alias(self, entry: Entry, path: str) -> Entry | None:
        """Record a path as a profile's alias, and return the profile that had it before."""
        catalog = self._catalog
        before = catalog.by_alias.get(path)
        if path == entry.executable.location:
            catalog.remove_alias(path)
        else:
            before = before or catalog.by_location.get(path)
            catalog.add_alias(entry, path)
        return before if before and entry not in catalog.chain_of(before) else None

    async def by_version(self, entry: Entry) -> Entry | None:
        """The checked program that a new file is a version of, if the old version is gone.

        If both files exist, they may be meant to behave differently, so this only logs a warning.
        """
        location = entry.executable.location or ""
        for other, folder in self._other_versions(entry)[:_CANDIDATES_TRIED]:
            if not await self._ask(links.is_of_folders_owner, folder, location):
                continue
            gone = await self._ask(files.is_absent, other.executable.location or "")
            if not (entry.ref and other.ref):
                continue
            if gone:
                return other
            if not other.warned_of_version:
                other.warned_of_version = True
                status = self._profiles.status(other.ref).value
                names = {"new": entry.executable.path, "old": other.executable.path}
                self._outputs.say("warning", _NEW_VERSION.format(**names, status=status))
            break
        return None

    def _other_versions(self, entry: Entry) -> list[tuple[Entry, str]]:
        """Other checked versions with no successor, each with the folder that holds both."""
        found, location = [], entry.executable.location or ""
        for other in self._checked_with_same_name(entry):
            folder = succession.folder_of_versions(location, other.executable.location or "")
            if folder and not self._catalog.successor_of(other):
                found.append((other, folder))
        return found

    def _checked_with_same_name(self, entry: Entry) -> list[Entry]:
        """The other checked programs with the same base name: root's first, then the newest.

        Any user can give thousands of files one name, so a long search is cached for a second.
        Root's come first so that such a flood cannot leave a service's new version unchecked.
        """
        name, now = entry.executable.name, time.monotonic()
        self._searches = {key: it for key, it in self._searches.items() if now - it[0] < 1}
        if name in self._searches:
            found = self._searches[name][1]
        else:
            named = self._catalog.named(name)
            checked = filter(self._is_checked, named)
            found = heapq.nsmallest(_MAX_CANDIDATES, checked, key=_precedence)
            if len(named) > _MAX_CANDIDATES:
                self._searches[name] = now, found
        return [each for each in found if each.ref and each is not entry]

    async def _ask(
        self, job: Callable[_Arguments, _Result], *args: _Arguments.args, **kw: _Arguments.kwargs
    ) -> _Result | None:
        """A job's result, or None if a mount hangs."""
        worker = self._worker
        try:
            return await within(PATH_SECONDS, job, worker.run(job, *args, **kw))
        except StuckError:
            self._outputs.health.counts["lineage_refused"] += 1
            if worker is self._worker and self._abandoned_workers < _MAX_ABANDONED_WORKERS:
                self._abandoned_workers += 1
                self._worker = Worker("paths", on_host=True)
            return None
