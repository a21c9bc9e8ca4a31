"""The daemon's index of the profiles in the kernel: which file each is for, and its key."""

import dataclasses
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from ebph.daemon.profiles.patterns import matcher
from ebph.inspection import names_of
from ebph.kernel.profiles import Profiles, Version
from ebph.model.merger import Learning
from ebph.model.state import NAMELESS, FileId
from ebph.model.succession import MAX_ALIASES
from ebph.settings.fields import Settings
from ebph.store.format import Executable, StoredProfile
from ebph.wire.events import ProfileIfKnown
from ebph.wire.replies import ProfileName

_OWN_COMMANDS = (
    "ebphd",
    "ebph-admin",
    "ebph-bench",
    "ebph-ps",
    "ebph-replay",
    "ebph-top",
    "ebph-watch",
)


@dataclasses.dataclass(eq=False, slots=True)
class Entry:
    """One profile. `ref` identifies it in the kernel, and is 0 once it has been dropped."""

    ref: int
    executable: Executable
    lineage_keys: list[int] = dataclasses.field(default_factory=list)
    """The map keys under which a file that replaces this one will find this profile."""
    saved: tuple[Executable, Version] | None = None
    """The file and the version of the profile that were last saved."""
    merged_into: "Entry | None" = None
    retry_seconds: float = 0
    """How long to wait before hashing its file again, if that fails."""
    warned_of_version: bool = False

    def names(self) -> ProfileName:
        """How events and lists refer to the profile."""
        return names_of(self.executable)


def name_if_known(entry: Entry | None) -> ProfileIfKnown:
    """The profile's names for an event, or nulls if the profile has been deleted."""
    return {**entry.names()} if entry else {"key": None, "comm": None, "path": None}


def derived_key(file: FileId) -> int:
    """The key of a file that its device and inode do not identify. The top bit is set."""
    digest = hashlib.sha256(repr(tuple(file)).encode()).digest()
    return int.from_bytes(digest[:8], "big") | 1 << 63


def usual_key(file: FileId) -> int:
    """A file's key: (device << 32) + inode, where that is unambiguous."""
    if file.inode >> 32 or file.volume:
        return derived_key(file)
    return (file.st_dev << 32) + file.inode


class Catalog:
    """Entries by ref, by key, and by where their files are."""

    def __init__(self, profiles: Profiles, settings: Settings) -> None:
        self._profiles = profiles
        self.by_ref: dict[int, Entry] = {}
        self.by_key: dict[int, Entry] = {}
        self.by_location: dict[str, Entry] = {}
        """The profile of the newest file that was seen at each location."""
        self.by_alias: dict[str, Entry] = {}
        self._by_name: dict[str, set[Entry]] = {}
        self.obsolete_keys: set[int] = set()
        """Files on disk to remove at the next save."""
        self.on_disk_only: dict[FileId, Executable] = {}
        """Files whose profiles are only on disk, because they are excluded or did not fit."""
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Apply the `protect` setting. Call `review_protection` on each profile afterwards."""
        own = [f"*/{name}" for name in _OWN_COMMANDS]
        if settings.scripts == "interpreter":  # ebpH's commands then use Python's profile
            own.append(os.path.realpath(sys.executable))
        self._protects = matcher(settings.protect, own)

    def review_protection(self, entry: Entry) -> None:
        """Allow responses to a profile, unless its path is unknown or listed in `protect`."""
        if entry.ref:
            executable = entry.executable
            known = executable.path.startswith("/") or executable.file == NAMELESS
            self._profiles.set_may_respond(entry.ref, known and not self._protects(executable))

    def __iter__(self) -> Iterator[Entry]:
        return iter(list(self.by_ref.values()))

    def __len__(self) -> int:
        return len(self.by_ref)

    def learning_of(self, entry: Entry) -> Learning:
        """A copy of a profile's state and pairs."""
        return self._profiles.state(entry.ref), self._profiles.pairs(entry.ref)

    def copy_of(self, entry: Entry) -> StoredProfile:
        """A snapshot of a profile, in the form that is saved."""
        return StoredProfile(entry.executable, *self.learning_of(entry), time.time_ns())

    def add(self, ref: int, executable: Executable) -> Entry:
        """Add a profile. If an older file has the same key, the older file gets a derived key."""
        holder = self.by_key.pop(executable.key, None)
        if holder:
            key = derived_key(holder.executable.file)
            self.update(holder, key=key)
            self.by_key[key] = holder
        entry = self.by_ref[ref] = self.by_key[executable.key] = Entry(ref, executable)
        self.review_protection(entry)
        self._by_name.setdefault(executable.name, set()).add(entry)
        if executable.location:
            existing = self.by_location.get(executable.location)
            if not existing or existing.executable.seen_at <= executable.seen_at:
                self.by_location[executable.location] = entry
        for alias in executable.aliases:
            self.remove_alias(alias)
            self.by_alias[alias] = entry
        self._profiles.aliases.point(executable.aliases, ref)
        return entry

    def update(self, entry: Entry, **changes: Any) -> None:
        """Change fields of a profile's `Executable`."""
        self._unindex_name(entry)
        entry.executable = dataclasses.replace(entry.executable, **changes)
        self._by_name.setdefault(entry.executable.name, set()).add(entry)
        self.review_protection(entry)

    def move(self, entry: Entry, path: str, location: str | None, seen_at: int) -> None:
        """Record where a profile's file was seen, and when."""
        self._unindex_location(entry)
        self.update(entry, path=path, location=location, seen_at=seen_at, missing_since=0)
        if location:
            self.by_location[location] = entry

    def add_alias(self, entry: Entry, alias: str) -> None:
        """Move an alias to a profile. Past MAX_ALIASES, the profile's oldest alias is removed."""
        if self.by_alias.get(alias) is entry:
            return
        self.remove_alias(alias)
        if len(entry.executable.aliases) >= MAX_ALIASES:
            self.remove_alias(entry.executable.aliases[0])
        self.update(entry, aliases=(*entry.executable.aliases, alias))
        self.by_alias[alias] = entry
        self._profiles.aliases.point([alias], entry.ref)

    def remove_alias(self, alias: str) -> None:
        """Remove an alias from the profile that has it, if any."""
        if holder := self.by_alias.pop(alias, None):
            kept = tuple(each for each in holder.executable.aliases if each != alias)
            self.update(holder, aliases=kept)
            self._profiles.aliases.remove(alias)

    def link(self, entry: Entry, successor: Entry) -> None:
        """Record a profile's successor. A successor at the same location also gets the aliases."""
        if entry.executable.location == successor.executable.location:
            for alias in entry.executable.aliases:
                self.add_alias(successor, alias)
        else:
            self.update(entry, heir_at=successor.executable.location)
        self.update(successor, heir_at=None)

    def named(self, name: str) -> list[Entry]:
        """The profiles of files with the given base name."""
        return list(self._by_name.get(name, ()))

    def successor_of(self, entry: Entry) -> Entry | None:
        """The profile of the newest file at this one's location, or else at its `heir_at`."""
        places = entry.executable.location, entry.executable.heir_at
        holders = [self.by_location.get(place) for place in places if place]
        return next((each for each in holders if each and each is not entry), None)

    def chain_of(self, entry: Entry) -> list[Entry]:
        """A profile followed by all its successors, in order."""
        chain = [entry]
        while (successor := self.successor_of(chain[-1])) and successor not in chain:
            chain.append(successor)
        return chain

    def predecessors_of(self, entry: Entry) -> list[Entry]:
        """The profiles that this one has succeeded, directly or indirectly."""
        followed = (each for each in self if each is not entry and self.successor_of(each))
        return [each for each in followed if entry in self.chain_of(each)]

    def is_superseded(self, entry: Entry) -> bool:
        """Whether a profile's file has been replaced by another at the same location."""
        location = entry.executable.location
        return bool(location) and self.by_location.get(location or "", entry) is not entry

    def rebind(self, entry: Entry, ref: int) -> None:
        """Give an entry another profile in the kernel, and move its threads there."""
        self._profiles.discard(entry.ref, successor=ref)
        self._profiles.set_lineage_keys(entry.lineage_keys, ref)
        self._profiles.aliases.point(entry.executable.aliases, ref)
        self.by_ref[ref] = self.by_ref.pop(entry.ref)
        entry.ref = ref
        self.review_protection(entry)

    def drop(self, entry: Entry, *, into: Entry | None = None, keep_file: bool = False) -> None:
        """Delete a profile. Its threads move to the profile `into`, if that is given."""
        self._profiles.clear_lineage_keys(entry.lineage_keys, entry.ref)
        self._profiles.discard(entry.ref, successor=into.ref if into else 0)
        del self.by_ref[entry.ref], self.by_key[entry.executable.key]
        self._unindex_location(entry)
        for alias in entry.executable.aliases:
            self.remove_alias(alias)
        self._unindex_name(entry)
        entry.ref, entry.merged_into = 0, into
        if entry.saved and not keep_file:
            self.obsolete_keys.add(entry.saved[0].key)

    def _unindex_name(self, entry: Entry) -> None:
        same_name = self._by_name[entry.executable.name]
        same_name.remove(entry)
        if not same_name:
            del self._by_name[entry.executable.name]

    def _unindex_location(self, entry: Entry) -> None:
        if self.by_location.get(entry.executable.location or "") is entry:
            del self.by_location[entry.executable.location or ""]
