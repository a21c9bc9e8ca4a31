"""Keeping the database usable: migrating to it, backing it up, and replacing it after damage."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable

from ebph.daemon.outputs import Outputs
from ebph.daemon.storage.history import NewHistory
from ebph.daemon.workers import Worker
from ebph.errors import reason
from ebph.paths import Paths
from ebph.store import history
from ebph.store.database import IDS_SKIPPED, Changes, Database, Loaded
from ebph.store.folder import aside_name, numbered_files
from ebph.store.history import Entry
from ebph.store.migration import files as old_files
from ebph.store.migration.combining import add_old_state
from ebph.store.packing import pack
from ebph.store.reading import DamagedError
from ebph.store.state import State
from ebph.text import local_minute

_BACKUP_SECONDS = 3600
_RETRY_SECONDS = 5
_CHECK_SECONDS = 5
"""How often an idle daemon checks that its database is still there."""
_TRIM_AFTER_BYTES = 4 << 20
"""History is trimmed before each backup, and whenever this much has been added to it."""
_IDS_RESERVED = 1000
"""The saved ID is this far ahead of the IDs in use, so that none is reused after a crash."""


class Upkeep:
    """Owns the database and the thread that uses it."""

    def __init__(
        self,
        paths: Paths,
        new_history: NewHistory,
        note_change: Callable[[], None],
        outputs: Outputs,
    ) -> None:
        self._paths = paths
        self._new_history = new_history
        self._note_change = note_change
        self._outputs = outputs
        self._problem = outputs.health.problem
        self.database = Database(paths.database)
        self.worker = Worker("storage")
        self.needs_rebuild = False
        """The next save must make a new database, since there is none or it is damaged."""
        self.migration: tuple[float, float] | None = None
        """As in `State`."""
        self._migrating: asyncio.Task[None] | None = None
        self._last_id = self._reserved_id = self._untrimmed_bytes = 0
        self._backup_at = self._check_at = 0.0

    def load(self) -> State:
        """Read the state from the database, or else from the files of an earlier release."""
        backed_up = self.database.backup_time()
        loaded = self.database.load() if self.database.exists() else self._without_database()
        if loaded.damage and backed_up:
            fate = f"comes from the backup of {local_minute(backed_up)}"
            self.note_damage(loaded.damage, f"{fate}. Check that later commands are in force")
        elif loaded.damage:
            self.note_damage(loaded.damage, "is lost, since there is no backup")
        if not (loaded.state.migration and self.database.exists()):
            self._migrate_old_files(loaded.state)
        self._count_damage(loaded)
        self._backup_at = time.monotonic() + _BACKUP_SECONDS - abs(time.time() - (backed_up or 0))
        self.migration, self._last_id = loaded.state.migration, loaded.state.last_incident_id
        self._reserved_id = self._last_id + _IDS_RESERVED
        self._write_reserved_id()
        self._continue_migration()
        return loaded.state

    def _without_database(self) -> Loaded:
        """The empty state of a first start. Profiles or evidence show that it is not the first."""
        paths, say, self.needs_rebuild = self._paths, self._outputs.say, True
        state = State(migration=(0, time.time()))
        if old_files.exist(paths.profiles):
            return Loaded(state)
        if paths.evidence.is_dir() and any(paths.evidence.iterdir()):
            state.last_incident_id = IDS_SKIPPED
            aside = paths.evidence.rename(aside_name(paths.evidence))
            cause = f"{paths.database} and its backup are gone"
            say("error", f"{cause}, so baselines and incidents are lost. Evidence is in {aside}.")
            return Loaded(state, baselines_damaged=1, incidents_damaged=1)
        if numbered_files(paths.profiles):
            say("warning", f"There is no {paths.database}, so baselines and incidents begin empty.")
        return Loaded(state)

    def _migrate_old_files(self, state: State) -> None:
        """Add an earlier release's files to the state. That is empty, except after a rollback."""
        if not old_files.exist(self._paths.profiles):
            return
        if not state.migration:
            latest = 0.0
            with contextlib.suppress(DamagedError):
                latest = self.database.read_history(history.last_time)
            state.migration, self.needs_rebuild = (latest, time.time()), True
            message = f"An earlier ebpH has used {self._paths.profiles} since the last start"
            rule = "Of two baselines for one workload, the one that checks more is kept"
            self._outputs.say("warning", f"{message}. Its state is added to the database. {rule}.")
        else:
            self._outputs.say("daemon", f"Moving baselines and incidents to {self.database.path}")
        warn = functools.partial(self._outputs.say, "warning")
        loaded = old_files.load(self._paths.profiles, warn)
        add_old_state(state, loaded.state)
        self._count_damage(loaded)

    def _count_damage(self, loaded: Loaded) -> None:
        self._outputs.health.counts["baselines_damaged"] += loaded.baselines_damaged
        self._outputs.health.counts["incidents_damaged"] += loaded.incidents_damaged

    def note_damage(self, cause: object, fate: str = "is written again from memory") -> None:
        """Report that the database is damaged, and mark it to be rebuilt by the next save."""
        if not self.needs_rebuild:
            self.needs_rebuild = True
            self._new_history.note_damage()
            message = f"{self.database.path} is damaged: {cause}. What cannot be read {fate}."
            self._outputs.say("error", message)

    def new_incident_id(self) -> int:
        """An ID that no incident has had."""
        self._last_id += 1
        if self._reserved_id - self._last_id < _IDS_RESERVED // 2:
            self._reserved_id = self._last_id + _IDS_RESERVED
            self.worker.start(self._write_reserved_id)
        return self._last_id

    async def write(self, changes: Changes, entries: list[Entry], *, is_rebuild: bool) -> None:
        """Commit one transaction, or make a new database from it."""
        if not is_rebuild:
            await self.worker.run(self.database.write, changes, entries)
            self._untrimmed_bytes += sum(map(history.size_of, entries))
            return
        lists = {**changes["lists"], ("last_incident_id",): (pack(self._reserved_id),)}
        aside = await self.worker.run(self.database.rebuild, {**changes, "lists": lists}, entries)
        self.needs_rebuild, self._backup_at = False, 0
        self.worker.start(self._write_reserved_id)  # the ID may have changed meanwhile
        self._continue_migration()
        if aside:
            self._outputs.say("warning", f"The previous database is set aside as {aside}.")

    async def maintain(self) -> None:
        """Trim the history and back the database up, when that is due."""
        is_due = time.monotonic() >= self._backup_at
        is_usable = not (self.needs_rebuild or self._problem["storage"])
        if is_usable and (is_due or self._untrimmed_bytes > _TRIM_AFTER_BYTES):
            await self._trim(then_back_up=is_due)
        elif is_usable and time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + _CHECK_SECONDS
            try:
                await self.worker.run(self.database.check_untouched)
            except DamagedError as error:
                self.note_damage(error)

    async def close(self) -> None:
        """Save the last ID that was actually used, and back the database up."""
        self._reserved_id = self._last_id
        await self.worker.run(self._write_reserved_id)
        await self._trim(then_back_up=True)

    @property
    def is_importing_logs(self) -> bool:
        """Whether history from an earlier release's logs is still to come."""
        return bool(self._migrating and not self._migrating.done())

    async def wait_for_migration(self, seconds: float) -> None:
        """Wait a while if the old logs are being imported."""
        if self._migrating:
            await asyncio.wait([self._migrating], timeout=seconds)

    def _continue_migration(self) -> None:
        if self.migration and not (self.needs_rebuild or self._migrating):
            self._migrating = asyncio.create_task(self._finish_migration(self.migration))

    async def _finish_migration(self, period: tuple[float, float]) -> None:
        """Remove the old files and import the old logs, now that the database is on the disk."""
        from ebph.store.migration import logs  # imported late, since it is rarely needed

        problems, entries, unfinished = list[str](), list[Entry](), None
        try:
            await self.worker.run(old_files.remove, self._paths.profiles)
        except OSError as error:
            problems.append(f"cannot remove {error.filename}: {reason(error)}")
            unfinished = period[1], period[1]  # or the next start would take the files for newer
        try:
            entries = await Worker("logs").run(logs.read, self._paths.logs, period, problems)
        except OSError as error:
            problems.append(f"cannot read {self._paths.logs}: {reason(error)}")
        self._new_history.add(entries)
        self.migration = unfinished
        self._note_change()
        for problem in problems:
            self._outputs.say("warning", f"While moving to {self.database.path}: {problem}.")

    async def _trim(self, *, then_back_up: bool) -> None:
        self._untrimmed_bytes = 0
        try:
            await self.worker.run(self.database.query, history.trim)
            if then_back_up:
                await self.worker.run(self.database.back_up)
                self._backup_at, self._problem["backup"] = time.monotonic() + _BACKUP_SECONDS, None
        except DamagedError as error:
            self.note_damage(error)
        except OSError as error:
            self._backup_at = time.monotonic() + _RETRY_SECONDS
            self._problem["backup"] = f"cannot write {self.database.backup_path}: {reason(error)}"

    def _write_reserved_id(self) -> None:
        with contextlib.suppress(OSError, DamagedError):  # the next save shows what is wrong
            if self.database.exists():
                self.database.write_last_incident_id(self._reserved_id)
            else:
                old_files.write_last_incident_id(self._paths.profiles, self._reserved_id)
