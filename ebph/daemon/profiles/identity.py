"""Which file is this? Enters new profiles in the catalog, and settles what they inherit.

The kernel has already guessed, from a file's place and size, so that its first calls are checked.
Here the file is hashed, off the main thread, and a wrong guess is put right.
"""

import asyncio
import dataclasses
import os

from ebph.daemon.outputs.events import Outputs
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry, matcher, usual_key
from ebph.daemon.workers import Worker
from ebph.host.mounts import Mounts
from ebph.kernel.events import Sighting
from ebph.kernel.monitor import Monitor
from ebph.model.pairs import PairTable
from ebph.model.state import NAMELESS, State, awaited_file
from ebph.settings.fields import Settings
from ebph.store.format import Executable

NAMELESS_PATH = "(nameless)"
_TRAIL_KEPT = 6


def _same_inode(path: str | None, other: str | None) -> bool:
    try:
        return bool(path and other and os.path.samefile(path, other))
    except OSError:
        return False


class Registrar:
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
        self._inherit = settings.on_replace == "inherit"
        self.excludes = matcher(settings.exclude)

    def exclude(self, entry: Entry) -> None:
        """Stop watching a file. What was saved of its profile stays on disk."""
        self._profiles.exclude(entry.executable.file)
        self._catalog.drop(entry, keep_file=True)

    def entry_for(self, ref: int) -> Entry | None:
        """The entry of a profile, even if the kernel's word of its file was lost."""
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
        """The kernel saw a file that is new, or whose name or metadata changed."""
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

    def is_settled(self, entry: Entry) -> bool:
        """Whether nothing about the entry waits for a hash."""
        return entry not in self._hashing

    async def settle(self, seconds: float) -> None:
        """Wait a while for the files that are being hashed."""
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
            self._outputs.emit("profile_created", **entry.names())
        self.examine(entry, pid, parent)
        return entry

    def _place(self, entry: Entry, sighting: Sighting) -> Entry | None:
        """Record a sighting, and return the entry whose file was in that place before."""
        executable = entry.executable
        self._catalog.update(entry, ctime=sighting.ctime)
        entry.trail = list(dict.fromkeys(sighting.trail + entry.trail))[:_TRAIL_KEPT]
        if executable.file == NAMELESS or not sighting.path or not sighting.inner_path:
            return None
        if sighting.ctime == 1:  # deleted, though still running: the place is another file's now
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
        before = entry.executable
        self._catalog.update(entry, sha256=digest or before.sha256)
        if parent:
            while parent.merged_into:
                parent = parent.merged_into
            self._succeed(entry, parent, pid)
        elif digest and before.sha256 not in (
            None,
            digest,
        ):  # same size, and the old mtime put back
            if not self._inherit:
                self.refill(entry, State(), PairTable())
            self._report_replaced(entry, before, pid)
        if digest and (
            imported := self._catalog.by_ref.get(self._profiles.ref_of(awaited_file(digest)))
        ):
            self.refill(
                entry, self._profiles.state(imported.ref), self._profiles.pairs(imported.ref)
            )
            self._catalog.drop(imported, into=entry)

    def _succeed(self, entry: Entry, parent: Entry, pid: int) -> None:
        digest = entry.executable.sha256
        same_content = digest is not None and digest == parent.executable.sha256
        copied = self._profiles.origin(entry.ref).inherited
        if not (same_content or self._inherit):
            if copied:
                self.refill(entry, State(), PairTable())
        elif not copied and parent.ref:
            self.refill(entry, self._profiles.state(parent.ref), self._profiles.pairs(parent.ref))
        if not same_content:
            self._outputs.emit("profile_created", **entry.names())
            self._report_replaced(entry, parent.executable, pid)
        elif parent.ref:
            self._catalog.drop(parent, into=entry)

    def refill(self, entry: Entry, state: State, pairs: PairTable) -> bool:
        """Replace what a profile has learnt, and tell whether there was memory for it."""
        state = dataclasses.replace(state, response=self._profiles.state(entry.ref).response)
        ref = self._profiles.load(entry.executable.file, state, pairs, entry.executable.ctime)
        if ref:
            self._catalog.rebind(entry, ref)
        else:
            message = f"no memory is left to set up the profile of {entry.executable.path}"
            self._outputs.emit("error", message=f"{message}. Raise max_profiles.")
        return bool(ref)

    def _report_replaced(self, entry: Entry, old: Executable, pid: int) -> None:
        self._outputs.emit(
            "executable_replaced",
            **entry.names(),
            pid=pid,
            sha256=entry.executable.sha256,
            old_key=str(old.key),
            old_sha256=old.sha256,
            inherited=self._inherit,
            status=self._profiles.state(entry.ref).status.value,
        )
