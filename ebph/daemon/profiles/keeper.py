"""The interface through which the rest of the daemon uses profiles."""

import contextlib
from collections.abc import Awaitable, Callable

from ebph.daemon.outputs import Outputs, call_fields, thread_fields
from ebph.daemon.pacing import paced
from ebph.daemon.profiles.adoption import Adopter
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.profiles.eviction import Evictor
from ebph.daemon.profiles.expiry import Expiry
from ebph.daemon.profiles.identity import Identity
from ebph.daemon.profiles.importing import Importer
from ebph.daemon.profiles.loading import Loader, LoadPlan
from ebph.daemon.profiles.lookup import Lookup
from ebph.daemon.profiles.patterns import compiled
from ebph.daemon.profiles.saving import ProfileSource
from ebph.daemon.storage import Scope as SaveScope
from ebph.daemon.storage import Storage
from ebph.daemon.workers import PATH_SECONDS, StuckError, Worker, within
from ebph.kernel.events import FileEvent, LifeCycleEvent, LimitEvent, NewSequenceEvent
from ebph.kernel.monitor import Monitor
from ebph.kernel.program import Scope
from ebph.settings.fields import Settings
from ebph.store.format import StoredProfile
from ebph.wire import events
from ebph.wire.replies import ImportOutcome


class Profiles:
    """Knows each profile's file, and keeps the kernel's profiles and the saved ones in step."""

    def __init__(
        self, storage: Storage, monitor: Monitor, scope: Scope, outputs: Outputs, settings: Settings
    ) -> None:
        self._monitor = monitor
        self._outputs = outputs
        self._settings = settings
        self._catalog = catalog = Catalog(monitor.profiles, settings)
        self._storage = storage
        storage.add(saver := ProfileSource(storage.profiles, monitor.profiles, catalog))
        self._identity = identity = Identity(monitor, catalog, saver, outputs, settings)
        self._loader = Loader(storage.profiles, monitor, catalog, identity, outputs)
        self._evictor = Evictor(monitor, catalog, outputs)
        self._expiry = Expiry(monitor, catalog, identity, outputs)
        self._adopter = Adopter(monitor, scope, outputs.health)
        self._importer = Importer(monitor, catalog, identity)
        self._compiler = Worker("patterns")
        self.find = Lookup(monitor, catalog, identity, outputs, settings)

    def configure(self, settings: Settings) -> None:
        """Apply new settings. The function from `prepare_for` updates the existing profiles."""
        self._settings = settings
        self._catalog.configure(settings)
        self._identity.configure(settings)
        self.find.configure(settings)

    async def prepare_for(self, settings: Settings) -> Callable[[], Awaitable[None]]:
        """Run the steps of a settings change that can fail.

        Returns a function to await after `configure`, which updates the existing profiles.
        """
        old, plan = self._settings, None
        for patterns in (settings.exclude, settings.protect):
            await self._compiler.run(compiled, patterns)
        if settings.exclude != old.exclude:
            # Save first, because an excluded profile is kept only on disk.
            await self._storage.save(SaveScope.PERIODIC)
            plan = await self._loader.read(settings)

        async def finish() -> None:
            if (settings.protect, settings.scripts) != (old.protect, old.scripts):
                async for entry in paced(self._catalog):
                    self._catalog.review_protection(entry)
            if plan:
                await self._apply_exclusions(plan)

        return finish

    # Kernel events

    def on_file(self, event: FileEvent) -> None:
        """Handle a file that is new to the kernel side, or whose name or metadata changed."""
        self._identity.on_file(event)
        self._evictor.make_room(self._settings)

    def on_life_cycle(self, event: LifeCycleEvent | LimitEvent | NewSequenceEvent) -> None:
        """Log that a profile turned normal, passed a limit, or learnt or absorbed pairs."""
        if not (entry := self.entry_for(event.ref)):
            return
        when, names = self._monitor.wall_time(event.time), entry.names()
        report: events.Event
        if isinstance(event, LifeCycleEvent):
            report = events.ProfileEvent(type=event.kind, time=when, **names)
        elif isinstance(event, NewSequenceEvent):
            thread, call = thread_fields(event), call_fields(event)
            report = events.NewSequence(type="new_sequence", time=when, **names, **thread, **call)
        else:
            report = events.LimitPassed(type=event.kind, time=when, **names, **thread_fields(event))
        self._outputs.emit(report)

    # Reading

    def entries(self) -> list[Entry]:
        """Every profile, oldest first."""
        return list(self._catalog)

    def __len__(self) -> int:
        return len(self._catalog)

    def entry_for(self, ref: int) -> Entry | None:
        """The profile for a ref from the kernel side, or None if it has been deleted."""
        return self._identity.entry_for(ref)

    def entry_if_registered(self, ref: int) -> Entry | None:
        """The profile for a ref, if it is already in the catalog. This changes nothing."""
        return self._catalog.by_ref.get(self._monitor.profiles.follow(ref))

    def is_superseded(self, entry: Entry) -> bool:
        """Whether a profile's file has been replaced by another at the same location."""
        return self._catalog.is_superseded(entry)

    def predecessors_of(self, entry: Entry) -> list[Entry]:
        """The profiles that this one has succeeded, directly or indirectly."""
        return self._catalog.predecessors_of(entry)

    def copy_of(self, entry: Entry) -> StoredProfile:
        """A snapshot of a profile, in the form that is saved."""
        return self._catalog.copy_of(entry)

    async def wait_for_hashes(self, seconds: float) -> None:
        """Wait up to `seconds` for each known file to be hashed and get its final profile."""
        await self._identity.wait_for_hashes(seconds)

    # Changing

    async def load(self) -> None:
        """Put the saved profiles in the kernel."""
        plan = await self._loader.read(self._settings)
        await self._loader.load(plan, self._settings.max_profiles)

    async def adopt_threads(self, *, excluded_too: bool = False) -> None:
        """Give a profile to each running thread in scope that has none.

        A program on a hung mount can block this. After a timeout, it continues in the background.
        """
        adoption = self._adopter.adopt(self._settings, excluded_too=excluded_too)
        with contextlib.suppress(StuckError):
            await within(PATH_SECONDS, "/proc", adoption)

    async def _apply_exclusions(self, plan: LoadPlan) -> None:
        """Load the profiles that are no longer excluded, and unload the newly excluded ones."""
        await self._loader.load(plan, self._settings.max_profiles)
        self._monitor.profiles.clear_exclusions()
        async for entry in paced(self._catalog):
            if entry.ref and self._identity.excludes(entry.executable):
                self._identity.exclude(entry)
        if self._monitor.monitoring:
            await self.adopt_threads(excluded_too=True)

    async def note_path(self, entry: Entry, path: str) -> None:
        """Record the link that an administrator used to name a program as its alias."""
        await self._identity.note_path(entry, path)

    def drop(self, entry: Entry) -> None:
        """Delete a profile. Its saved file is removed at the next save."""
        self._catalog.drop(entry)

    async def enrol_for_import(self, imported: StoredProfile, to: str | None) -> list[int]:
        """Create profiles for the programs that an import applies to, and return their refs."""
        return await self._importer.enrol(imported, to)

    async def add_imports(
        self, imports: list[tuple[StoredProfile, list[int]]], to: str | None
    ) -> list[ImportOutcome]:
        """Add imports, each with its refs from `enrol_for_import`. Wait for hashes first."""
        return await self._importer.add(imports, to, self._settings.max_profiles)

    # Periodic tasks

    def tick(self) -> None:
        """Register profiles whose event was lost, evict if needed, and recycle freed blocks."""
        self._identity.collect_unannounced()
        self._evictor.make_room(self._settings)
        self._monitor.pool.recycle()

    async def adopt_if_needed(self) -> None:
        """Adopt running threads if some calls are not being monitored."""
        await self._adopter.adopt_if_needed(self._settings)

    async def expire(self) -> None:
        """Drop the profiles of files that are gone."""
        await self._expiry.sweep(self._settings)
