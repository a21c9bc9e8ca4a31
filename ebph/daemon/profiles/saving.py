"""Saving the kernel's profiles, while monitoring goes on."""

import asyncio
import time

from ebph.daemon.outputs import Outputs
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.workers import Worker
from ebph.errors import EbphError, reason
from ebph.kernel.profiles import Profiles
from ebph.store.directory import Store

_FILES_AT_ONCE = 64


class Saver:
    """Writes the profiles that changed, and no others."""

    def __init__(
        self, store: Store, profiles: Profiles, catalog: Catalog, outputs: Outputs
    ) -> None:
        self._store = store
        self._profiles = profiles
        self._catalog = catalog
        self._outputs = outputs
        self._worker = Worker("save")
        self._lock = asyncio.Lock()
        self.last_save: float | None = None

    async def save(self) -> int:
        """Bring the store up to date, and return how many files were written."""
        async with self._lock:
            known_problem = self._outputs.health.problem["profiles"]
            try:
                written = await self._save()
            except OSError as error:
                problem = f"cannot save profiles in {self._store.directory}: {reason(error)}"
                failure = EbphError(problem, "The old files are whole; make room or mend the disk.")
                if problem != known_problem:
                    self._outputs.say("error", str(failure))
                self._outputs.health.problem["profiles"] = problem
                raise failure from None
            if known_problem:
                self._outputs.say("daemon", "Profiles are being saved again")
            self._outputs.health.problem["profiles"] = None
            self.last_save = round(time.time(), 3)
            return written

    def _is_saved(self, entry: Entry) -> bool:
        return entry.saved == (entry.executable, self._profiles.version(entry.ref))

    async def _save(self) -> int:
        catalog = self._catalog
        obsolete = set(catalog.obsolete_keys)
        changed = [entry for entry in catalog if not self._is_saved(entry)]
        # A profile that gave up its key is written before its old file is overwritten.
        changed.sort(
            key=lambda entry: not entry.saved or entry.saved[0].key == entry.executable.key
        )
        for start in range(0, len(changed), _FILES_AT_ONCE):
            await self._write([entry for entry in changed[start:][:_FILES_AT_ONCE] if entry.ref])
        # What is merged into a profile that is not on disk yet waits for the next save.
        in_use = {entry.saved[0].key for entry in catalog if entry.saved}
        if obsolete - in_use:
            await self._worker.run(self._store.remove, obsolete - in_use)
        catalog.obsolete_keys -= obsolete
        return len(changed)

    async def _write(self, entries: list[Entry]) -> None:
        marks = [(entry.executable, self._profiles.version(entry.ref)) for entry in entries]
        await self._worker.run(self._store.write, list(map(self._catalog.copy_of, entries)))
        for entry, mark in zip(entries, marks, strict=True):
            if entry.saved and entry.saved[0].key != mark[0].key:
                self._catalog.obsolete_keys.add(entry.saved[0].key)
            entry.saved = mark
            if entry.ref:  # an older profile may just have given up this file
                self._catalog.obsolete_keys.discard(mark[0].key)
            else:  # dropped while its file was being written
                self._catalog.obsolete_keys.add(mark[0].key)
