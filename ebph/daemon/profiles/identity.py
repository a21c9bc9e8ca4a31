"""Which file is this? Enters new profiles in the catalog, and settles what they inherit.

The kernel has already guessed, from a file's place and size, so that its first calls are checked.
Here the file is hashed, off the main thread, and model/succession.py puts a wrong guess right.
"""

import asyncio
import dataclasses
import os

from ebph.daemon.outputs import Outputs, now
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry, usual_key
from ebph.daemon.profiles.patterns import matcher
from ebph.daemon.workers import Worker
from ebph.host.mounts import Mounts
from ebph.kernel.events import Sighting
from ebph.kernel.monitor import Monitor
from ebph.model import succession
from ebph.model.pairs import PairTable
from ebph.model.state import NAMELESS, State, awaited_file
from ebph.model.succession import Correction
from ebph.settings.fields import Settings
from ebph.store.format import Executable
from ebph.wire import events

NAMELESS_PATH = "(nameless)"
_TRAIL_KEPT = 6


def _same_inode(path: str | None, other: str | None) -> bool:
    try:
        return bool(path and other and os.path.samefile(path, other))
    except OSError:
        return False


class Identity:
    """Keeps the catalog in step with the files that the kernel announces."""

    def __init__(
        self, monitor: Monitor, catalog: Catalog, outputs: Outputs, settings: Settings
    ) -> None:
        self._monitor = monitor
        self._profiles = monitor.profiles
        self._catalog = catalog
        self._outputs = outputs
        self._mounts = Mounts()
        self._worker = Worker("hash")
        self._hashing: dict[Entry, asyncio.Task[None]] = {}
        self._unannounced: set[int] = set()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Take up new settings."""
        self._on_replace = settings.on_replace
        self.excludes = matcher(settings.exclude)

    def exclude(self, entry: Entry) -> None:
        """Stop watching a file. What was saved of its profile stays on disk."""
        self._profiles.exclude(entry.executable.file)
        self._catalog.drop(entry, keep_file=True)

    def entry_for(self, ref: int) -> Entry | None:
        """The entry of a profile, even if the event that tells of its file was lost."""
        ref = ref if ref in self._catalog.by_ref else self._profiles.follow(ref)
        return self._catalog.by_ref.get(ref) or (self._register(ref, None, 0) if ref else None)

    def collect_unannounced(self) -> None:
        """Enter the profiles that have gone unannounced since the last call."""
        lagging = len(self._profiles) != len(self._catalog)
        unknown = set(self._profiles.refs()) - self._catalog.by_ref.keys() if lagging else set()
        for ref in unknown & self._unannounced:
            if self._profiles.ref_of(self._profiles.origin(ref).file) == ref:
                self._register(ref, None, 0)
            else:  # two CPUs made a profile for one file, and this one lost
                self._profiles.discard(ref)
        self._unannounced = unknown

    def sighted(self, ref: int, sighting: Sighting, pid: int) -> None:
        """Take in a file that is new to the kernel side, or whose name or metadata changed."""
        entry = self._catalog.by_ref.get(ref)
        if not entry:
            self._register(ref, sighting, pid)
            return
        before = entry.executable
        self._place(entry, sighting)
        if self.excludes(entry.executable):
            self.exclude(entry)
        elif before.ctime != sighting.ctime or not before.sha256:
            self.examine(entry, pid)

    def examine(self, entry: Entry, pid: int = 0, parent: Entry | None = None) -> None:
        """Hash a profile's file in the background, and act on the result."""
        if entry not in self._hashing and entry.executable.file.device:
            self._hashing[entry] = asyncio.create_task(self._examine(entry, pid, parent))

    def is_being_hashed(self, entry: Entry) -> bool:
        """Whether a profile may yet be changed by the hash of its file."""
        return entry in self._hashing

    async def wait_for_hashes(self, seconds: float) -> None:
        """Wait for the files that are being hashed, for some seconds at most."""
        if self._hashing:
            await asyncio.wait(self._hashing.values(), timeout=seconds)

    def _register(self, ref: int, sighting: Sighting | None, pid: int) -> Entry | None:
        if not self._profiles.exists(ref):
            return None
        origin = self._profiles.origin(ref)
        if self._profiles.ref_of(origin.file) != ref:
            return None
        path = NAMELESS_PATH if origin.file == NAMELESS else os.fsdecode(origin.name)
        entry = self._catalog.add(ref, Executable(usual_key(origin.file), origin.file, path))
        displaced = self._place(entry, sighting) if sighting else None
        parent = self._catalog.by_ref.get(origin.parent) or displaced
        if self.excludes(entry.executable):
            self.exclude(entry)
            return None
        if not parent:
            self._report_created(entry)
        self.examine(entry, pid, parent)
        return entry

    def _place(self, entry: Entry, sighting: Sighting) -> Entry | None:
        """Record a sighting, and return the entry whose file was in that place before."""
        executable = entry.executable
        self._catalog.update(entry, ctime=sighting.ctime)
        entry.trail = list(dict.fromkeys(sighting.trail + entry.trail))[:_TRAIL_KEPT]
        if executable.file == NAMELESS or not sighting.path or not sighting.inner_path:
            return None
        if sighting.deleted:  # though still running: the place is another file's now
            self._catalog.update(entry, path=sighting.path)
            return None
        location = self._mounts.locate(executable.file.st_dev, sighting.inner_path, sighting.path)
        before = self._catalog.by_location.get(location or "")
        if location == executable.location or not _same_inode(location, executable.location):
            self._catalog.move(entry, sighting.path, location)
        return before if before is not entry else None

    async def _examine(self, entry: Entry, pid: int, parent: Entry | None) -> None:
        try:
            ctime = None
            while entry.ref and ctime != entry.executable.ctime:
                executable, ctime = entry.executable, entry.executable.ctime
                paths = [executable.location] if executable.location else []
                paths += [f"/proc/{pid}/exe", f"/proc/{pid}/root{executable.path}", executable.path]
                commands = self._monitor.commands
                digest = await self._worker.run(
                    files.content_hash, commands, executable.file, paths
                )
                if entry.ref:
                    self._hashed(entry, digest, parent, pid)
                parent = None
        finally:
            del self._hashing[entry]

    def _hashed(self, entry: Entry, digest: str | None, parent: Entry | None, pid: int) -> None:
        """Settle what a file's profile starts from, now that its content is known."""
        before, replaced = entry.executable, None
        self._catalog.update(entry, sha256=digest or before.sha256)
        if parent:
            replaced = self._succeed(entry, parent)
        elif digest and before.sha256 not in (None, digest):
            # Rewritten with the same size and the old mtime put back, so it kept its profile.
            replaced = before
            if not succession.inherits(self._on_replace, same_content=False):
                self.refill(entry, State(), PairTable())
        if digest:
            self._take_waiting_import(entry, digest)
        if replaced:
            self._report_replaced(entry, replaced, pid)

    def _succeed(self, entry: Entry, parent: Entry) -> Executable | None:
        """Have a file follow the one that had its place. Returns that, if their contents differ."""
        while parent.merged_into:
            parent = parent.merged_into
        digest = entry.executable.sha256
        same_content = digest is not None and digest == parent.executable.sha256
        copied = self._profiles.origin(entry.ref).inherited
        correction = succession.correction(
            self._on_replace, same_content=same_content, copied=copied
        )
        if correction is Correction.EMPTY:
            self.refill(entry, State(), PairTable())
        elif correction is Correction.COPY_PREDECESSOR and parent.ref:
            self.refill(entry, *self._catalog.learning_of(parent))
        if not same_content:
            self._report_created(entry)
            return parent.executable
        if parent.ref:
            self._catalog.drop(parent, into=entry)
        return None

    def _take_waiting_import(self, entry: Entry, digest: str) -> None:
        catalog = self._catalog
        if waiting := catalog.by_ref.get(self._profiles.ref_of(awaited_file(digest))):
            learnings = catalog.learning_of(entry), catalog.learning_of(waiting)
            self.refill(entry, *succession.with_import(*learnings))
            catalog.drop(waiting, into=entry)

    def refill(self, entry: Entry, state: State, pairs: PairTable) -> bool:
        """Replace what a profile has learnt, and tell whether there was memory for it."""
        state = dataclasses.replace(state, response=self._profiles.state(entry.ref).response)
        ref = self._profiles.load(entry.executable.file, state, pairs, entry.executable.ctime)
        if ref:
            self._catalog.rebind(entry, ref)
        else:
            message = f"no memory is left to set up the profile of {entry.executable.path}"
            self._outputs.say("error", f"{message}. Raise max_profiles.")
        return bool(ref)

    def _report_created(self, entry: Entry) -> None:
        created: events.ProfileEvent = {"type": "profile_created", "time": now(), **entry.names()}
        self._outputs.emit(created)

    def _report_replaced(self, entry: Entry, old: Executable, pid: int) -> None:
        replaced: events.ExecutableReplaced = {
            "type": "executable_replaced",
            "time": now(),
            **entry.names(),
            "pid": pid,
            "sha256": entry.executable.sha256,
            "old_key": str(old.key),
            "old_sha256": old.sha256,
            "inherited": succession.inherits(self._on_replace, same_content=False),
            "status": self._profiles.state(entry.ref).status.value,
        }
        self._outputs.emit(replaced)
