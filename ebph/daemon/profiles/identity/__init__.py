"""Adds new profiles to the catalog, and tracks their files as they move or are replaced.

The kernel side guesses a new file's predecessor from its location and size, so that its first calls
are checked. This package then hashes the file in a worker thread, and corrects a wrong guess.
"""

import asyncio
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from ebph.daemon.outputs import Outputs
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry, usual_key
from ebph.daemon.profiles.identity.hashing import Hasher
from ebph.daemon.profiles.identity.inheritance import Inheritance
from ebph.daemon.profiles.identity.predecessors import NOW_EXCLUDED, Predecessors
from ebph.daemon.profiles.identity.replacements import Replacements
from ebph.daemon.profiles.patterns import matcher
from ebph.daemon.profiles.saving import ProfileSource
from ebph.host.mounts import Mounts, paths_in_other_namespaces
from ebph.kernel.events import FileEvent, FileLocation
from ebph.kernel.monitor import Monitor
from ebph.kernel.profiles import EXCLUDED
from ebph.model.state import NAMELESS
from ebph.settings.fields import Settings
from ebph.store.format import Executable

NAMELESS_PATH = "(nameless)"
_MAX_LINEAGE_KEYS = 6
"""Past this, a profile's oldest keys are removed from the kernel's map."""
_MAX_QUEUED_JOBS = 8
"""For one file. Past this, a new job replaces the last one in the queue."""
_PREDECESSOR_SECONDS = 60
_LONGEST_RETRY_SECONDS = 3600


class _Job(NamedTuple):
    """A queued request to examine a file."""

    received_at: int
    event: FileEvent | None = None
    is_new: bool = False
    predecessor: Entry | None = None
    guessed_by_alias: bool = False
    """The file inherited through an alias, which may now belong to another program."""


def _paths_to(executable: Executable, event: FileEvent | None) -> Iterator[str]:
    """Paths that may lead to a file, the likeliest first. Its process may have exited."""
    if executable.location:
        yield executable.location
    if event:
        yield f"/proc/{event.pid}/exe"
        yield from (f"/proc/{pid}/root{executable.path}" for pid in (event.pid, event.ppid))
    yield executable.path
    if not executable.location and event and event.location.inner_path:
        yield from paths_in_other_namespaces(executable.file.st_dev, event.location.inner_path)


class Identity:
    """Keeps the catalog in step with the files that the kernel announces."""

    def __init__(
        self,
        monitor: Monitor,
        catalog: Catalog,
        saver: ProfileSource,
        outputs: Outputs,
        settings: Settings,
    ) -> None:
        self._profiles = monitor.profiles
        self._catalog = catalog
        self._saver = saver
        self._outputs = outputs
        self._mounts = Mounts()
        self._hasher = Hasher(monitor.commands)
        self._predecessors = Predecessors(monitor, catalog, outputs)
        self._replacements = Replacements(monitor, outputs)
        self.inheritance = Inheritance(
            monitor.profiles, catalog, outputs, self._replacements, settings.on_replace
        )
        self._jobs: dict[Entry, list[_Job]] = {}
        self._tasks: dict[Entry, asyncio.Task[None]] = {}
        self._unannounced: set[int] = set()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self.inheritance.on_replace = settings.on_replace
        self.excludes = matcher(settings.exclude)

    def exclude(self, entry: Entry, *, keep_on_disk: bool = True) -> None:
        """Stop monitoring a file at its current location. Optionally keep its saved profile."""
        if keep_on_disk:
            self._saver.keep_on_disk(entry)
        self._profiles.exclude(entry.executable.file, next(iter(entry.lineage_keys), 0))
        self._catalog.drop(entry, keep_file=True)

    def entry_for(self, ref: int) -> Entry | None:
        """The entry for a ref. If the profile's file event was lost, this registers it."""
        ref = ref if ref in self._catalog.by_ref else self._profiles.follow(ref)
        return self._catalog.by_ref.get(ref) or (self._register(ref, None) if ref else None)

    def collect_unannounced(self) -> None:
        """Register the profiles that still have no file event since the previous call."""
        lagging = len(self._profiles) != len(self._catalog)
        unknown = set(self._profiles.refs()) - self._catalog.by_ref.keys() if lagging else set()
        for ref in unknown & self._unannounced:
            if self._profiles.ref_of(self._profiles.origin(ref).file) == ref:
                self._register(ref, None)
            else:  # two CPUs created a profile for one file, and this is the unused one
                self._profiles.discard(ref)
        self._unannounced = unknown

    def on_file(self, event: FileEvent) -> None:
        """Handle a file that is new to the kernel side, or whose name or metadata changed."""
        if entry := self._catalog.by_ref.get(event.ref):
            self._queue(entry, _Job(time.time_ns(), event))
        elif event.ref == EXCLUDED:
            self._predecessors.check_excluded(event.location)
        else:
            self._register(event.ref, event)

    def examine(self, entry: Entry) -> None:
        """Hash a profile's file in the background, and act on the result."""
        self._queue(entry, _Job(time.time_ns()))

    async def note_path(self, entry: Entry, path: str) -> None:
        """Record a link that an administrator used to name a program, as if it was run that way."""
        if path not in self._catalog.by_alias and path not in self._catalog.by_location:
            await self._predecessors.by_name(entry, path)

    def is_being_hashed(self, entry: Entry) -> bool:
        """Whether a profile's file is still being examined, which may change the profile."""
        return entry in self._jobs

    async def wait_for_hashes(self, seconds: float) -> None:
        """Wait up to `seconds` for pending hashes and package lookups."""
        deadline = time.monotonic() + seconds
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=seconds)
        await self._replacements.wait(max(deadline - time.monotonic(), 0))

    def _register(self, ref: int, event: FileEvent | None) -> Entry | None:
        if not self._profiles.exists(ref):
            return None
        origin = self._profiles.origin(ref)
        if self._profiles.ref_of(origin.file) != ref:
            return None
        path = NAMELESS_PATH if origin.file == NAMELESS else os.fsdecode(origin.name)
        executable = Executable(usual_key(origin.file), origin.file, path)
        guess = self._catalog.by_ref.get(self._profiles.follow(origin.parent))
        entry, displaced, by_alias = self._catalog.add(ref, executable), None, False
        if event:
            reported = event.location
            self._catalog.update(entry, run_by=event.uid)
            if guess and guess.executable.aliases:
                by_alias = set(guess.lineage_keys).isdisjoint(reported.lineage_keys)
            displaced = self._move(entry, reported, self._note(entry, reported), time.time_ns())
        predecessor = displaced if by_alias else guess or displaced
        if self.excludes(entry.executable):
            if not self._exclude_after_exec(entry) and event:
                self._predecessors.check_excluded(event.location)
            return None
        if not predecessor and not by_alias:
            self.inheritance.report_created(entry)
        self._queue(entry, _Job(time.time_ns(), event, True, predecessor, by_alias))
        return entry

    def _note(self, entry: Entry, reported: FileLocation) -> str | None:
        """Record a file's ctime and lineage keys, and return the daemon's path to the file."""
        self._catalog.update(entry, ctime=reported.ctime)
        lineage_keys = list(dict.fromkeys(reported.lineage_keys + entry.lineage_keys))
        self._profiles.clear_lineage_keys(lineage_keys[_MAX_LINEAGE_KEYS:], entry.ref)
        entry.lineage_keys = lineage_keys[:_MAX_LINEAGE_KEYS]
        if not reported.path or not reported.inner_path or reported.deleted:
            return None
        device = entry.executable.file.st_dev
        return self._mounts.locate(device, reported.inner_path, reported.path)

    def _move(
        self, entry: Entry, reported: FileLocation, location: str | None, received_at: int
    ) -> Entry | None:
        """Record a file's new location, and return the entry that was there before, if any."""
        if entry.executable.file == NAMELESS or not reported.path:
            return None
        if reported.deleted:  # still running, but its path may now belong to another file
            self._catalog.update(entry, path=reported.path)
            return None
        before = self._catalog.by_location.get(location or "")
        if before and received_at < before.executable.seen_at <= time.time_ns():
            return None  # a newer file took the location while this job was queued
        # Prefer the host's path: any user can mount one of the host's programs at a path that
        # `exclude` or `protect` lists.
        is_of_host = before is not None and location and before.executable.path == location
        path = location if is_of_host and location else reported.path
        self._catalog.move(entry, path, location, received_at)
        return before if before is not entry else None

    def _queue(self, entry: Entry, job: _Job) -> None:
        if entry.executable.file.is_placeholder:
            return
        if entry not in self._jobs:
            self._jobs[entry] = []
            self._tasks[entry] = asyncio.create_task(self._run_jobs(entry))
        self._jobs[entry][_MAX_QUEUED_JOBS - 1 :] = [job]

    async def _run_jobs(self, entry: Entry) -> None:
        try:
            while entry.ref and self._jobs[entry]:
                job = self._jobs[entry].pop(0)
                await (self._examine_new if job.is_new else self._examine_known)(entry, job)
        finally:
            del self._jobs[entry], self._tasks[entry]

    async def _examine_new(self, entry: Entry, job: _Job) -> None:
        event, predecessors = job.event, self._predecessors
        saved = await self._saver.take_from_disk(entry.executable.file)
        previous_target = await predecessors.by_launch_name(entry, event) if event else None
        predecessor = (
            job.predecessor
            or previous_target
            or await predecessors.by_repointed_link(entry)
            or await predecessors.by_version(entry)
        )
        if entry.ref and job.guessed_by_alias and not predecessor:
            self.inheritance.disinherit(entry)
            self.inheritance.report_created(entry)
        digest = await self._hash(entry, event, urgent=predecessor is not None)
        if predecessor and (unsettled := self._tasks.get(predecessor)):
            await asyncio.wait([unsettled], timeout=_PREDECESSOR_SECONDS)
        if not entry.ref:
            return
        replaced = None
        if saved:
            self.inheritance.restore(entry, (saved.state, saved.pairs))
            replaced = saved.executable if saved.executable.sha256 not in (None, digest) else None
        elif predecessor:
            replaced = self.inheritance.settle_new(entry, predecessor)
        self._conclude(entry, event, replaced)

    async def _examine_known(self, entry: Entry, job: _Job) -> None:
        before, event = entry.executable, job.event
        displaced = previous_target = None
        if event:
            location = self._note(entry, event.location)
            if location == before.location or not await self._predecessors.is_still_in_place(entry):
                if entry.ref:
                    displaced = self._move(entry, event.location, location, job.received_at)
            elif location and entry.ref and location in self._catalog.by_location:  # a hard link
                previous_target = self._predecessors.by_alias(entry, location)
            if entry.ref and self.excludes(entry.executable):
                self._exclude_after_exec(entry)
            previous_target = (
                await self._predecessors.by_launch_name(entry, event) or previous_target
            )
        replaced = None
        if before.ctime != entry.executable.ctime or not before.sha256:
            digest = await self._hash(entry, event, urgent=bool(before.sha256))
            if entry.ref and digest and before.sha256 not in (None, digest):
                self.inheritance.settle_rewritten(entry)
                replaced = before
        if entry.ref and (predecessor := displaced or previous_target):
            moved, pid = displaced is not None, event.pid if event else 0
            self.inheritance.settle_known(entry, predecessor, moved=moved, pid=pid)
        if entry.ref:
            self._conclude(entry, event, replaced)

    async def _hash(self, entry: Entry, event: FileEvent | None, *, urgent: bool) -> str | None:
        """Hash a file. If it cannot be opened, retry at a later exec, with exponential backoff.

        A file that exists only in another mount namespace can be opened only while a process is in
        that namespace. Such failures count in `hashes_missed`.
        """
        paths = _paths_to(entry.executable, event)
        digest = await self._hasher.digest(entry, paths, urgent=urgent)
        if entry.ref and digest:
            self._catalog.update(entry, sha256=digest)
        elif entry.ref and entry.executable.file.size <= files.MAX_HASHED_BYTES:
            if not entry.executable.location:  # otherwise it was just removed or replaced
                self._outputs.health.counts["hashes_missed"] += 1
            asyncio.get_running_loop().call_later(entry.retry_seconds, self._ask_again, entry)
            entry.retry_seconds = min(2 * entry.retry_seconds + 0.1, _LONGEST_RETRY_SECONDS)
        return digest

    def _ask_again(self, entry: Entry) -> None:
        if entry.ref:
            self._profiles.ask_for_path(entry.ref)

    def _conclude(self, entry: Entry, event: FileEvent | None, old: Executable | None) -> None:
        if entry.executable.sha256:
            self.inheritance.take_waiting_import(entry, entry.executable.sha256)
        if old:
            self.inheritance.report_replaced(entry, old, event.pid if event else 0)

    def _exclude_after_exec(self, entry: Entry) -> bool:
        """Exclude a file that ran at a path in `exclude`.

        If it was normal or locked, log a warning and return True.
        """
        status = self._profiles.status(entry.ref)
        if status.testing:
            message = NOW_EXCLUDED.format(status.value, entry.executable.path)
            self._outputs.say("warning", message, user=entry.executable.run_by)
        self.exclude(entry, keep_on_disk=status.testing or entry.saved is not None)
        return status.testing
