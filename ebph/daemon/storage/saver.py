"""The one place that writes the daemon's state, from one thread, so that no disk stalls detection.

Each save is one transaction with everything that has changed. Profiles are files, which cannot be
part of a transaction. So their new content is committed to the table `pending_profiles` with the
rest, and then copied to the files; after a crash the next daemon finishes that.
"""

import asyncio
import contextlib
import functools
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator

from ebph.daemon.outputs import Outputs
from ebph.daemon.storage.history import NewHistory
from ebph.daemon.storage.tracking import Scope, Source, Tracker, Unsaved, Version
from ebph.daemon.storage.upkeep import Upkeep
from ebph.daemon.workers import DISK_SECONDS, StuckError, within
from ebph.errors import EbphError, reason
from ebph.paths import Paths
from ebph.settings.fields import Settings
from ebph.store import history
from ebph.store.directory import ProfileFolder
from ebph.store.history import Entry
from ebph.store.packing import pack
from ebph.store.reading import DamagedError
from ebph.store.state import Row, State, Table
from ebph.wire.events import Event

_RETRY_SECONDS = 5
_FILES_AT_ONCE = 64
# The batch size until the disk proves fast, so that a slow disk is not mistaken for a hung one.
_FILES_AT_FIRST = 8
_QUICK_SECONDS = 0.5
_SAVED_PROMPTLY = frozenset(
    (
        *("start_normal", "pairs_absorbed", "start_watching", "baseline_open"),
        *("new_access", "incident", "incident_update"),
    )
)
"""The events that change what is checked or reported, and so cannot wait for `save_interval`.

Otherwise a crash would return a baseline to learning, and it would take in what it had reported.
"""
_PROMPT_SECONDS = 2
"""The shortest time between two saves for such events."""


class Storage:
    """Loads the state at start, and from then on saves what its sources report as changed."""

    def __init__(self, paths: Paths, outputs: Outputs, settings: Settings) -> None:
        self._folder = paths.profiles
        self._problem = outputs.health.problem
        self.profiles = ProfileFolder(paths.profiles)
        self.history = NewHistory(outputs.health)
        outputs.subscribers.add(self._on_event)
        self.upkeep = upkeep = Upkeep(paths, self.history, self.note_change, outputs)
        self._database, self._worker = upkeep.database, upkeep.worker
        self._sources: list[Source] = []
        self._saving = asyncio.Lock()
        self._next: asyncio.Task[Counter[Table]] | None = None
        """The save that has not begun yet. All who request a save before it begins share it."""
        self._next_scope = Scope.TICK
        self._on_disk_since: float | None = None
        self._changes_begun = self._changes_ended = 0
        self._no_change_under_way = asyncio.Event()
        self._no_change_under_way.set()
        self._periodic_at, self._retry_at = time.monotonic(), 0.0
        self._has_news, self._prompt_at = False, 0.0
        self.last_save: float | None = None
        """When everything was last saved without an error."""
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._interval = settings.save_interval

    def load(self) -> State:
        """Read the state. Each part of the daemon then takes its data and adds its sources."""
        state, upkeep = self.upkeep.load(), self.upkeep
        self.profiles.pending = state.pending_profiles
        self.add_list(
            "migration",
            Scope.TICK,
            lambda: Version(upkeep.migration),
            lambda: upkeep.migration,
        )
        return state

    def add(self, source: Source) -> None:
        """Include a source in future saves. Add it after any source that its rows refer to."""
        self._sources.append(source)

    def add_list(
        self, name: str, scope: Scope, version: Callable[[], Version], value: Callable[[], object]
    ) -> None:
        """Save a value as the row of the table `lists` that fills the field `name` of `State`."""
        self.add(Tracker("lists", scope, lambda: {name: version()}, lambda _: (pack(value()),)))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Save the changes that are made within this block together, or not at all.

        No save takes place during the block, so the block must not wait for a save.
        """
        self._changes_begun += 1
        self._no_change_under_way.clear()
        try:
            yield
        finally:
            self._changes_ended += 1
            self._next_scope = max(self._next_scope, Scope.COMMAND)
            if self._changes_ended == self._changes_begun:
                self._no_change_under_way.set()

    def note_change(self) -> None:
        """Treat a change that has just been made, with no `await` in it, as a transaction."""
        with self.transaction():
            pass

    async def check(self) -> None:
        """Raise EbphError if a change could not be saved, as on a disk that is full or hangs."""
        hint = "Nothing was changed. Make room or mend the disk, and try again."
        try:
            if self._problem["storage"]:
                await self.save(Scope.TICK)
            await within(DISK_SECONDS, self._folder, self._worker.run(self._database.check_room))
        except (OSError, StuckError) as error:
            raise EbphError(self._cannot_save(error), hint) from None
        except EbphError as error:
            raise EbphError(error.message, hint) from None

    async def save(self, scope: Scope) -> Counter[Table]:
        """Save, and return how many rows of each table were written. A failure raises EbphError.

        A hung disk counts as a failure, but the save still completes if the disk recovers.
        """
        self._next_scope = max(self._next_scope, scope)
        save = self._next = self._next or asyncio.create_task(self._save_in_turn())
        while True:
            with contextlib.suppress(StuckError):
                return await within(max(self._seconds_to_deadline(), 0), save, save)
            if self._seconds_to_deadline() <= 0:
                raise self._failure(StuckError(self._folder))

    async def save_if_due(self, tick_seconds: float) -> None:
        """Save what is due before the next tick. `status` shows a failure."""
        scope, now = Scope.TICK, time.monotonic()
        if now - self._periodic_at >= self._interval - tick_seconds:
            scope, self._periodic_at = Scope.PERIODIC, now
        elif self._problem["storage"] and now < self._retry_at:
            return
        elif self._has_news and now - self._prompt_at >= _PROMPT_SECONDS:
            scope, self._has_news, self._prompt_at = Scope.COMMAND, False, now
        with contextlib.suppress(EbphError):
            await self.save(scope)

    async def close(self) -> None:
        """Save everything for the last time, and back it up. A failure raises EbphError."""
        self.history.note_stop()
        for _ in range(2):  # the backup can be the first to find damage
            await self.save(Scope.PERIODIC)
            with contextlib.suppress(StuckError):
                await within(DISK_SECONDS, self._folder, self.upkeep.close())
            if not self.upkeep.needs_rebuild:
                break

    async def history_since(self, start: float) -> list[Entry]:
        """The history that a report needs, saved or not. A failure raises EbphError."""

        async def read() -> list[Entry]:
            async with self._saving:
                saved = []
                if not self.upkeep.needs_rebuild:
                    query = functools.partial(history.since, start=start)
                    saved = await self._worker.run(self._database.query, query)
                return saved + self.history.entries()

        try:
            return await within(DISK_SECONDS, self._folder, read())
        except DamagedError as error:
            self.upkeep.note_damage(error)
            raise EbphError(f"{self._database.path} is damaged: {error}") from None
        except OSError as error:
            raise EbphError(f"cannot read {self._database.path}: {reason(error)}") from None

    def _on_event(self, event: Event, _line: bytes) -> None:
        self.history.on_event(event)
        self._has_news |= event["type"] in _SAVED_PROMPTLY

    async def _save_in_turn(self) -> Counter[Table]:
        async with self._saving:
            self._next = None
            try:
                try:
                    written = await self._save()
                except DamagedError as error:
                    self.upkeep.note_damage(error)
                    written = await self._save()
            except (OSError, DamagedError) as error:
                raise self._failure(error) from None
            self._problem["storage"] = None
            return written

    async def _save(self) -> Counter[Table]:
        scope, unsaved = await self._collect()
        try:
            if unsaved or self.history or scope >= Scope.PERIODIC:
                await self._commit(unsaved, is_rebuild=scope is Scope.REBUILD)
        except Exception:
            self._next_scope = max(self._next_scope, min(scope, Scope.PERIODIC))
            raise
        if self.profiles.pending and (scope > Scope.TICK or time.monotonic() >= self._retry_at):
            try:
                await self._write_profile_files()
                self._problem["profiles"] = None
            except OSError as error:  # nothing is lost, since the database has their content
                self._problem["profiles"] = (
                    f"cannot save profiles in {self._folder}: {reason(error)}"
                )
                self._retry_at = time.monotonic() + _RETRY_SECONDS
        if scope >= Scope.PERIODIC and not self.profiles.pending:
            self.last_save = round(time.time(), 3)
        return Counter(it.table for it in unsaved for row in it.rows.values() if row and row[0])

    async def _collect(self) -> tuple[Scope, list[Unsaved]]:
        """Gather what is unsaved. If a transaction begins meanwhile, start again after it."""
        scope = Scope.REBUILD if self.upkeep.needs_rebuild else Scope.TICK
        while True:
            await self._no_change_under_way.wait()
            begun, ended = self._changes_begun, self._changes_ended
            scope, self._next_scope = max(scope, self._next_scope), Scope.TICK
            # Collect in reverse order, so that any row that is referred to is also included.
            unsaved = [it for each in reversed(self._sources) if (it := await each.unsaved(scope))]
            if self._changes_begun == begun == ended:
                return scope, unsaved

    async def _commit(self, unsaved: list[Unsaved], *, is_rebuild: bool) -> None:
        changes: dict[Table, dict[Row, Row | None]] = defaultdict(dict)
        if is_rebuild:
            pending = self.profiles.pending.items()
            changes["pending_profiles"] = {(str(key),): (content,) for key, content in pending}
        for each in unsaved:
            changes[each.table] |= each.rows
        self.history.note_alive()
        entries = self.history.take()
        try:
            await self._on_disk(self.upkeep.write(changes, entries, is_rebuild=is_rebuild))
        except Exception:
            self.history.add(entries)
            raise
        for [key], row in changes["pending_profiles"].items():
            self.profiles.pending[int(key)] = row[0] if row else None
        for each in unsaved:
            each.on_saved()

    async def _write_profile_files(self) -> None:
        pending, at_once = self.profiles.pending, _FILES_AT_FIRST
        remaining = iter(pending.items())
        while batch := dict(itertools.islice(remaining, at_once)):
            began = time.monotonic()
            await self._on_disk(self._worker.run(self.profiles.write, batch))
            is_quick = time.monotonic() - began < _QUICK_SECONDS
            at_once = _FILES_AT_ONCE if is_quick else _FILES_AT_FIRST
        done: dict[Row, None] = {(str(key),): None for key in pending}
        await self._on_disk(self._worker.run(self._database.write, {"pending_profiles": done}, []))
        pending.clear()

    async def _on_disk(self, work: Awaitable[None]) -> None:
        self._on_disk_since = time.monotonic()
        try:
            await work
        finally:
            self._on_disk_since = None

    def _seconds_to_deadline(self) -> float:
        now = time.monotonic()
        return DISK_SECONDS - (now - (self._on_disk_since or now))

    def _cannot_save(self, error: Exception) -> str:
        cause = reason(error) if isinstance(error, OSError) else error
        cause = "it does not answer" if isinstance(error, StuckError) else cause
        return f"cannot save in {self._folder}: {cause}"

    def _failure(self, error: Exception) -> EbphError:
        problem = self._problem["storage"] = self._cannot_save(error)
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        return EbphError(problem, "What was saved before is intact. Make room or mend the disk.")
