"""Finding the program that a file follows, where it has not simply been put in that one's place.

Paths are followed off the main thread, since a mount may hang.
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
_MAX_CANDIDATES = 64
_CANDIDATES_TRIED = 8
NOW_EXCLUDED = "A {} program now runs as {}, which `exclude` lists: it is not checked."
_NEW_VERSION = (
    "{new} looks like another version of {old}, which is {status}, but it is not checked. "
    "To carry the profile over, `ebph-admin export` it, and `ebph-admin import --to` the new file."
)


def _alias(commands: Commands, file: FileId, name: str, pids: Sequence[int]) -> str:
    """The name by which a file was run as an absolute path; empty unless in its owner's hands."""
    for pid in pids:  # a short process is gone, and its parent is most often in the same folder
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
    """Follows a program through a link that is pointed elsewhere, or a folder of versions."""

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
        """Note the name by which a file was run, and return the program that had it before."""
        return await self.by_name(entry, event.location.launch_name, (event.pid, event.ppid))

    async def by_name(self, entry: Entry, name: str, pids: Sequence[int] = (0,)) -> Entry | None:
        """Note a name if it leads to a profile's file, and return the program that had it before.

        A relative name starts from the working folder of one of `pids`.
        """
        executable = entry.executable
        if not name or not executable.location:
            return None
        if name != executable.location:
            name = await self._ask(_alias, self._commands, executable.file, name, pids) or ""
        return self.by_alias(entry, name) if name and entry.ref else None

    async def by_repointed_link(self, entry: Entry) -> Entry | None:
        """The checked program of the same name, if any, whose link now leads to a new file."""
        linked = [each for each in self._checked_with_same_name(entry) if each.executable.aliases]
        for other in linked[:_CANDIDATES_TRIED]:
            for alias in other.executable.aliases:
                if found := await self.by_name(entry, alias):
                    return found
        return None

    def check_excluded(self, reported: FileLocation) -> None:
        """Warn, in a moment, if an excluded file was run by the path of a checked program."""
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
        """Give a profile a path that leads to its file, and return the one that had it before."""
        catalog = self._catalog
        before = catalog.by_alias.get(path)
        if path == entry.executable.location:
            catalog.remove_alias(path)
        else:
            before = before or catalog.by_location.get(path)
            catalog.add_alias(entry, path)
        return before if before and entry not in catalog.chain_of(before) else None

    async def by_version(self, entry: Entry) -> Entry | None:
        """The checked program that a new file is another version of, if that one's file is gone.

        If it is still there the two may be meant to differ, so that is only reported.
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
        """Checked programs without an successor, each with the folder that holds both versions."""
        found, location = [], entry.executable.location or ""
        for other in self._checked_with_same_name(entry):
            folder = succession.folder_of_versions(location, other.executable.location or "")
            if folder and not self._catalog.successor_of(other):
                found.append((other, folder))
        return found

    def _checked_with_same_name(self, entry: Entry) -> list[Entry]:
        """The other checked programs with a file's name: root's first, and then the newest.

        Any user can give thousands of files one name, so a long search is kept for a second.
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
