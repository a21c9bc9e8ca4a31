"""Tells `Storage` which profiles have changed, and which profile files are obsolete."""

from ebph.daemon.pacing import paced
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.storage import Scope, Unsaved
from ebph.daemon.workers import Worker
from ebph.kernel.profiles import Profiles, Version
from ebph.model.state import FileId
from ebph.store.directory import ProfileFolder
from ebph.store.format import Executable, StoredProfile, encode
from ebph.store.reading import DamagedError
from ebph.store.state import Row


class ProfileSource:
    """Finds the profiles that changed, and gives access to those that are only on disk."""

    def __init__(self, folder: ProfileFolder, profiles: Profiles, catalog: Catalog) -> None:
        self._folder = folder
        self._profiles = profiles
        self._catalog = catalog
        self._reader = Worker("profiles")
        self._leaving: dict[int, StoredProfile] = {}
        """Profiles that were removed from the kernel before their final state was saved."""

    def keep_on_disk(self, entry: Entry) -> None:
        """Snapshot a profile that is about to be dropped, so that the next save writes it."""
        self._catalog.on_disk_only[entry.executable.file] = entry.executable
        if not self._is_saved(entry, with_counts=True):
            self._leaving[entry.executable.key] = self._catalog.copy_of(entry)

    async def take_from_disk(self, file: FileId) -> StoredProfile | None:
        """A file's profile that exists only on disk, if there is one and it can be read."""
        if not (executable := self._catalog.on_disk_only.pop(file, None)):
            return None
        key = executable.key
        try:
            stored = self._leaving.get(key) or await self._reader.run(self._folder.read, key)
        except DamagedError:
            return None
        return stored if stored.executable.file == file else None

    async def unsaved(self, scope: Scope) -> Unsaved | None:
        """The content of each profile file that must be written, or None if it must be removed."""
        if scope < Scope.COMMAND:
            return None
        catalog, with_counts = self._catalog, scope >= Scope.PERIODIC
        obsolete, leaving = set(catalog.obsolete_keys), dict(self._leaving)
        contents = {
            key: encode(stored)
            async for key, stored in paced(leaving.items())
            if key not in catalog.by_key
        }
        versions: dict[Entry, tuple[Executable, Version]] = {}
        async for entry in paced(catalog):
            if entry.ref and not self._is_saved(entry, with_counts=with_counts):
                versions[entry] = entry.executable, self._profiles.version(entry.ref)
                contents[entry.executable.key] = encode(catalog.copy_of(entry))
        in_use = {entry.saved[0].key for entry in catalog if entry.saved and entry not in versions}
        former = {entry.saved[0].key for entry in versions if entry.saved}
        removed = (obsolete | former) - in_use - contents.keys() - self._leaving.keys()
        rows: dict[Row, Row | None] = {(str(key),): (None,) for key in removed}
        rows |= {(str(key),): (content,) for key, content in contents.items()}

        def on_saved() -> None:
            catalog.obsolete_keys -= obsolete | contents.keys()
            for entry, version in versions.items():
                entry.saved = version
                key, file = version[0].key, version[0].file
                if not entry.ref and file not in catalog.on_disk_only:  # it was dropped meanwhile
                    catalog.obsolete_keys.add(key)
            for key, stored in leaving.items():
                if self._leaving.get(key) is stored:
                    del self._leaving[key]

        return Unsaved("pending_profiles", rows, on_saved) if rows or obsolete or leaving else None

    def _is_saved(self, entry: Entry, *, with_counts: bool) -> bool:
        if not entry.saved or entry.saved[0] != entry.executable:
            return False
        saved, now = entry.saved[1], self._profiles.version(entry.ref)
        return saved == (now if with_counts else now._replace(calls=saved.calls))
