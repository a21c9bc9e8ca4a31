"""Loading saved profiles into the kernel: `read` does the steps that can fail, then `load`."""

import dataclasses
import functools
import os
import time

from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.profiles.identity import Identity
from ebph.daemon.profiles.patterns import matcher
from ebph.daemon.workers import DISK_SECONDS, StuckError, in_thread
from ebph.errors import EbphError, reason
from ebph.host.mounts import Mounts
from ebph.kernel.commands import Answer
from ebph.kernel.monitor import Monitor
from ebph.model.profile import Status
from ebph.model.state import FileId, State
from ebph.settings.fields import Settings
from ebph.store.directory import ProfileFolder
from ebph.store.folder import DamagedError, set_aside
from ebph.store.format import Executable, StoredProfile

_FILE_BATCH = 64
_BLOCK_BATCH = 1024


def resumed_state(stored: StoredProfile, now: int) -> State:
    """The state to resume from. If the clock was set back, the remaining wait does not grow."""
    if stored.state.status is not Status.FROZEN or now >= stored.saved_at:
        return stored.state
    return dataclasses.replace(stored.state, due=now + max(0, stored.state.due - stored.saved_at))


def _worth(stored: StoredProfile) -> tuple[bool, bool, int, int]:
    state = stored.state
    return not stored.executable.missing_since, state.status.testing, state.count, stored.saved_at


def _hung_folder(path: str) -> str:
    """The folder to skip after a lookup of `path` hung: its mount point, or else its parent."""
    points = [mount.point for mount in Mounts().all() if path.startswith(f"{mount.point}/")]
    return max(points, key=len, default=os.path.dirname(path)) + "/"


@dataclasses.dataclass
class LoadPlan:
    """The saved profiles that are not in the kernel."""

    wanted: list[StoredProfile]
    """The profiles to load, with the most valuable last."""
    excluded: dict[FileId, Executable]
    """The files whose saved profiles are not loaded because `exclude` lists them."""
    established: set[Entry]
    """The profiles that were already in the kernel when the plan was made."""


@dataclasses.dataclass
class Loader:
    """Loads each saved profile that is not in the kernel."""

    _store: ProfileFolder
    _monitor: Monitor
    _catalog: Catalog
    _identity: Identity
    _outputs: Outputs

    async def read(self, settings: Settings) -> LoadPlan:
        """Read the profiles that `settings` would load, and reserve memory. No profile changes."""
        catalog, excludes = self._catalog, matcher(settings.exclude)
        plan = LoadPlan([], {}, set(catalog))
        taken = catalog.by_key.keys() | catalog.obsolete_keys
        taken |= {entry.saved[0].key for entry in catalog if entry.saved}
        try:
            async for stored in paced(await self._read_all_but(taken)):
                if excludes(stored.executable):
                    plan.excluded[stored.executable.file] = stored.executable
                else:
                    plan.wanted.append(stored)
            await self._reserve(min(len(plan.wanted), settings.max_profiles))
        except OSError as error:
            message = f"cannot load the profiles in {self._store.directory}: {reason(error)}"
            raise EbphError(message, "Run `ebph-admin doctor`.") from None
        plan.wanted.sort(key=_worth)
        return plan

    async def load(self, plan: LoadPlan, max_profiles: int) -> None:
        """Load as many profiles as fit, the most valuable first. This empties `plan.wanted`."""
        left_out = 0
        self._catalog.on_disk_only |= plan.excluded
        async for _ in paced(range(len(plan.wanted))):
            stored = plan.wanted.pop()
            if self._load(stored, plan.established, max_profiles):
                self._catalog.on_disk_only.pop(stored.executable.file, None)
            else:
                self._catalog.on_disk_only[stored.executable.file] = stored.executable
                left_out += 1
        await self._find_files([entry for entry in self._catalog if not entry.lineage_keys])
        self._outputs.health.counts["profiles_left_out"] = left_out
        if left_out:
            message = f"{left_out} saved profiles do not fit, and stay on disk"
            self._outputs.say("warning", f"{message}. Raise max_profiles.")

    async def _reserve(self, blocks: int) -> None:
        step = _BLOCK_BATCH if self._monitor.monitoring else max(1, blocks)
        async for so_far in paced(range(0, blocks, step)):
            self._monitor.pool.reserve(min(so_far + step, blocks))

    async def _read_all_but(self, taken: set[int]) -> list[StoredProfile]:
        folder = self._store.directory
        keys = await in_thread(folder, self._store.saved_keys, DISK_SECONDS)
        keys = [key for key in keys if key not in taken]
        found: list[StoredProfile] = []
        for start in range(0, len(keys), _FILE_BATCH):
            batch = keys[start : start + _FILE_BATCH]
            intact, damage = await in_thread(
                folder, functools.partial(self._read_files, batch), DISK_SECONDS
            )
            found += intact
            for report in damage:
                self._outputs.health.counts["profiles_damaged"] += 1
                remedy = "Restore it from a backup, or let the program train again"
                self._outputs.say("warning", f"The profile {report}. {remedy}.")
        return found

    def _read_files(self, keys: list[int]) -> tuple[list[StoredProfile], list[str]]:
        """Read profile files in a worker thread. Returns the profiles and a list of damage."""
        intact, damage = [], []
        for key in keys:
            try:
                intact.append(self._store.read(key))
            except DamagedError as error:
                path = self._store.directory / str(key)
                if os.path.lexists(path):  # a save may have removed it
                    damage.append(set_aside(path, error))
        return intact, damage

    def _load(self, stored: StoredProfile, established: set[Entry], max_profiles: int) -> bool:
        """Load one saved profile. Returns False if there was no room."""
        catalog, profiles, executable = self._catalog, self._monitor.profiles, stored.executable
        existing = self._identity.entry_for(profiles.ref_of(executable.file))
        if existing in established:  # a save was interrupted while the key changed
            catalog.obsolete_keys.add(executable.key)
            return True
        if existing:  # the file ran before its saved profile was loaded
            catalog.drop(existing)
        if executable.key in catalog.by_key:  # a new file has just reused the inode
            return True
        ref = len(profiles) < max_profiles and profiles.load(
            executable.file, resumed_state(stored, time.time_ns()), stored.pairs, executable.ctime
        )
        if ref:
            entry = catalog.add(ref, executable)
            entry.saved = None if existing else (executable, profiles.version(ref))
            established.add(entry)
        return bool(ref)

    async def _find_files(self, entries: list[Entry]) -> None:
        """Set each profile's lineage keys, so that the file now at its location can inherit it."""
        current = [entry for entry in entries if not self._catalog.is_superseded(entry)]
        places = {entry: entry.executable.location or "" for entry in current}
        answers = await self._identify([place for place in places.values() if place])
        profiles = self._monitor.profiles
        async for entry in paced(entries):
            if not entry.ref or entry.lineage_keys:
                continue
            found = answers.get(places.get(entry, ""))
            if not found or self._catalog.is_superseded(entry):
                profiles.ask_for_path(entry.ref)
                continue
            entry.lineage_keys = [found.place, found.inode] if found.inode else [found.place]
            profiles.set_lineage_keys(entry.lineage_keys, entry.ref)
            if found.file == entry.executable.file and not entry.executable.sha256:
                self._identity.examine(entry)

    async def _identify(self, paths: list[str]) -> dict[str, Answer | None]:
        """Identify the file at each path. Paths on a hung mount are left out."""
        answers: dict[str, Answer | None] = {}

        def look(batch: list[str]) -> None:
            for path in batch:
                answers[path] = files.identify(self._monitor.commands, path)

        while batch := paths[:_FILE_BATCH]:
            try:
                await in_thread(batch[0], functools.partial(look, batch), on_host=True)
                paths = paths[_FILE_BATCH:]
            except StuckError:
                stuck = next((path for path in batch if path not in answers), batch[-1])
                hung = _hung_folder(stuck)
                paths = [it for it in paths if it not in answers and not it.startswith(hung)]
                paths = [path for path in paths if path != stuck]
        return answers
