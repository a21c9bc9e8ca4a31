"""Finding the profile that a request or an incident names, or saying why there is none."""

import contextlib
import os
from dataclasses import dataclass
from typing import NamedTuple

from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import pace
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry, usual_key
from ebph.daemon.profiles.identity import Identity
from ebph.daemon.profiles.patterns import compiled
from ebph.daemon.workers import StuckError, in_thread
from ebph.errors import EbphError
from ebph.kernel.commands import Answer
from ebph.kernel.monitor import Monitor
from ebph.kernel.profiles import EXCLUDED
from ebph.settings.fields import Settings
from ebph.store.format import Executable
from ebph.text import listing, shown_as, unescaped
from ebph.wire import replies

_CANDIDATES_SHOWN = 8
_BRIEF_WAIT_SECONDS = 1


class Target(NamedTuple):
    """How a request names a profile, with the result of looking up its path."""

    kind: str
    value: str | int
    comm: str | None
    """The bare name that was typed. It is tried if the path has no profile."""
    found: Answer | None = None
    real_path: str = ""


def _is_on_host(entry: Entry) -> bool:
    return entry.executable.location == entry.executable.path


@dataclass
class Lookup:
    """Finds a profile's entry, or raises an EbphError that says why there is none."""

    _monitor: Monitor
    _catalog: Catalog
    _identity: Identity
    _outputs: Outputs
    _settings: Settings

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._settings = settings

    async def by_target(self, kind: str, value: str | int, comm: str | None = None) -> Entry:
        """Find a profile by `path`, `key` or `tid`. A path falls back to the name `comm`."""
        return self.resolve(await self.look_at(kind, value, comm))

    async def look_at(self, kind: str, value: str | int, comm: str | None = None) -> Target:
        """The first step of `by_target`: look up the path, which may wait for a disk."""
        if not isinstance(value, str):
            return Target(kind, value, comm)

        def look() -> Target:
            real = value
            with contextlib.suppress(ValueError, OSError, RecursionError):
                real = os.path.realpath(value)
            return Target(kind, value, comm, files.identify(self._monitor.commands, value), real)

        target = await in_thread(value, look, on_host=True)
        await pace()
        return target

    def resolve(self, target: Target) -> Entry:
        """The second step of `by_target`: find the profile, without waiting."""
        if isinstance(target.value, str):
            entry = self._by_path(target) or self._by_comm(target.comm) or self._by_mask(target)
            if not entry:
                raise self._why_none(target)
            return entry
        return self._by_key(target.value) if target.kind == "key" else self._by_tid(target.value)

    async def has_other_file(self, entry: Entry) -> bool:
        """Whether a different file is now at a profile's location, even if it has not run."""
        if not (place := entry.executable.location):
            return False
        try:
            commands = self._monitor.commands
            found = await in_thread(
                place,
                lambda: files.identify(commands, place),
                _BRIEF_WAIT_SECONDS,
                tries=1,
                on_host=True,
            )
        except StuckError:
            return False
        return found is not None and found.file != entry.executable.file

    def by_incident(self, incident: replies.Incident) -> list[Entry]:
        """The profile that an incident came from, and its successors, with the newest last."""
        catalog, origin = self._catalog, self._origin_of(incident)
        if not origin:
            for unloaded in catalog.on_disk_only.values():
                if unloaded.path == incident["path"]:
                    raise self._why_not_loaded(unloaded)
            hint = "Nothing was changed. If it happens again, accept that incident."
            raise EbphError(f"the profile of {incident['path']} is gone", hint)
        chain, file = catalog.chain_of(origin), origin.executable
        if origin.names()["path"] != incident["path"] and _is_on_host(origin):  # the file was moved
            chain += [each for each in self._at_path(incident["path"]) if _is_on_host(each)]
        places = {entry.executable.location for entry in chain} - {None}
        between = [
            each
            for each in catalog
            if each.executable.location in places and each.executable.seen_at > file.seen_at
        ]
        chain.sort(key=lambda entry: not catalog.is_superseded(entry))
        return [each for each in between if each not in chain] + chain

    def _origin_of(self, incident: replies.Incident) -> Entry | None:
        """An incident's own profile or, if that is gone, its successor if there is no doubt."""
        key, sha256, when = int(incident["key"]), incident["sha256"], incident["time"] * 1e9
        at_path = self._at_path(incident["path"])
        same = {each for each in self._catalog if sha256 and each.executable.sha256 == sha256}

        def had_key(entry: Entry) -> bool:  # a new file can reuse the inode and the key
            return key in (entry.executable.key, usual_key(entry.executable.file))

        if own := sorted(filter(had_key, at_path), key=lambda entry: entry not in same):
            return own[0]
        if moved := [each for each in same if had_key(each) and each.executable.file.mtime < when]:
            return moved[0]
        # Other mount namespaces have other programs at the same path.
        nearby = [each for each in at_path if _is_on_host(each) != bool(incident["container"])]
        nearby = nearby or ([] if incident["container"] else at_path)
        successors = [each for each in nearby if each in same]
        successors = successors or [each for each in nearby if each.executable.seen_at > when]
        places = {entry.executable.location or entry for entry in successors}
        return (
            min(successors, key=lambda each: each.executable.seen_at) if len(places) == 1 else None
        )

    def _at_path(self, path: str) -> list[Entry]:
        """The profiles with this path, except imports that are still waiting for their file."""
        spellings = path, unescaped(path)
        return [
            each
            for each in self._catalog
            if each.executable.path in spellings and not each.executable.file.is_awaited
        ]

    def _by_key(self, key: int) -> Entry:
        if entry := self._catalog.by_key.get(key):
            return entry
        for file in self._catalog.on_disk_only.values():
            if file.key == key:
                raise self._why_not_loaded(file)
        raise EbphError(f"no profile has the key {key}", "See `ebph-ps -p`.")

    def _by_tid(self, tid: int) -> Entry:
        thread = next((each for each in self._monitor.threads() if each.tid == tid), None)
        if not thread:
            raise EbphError(f"no watched thread has the ID {tid}", "See `ebph-ps -t`.")
        if entry := self._identity.entry_for(thread.ref):
            return entry
        program = f"the program of thread {tid}"
        with contextlib.suppress(OSError):
            program = os.readlink(f"/proc/{tid}/exe")
        if self._pattern_for(program):
            raise self._excluded(program)
        if thread.excluded:
            raise self._excluded(f"the program of thread {tid}")
        raise EbphError(f"thread {tid} has no profile", self._how_to_get_one())

    def _by_path(self, target: Target) -> Entry | None:
        """The profile of the file now at a path, or else of the last file seen there.

        The path may be on the host or in a container. If several containers have it, this raises
        EbphError.
        """
        found, real = target.found, target.real_path
        if found and (entry := self._identity.entry_for(self._monitor.profiles.ref_of(found.file))):
            return entry
        if entry := self._catalog.by_location.get(real):
            return entry
        named = [each for each in self._catalog if each.executable.path == real and not found]
        return self._only(named, f"the path {target.value}")

    def _by_comm(self, comm: str | None) -> Entry | None:
        if comm is None:
            return None
        is_called = shown_as(comm)
        named = [each for each in self._catalog if is_called(each.executable.name)]
        return self._only(named, f"the name {comm}")

    def _by_mask(self, target: Target) -> Entry | None:
        """The profile whose path or name matches what was typed once its secrets are masked."""
        typed = target.comm or str(target.value)
        paths = self._outputs.masks.shown_as(typed, (it.executable.path for it in self._catalog))
        named = [each for each in self._catalog if each.executable.path in paths] if paths else []
        return self._only(named, f"the name {typed}")

    def _only(self, entries: list[Entry], shared: str) -> Entry | None:
        """The only match, preferring files that have not been replaced. Raises if ambiguous."""
        entries = [each for each in entries if not self._catalog.is_superseded(each)] or entries
        if len(entries) > 1:
            first, rest = entries[:_CANDIDATES_SHOWN], entries[_CANDIDATES_SHOWN:]
            shown = ["{path} (key {key})".format_map(entry.names()) for entry in first]
            shown += [f"{len(rest)} more"] if rest else []
            message = f"{len(entries)} profiles have {shared}: {listing(shown, len(shown))}"
            raise EbphError(message, "Name one with --key.")
        return next(iter(entries), None)

    def _why_none(self, target: Target) -> EbphError:
        found, comm, real = target.found, target.comm, target.real_path
        if found and (found.ref == EXCLUDED or self._pattern_for(real)):
            return self._excluded(real)
        is_called = shown_as(comm) if comm else None
        for file in self._catalog.on_disk_only.values():
            if real in (file.path, file.location) or (is_called and is_called(file.name)):
                return self._why_not_loaded(file)
        if found:
            return EbphError(f"there is no profile for {target.value}", self._how_to_get_one())
        if comm:
            hint = "See `ebph-ps -p`. A number needs --key or --tid, and a workload --workload."
            return EbphError(f"there is no profile for {comm}, nor a program of that name", hint)
        message = f"there is no profile for {target.value}, nor a file there"
        return EbphError(message, "See `ebph-ps -p`.")

    def _why_not_loaded(self, file: Executable) -> EbphError:
        if self._identity.excludes(file):
            return self._excluded(file.path)
        message = f"the profile of {file.path} is on disk, and did not fit in the table"
        return EbphError(message, "Raise max_profiles, and restart.")

    def _how_to_get_one(self) -> str:
        if len(self._monitor.profiles) >= self._settings.max_profiles:
            return "The profile table is full: raise max_profiles."
        hint = "A program gets one when it first runs in scope; see `ebph-ps -p`."
        if self._settings.scripts == "interpreter":
            hint += " A script has its interpreter's, as the setting `scripts` says."
        return hint

    def _pattern_for(self, path: str) -> str | None:
        return compiled(self._settings.exclude).matching(path)

    def _excluded(self, program: str) -> EbphError:
        if pattern := self._pattern_for(program):
            message = f"{program} is excluded by the pattern {pattern}, so it has no profile"
        else:
            message = f"{program} was excluded when it last ran, so it has no profile"
        return EbphError(message, "To watch it, change the setting `exclude`.")
