"""Adding imported profiles to the matching programs. An import never removes pairs."""

import asyncio

from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Catalog, Entry, usual_key
from ebph.daemon.profiles.identity import Identity
from ebph.daemon.workers import Worker
from ebph.errors import EbphError
from ebph.kernel.monitor import Monitor
from ebph.kernel.profiles import EXCLUDED
from ebph.model import succession
from ebph.model.state import awaited_file
from ebph.store.format import Executable, StoredProfile
from ebph.text import valid_unicode
from ebph.wire.replies import ImportOutcome

_NO_PROFILE_HINT = (
    "Name an executable that `exclude` does not list, and check that the profile table has room."
)


def _outcome(executable: Executable, outcome: str) -> ImportOutcome:
    path, key = valid_unicode(executable.path), str(executable.key)
    return {"path": path, "key": key, "outcome": outcome, "is_skipped": False}


def _skipped(executable: Executable, why: str) -> ImportOutcome:
    return {**_outcome(executable, f"skipped: {why}"), "is_skipped": True}


class Importer:
    """Imports in two steps: `enrol`, and then `add` once the enrolled files are hashed."""

    def __init__(self, monitor: Monitor, catalog: Catalog, identity: Identity) -> None:
        self._commands = monitor.commands
        self._profiles = monitor.profiles
        self._catalog = catalog
        self._identity = identity
        self._worker = Worker("import", on_host=True)

    async def enrol(self, imported: StoredProfile, to: str | None) -> list[int]:
        """Create profiles for the programs that an import applies to, and return their refs.

        That is the program at `to`. Without `to`, it is the program at the import's own path, if
        its hash matches.
        """
        executable = imported.executable
        if to is not None:
            paths, sha256 = {to}, None
        elif sha256 := executable.sha256:
            paths = {executable.path, executable.location or executable.path}
        else:
            return []
        refs = [
            await self._worker.run(files.enrol, self._commands, path, sha256)
            for path in paths
            if path.startswith("/")
        ]
        return [ref for ref in refs if ref not in (0, EXCLUDED)]

    async def add(
        self, imports: list[tuple[StoredProfile, list[int]]], to: str | None, max_profiles: int
    ) -> list[ImportOutcome]:
        """Add each import to the profiles that its refs name.

        Without `to`, also add it to every profile whose file has the same hash.
        """
        by_hash: dict[str | None, list[Entry]] = {}
        for entry in self._catalog:
            by_hash.setdefault(entry.executable.sha256, []).append(entry)
        outcomes = []
        for imported, refs in imports:
            sha256 = imported.executable.sha256
            entries = by_hash.get(sha256, []) if sha256 and to is None else []
            entries = [*entries, *filter(None, map(self._identity.entry_for, refs))]
            entries = [entry for entry in dict.fromkeys(entries) if entry.ref]
            if entries:
                for entry in entries:  # thousands of files can have the same content
                    if entry.ref:
                        outcomes.append(self._add_to(entry, imported))
                    await asyncio.sleep(0)
            elif to is not None:
                raise EbphError(f"{to} cannot have a profile", _NO_PROFILE_HINT)
            elif sha256:
                outcomes.append(self._add_waiting(imported, sha256, max_profiles))
            else:
                refusal = "it has no content hash, so give --to"
                outcomes.append(_skipped(imported.executable, refusal))
            await asyncio.sleep(0)  # let kernel events be handled during a long import
        return outcomes

    def _add_to(self, entry: Entry, imported: StoredProfile) -> ImportOutcome:
        own = self._catalog.learning_of(entry)
        if not succession.takes_imports(own[0]):
            return _skipped(entry.executable, "its profile here is locked")
        state, pairs = succession.with_import(own, (imported.state, imported.pairs))
        if not self._identity.inheritance.refill(entry, state, pairs):
            return _skipped(entry.executable, "no memory is left")
        return _outcome(entry.executable, state.status.value)

    def _add_waiting(
        self, imported: StoredProfile, sha256: str, max_profiles: int
    ) -> ImportOutcome:
        file, state = awaited_file(sha256), succession.awaiting_file(imported.state)
        executable = Executable(usual_key(file), file, imported.executable.path, sha256=sha256)
        room = len(self._profiles) < max_profiles
        if not (ref := room and self._profiles.load(file, state, imported.pairs, 0)):
            return _skipped(executable, "the table is full")
        self._catalog.add(ref, executable)
        return _outcome(executable, "waiting: no file with its content has run here yet")
