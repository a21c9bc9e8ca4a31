"""Saving the kernel's profiles, while monitoring goes on."""

import asyncio
import functools
import time
from collections.abc import Callable

from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.profiles.catalog import Catalog, Entry
from ebph.daemon.workers import DISK_SECONDS, Worker, finishes
from ebph.errors import EbphError, reason
from ebph.kernel.profiles import Profiles
from ebph.model.state import FileId
from ebph.store.directory import Store
from ebph.store.folder import DamagedError
from ebph.store.format import Stored

_FILES_AT_ONCE = 64
# Until the disk has shown itself quick, so that a slow one is not taken for a hung one.
_FILES_AT_FIRST = 8
_QUICK_SECONDS = 0.5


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
        self._next: asyncio.Task[int] | None = None
        """The save that has not begun yet, which all who ask meanwhile share."""
        self._counts_too = False
        self._on_disk_since: float | None = None
        self._parting: dict[int, Stored] = {}
        self.last_save: float | None = None

    async def save(self, *, counts_too: bool = True) -> int:
        """Bring the store up to date, and return how many files were written.

        Without `counts_too`, profiles that have only counted calls are left for the next save.
        A disk that hangs raises EbphError as a full one does, and the save goes on if it recovers.
        """
        self._counts_too |= counts_too or bool(self._outputs.health.problem["profiles"])
        save = self._next = self._next or asyncio.create_task(self._save_in_turn())
        while not await finishes(save, max(0, self._patience_left())):
            if self._patience_left() <= 0:
                raise self._failure("it does not answer", "see whether its file system hangs")
        return save.result()

    def shelve(self, entry: Entry) -> None:
        """Have the next save write a profile as it is now, though it is about to be dropped."""
        self._catalog.shelved[entry.executable.file] = entry.executable
        if not self._is_saved(entry):
            self._parting[entry.executable.key] = self._catalog.copy_of(entry)

    async def unshelve(self, file: FileId) -> Stored | None:
        """The profile that is on disk alone for a file, if there is one and it can be read."""
        if not (shelved := self._catalog.shelved.pop(file, None)):
            return None
        read = functools.partial(self._store.read, shelved.key)
        try:
            stored = self._parting.get(shelved.key) or await self._worker.run(read)
        except DamagedError:
            return None
        return stored if stored.executable.file == file else None

    def _patience_left(self) -> float:
        now = time.monotonic()
        return DISK_SECONDS - (now - (self._on_disk_since or now))

    def _failure(self, cause: str, remedy: str) -> EbphError:
        problem = f"cannot save profiles in {self._store.directory}: {cause}"
        self._outputs.health.problem["profiles"] = problem
        return EbphError(problem, f"The old files are whole; {remedy}.")

    async def _save_in_turn(self) -> int:
        async with self._lock:
            self._next, counts_too, self._counts_too = None, self._counts_too, False
            try:
                written = await self._save(counts_too=counts_too)
            except OSError as error:
                raise self._failure(reason(error), "make room or mend the disk") from None
            if counts_too:
                self._outputs.health.problem["profiles"] = None
                self.last_save = round(time.time(), 3)
            return written

    def _is_saved(self, entry: Entry, *, counts_too: bool = True) -> bool:
        if not entry.saved or entry.saved[0] != entry.executable:
            return False
        saved, now = entry.saved[1], self._profiles.version(entry.ref)
        return saved == (now if counts_too else now._replace(calls=saved.calls))

    async def _save(self, *, counts_too: bool) -> int:
        catalog = self._catalog
        obsolete = set(catalog.obsolete_keys)
        await self._write_parting()
        changed = [
            each
            async for each in paced(catalog)
            if each.ref and not self._is_saved(each, counts_too=counts_too)
        ]
        # A profile that gave up its key is written before its old file is overwritten.
        changed.sort(
            key=lambda entry: not entry.saved or entry.saved[0].key == entry.executable.key
        )
        done, at_once = 0, _FILES_AT_FIRST
        while batch := changed[done : done + at_once]:
            began = time.monotonic()
            await self._write(batch)
            done += len(batch)
            quick = time.monotonic() - began < _QUICK_SECONDS
            at_once = _FILES_AT_ONCE if quick else _FILES_AT_FIRST
        # What is merged into a profile that is not on disk yet waits for the next save.
        in_use = {entry.saved[0].key for entry in catalog if entry.saved}
        if unused := (obsolete & catalog.obsolete_keys) - in_use:
            await self._on_disk(lambda: self._store.remove(unused))
        catalog.obsolete_keys -= obsolete
        return len(changed)

    async def _write_parting(self) -> None:
        for key, stored in list(self._parting.items()):
            if key not in self._catalog.by_key:
                await self._on_disk(functools.partial(self._store.write, [stored]))
                self._catalog.obsolete_keys.discard(key)
            if self._parting[key] is stored:
                del self._parting[key]

    async def _write(self, entries: list[Entry]) -> None:
        marks, copies = {}, []
        async for entry in paced(entries):
            if entry.ref:
                marks[entry] = entry.executable, self._profiles.version(entry.ref)
                copies.append(self._catalog.copy_of(entry))
        await self._on_disk(lambda: self._store.write(copies))
        for entry, mark in marks.items():
            if entry.saved and entry.saved[0].key != mark[0].key:
                self._catalog.obsolete_keys.add(entry.saved[0].key)
            entry.saved = mark
            if entry.ref or mark[0].key in self._parting:
                # An older profile may just have given up this file.
                self._catalog.obsolete_keys.discard(mark[0].key)
            else:  # dropped while its file was being written
                self._catalog.obsolete_keys.add(mark[0].key)

    async def _on_disk(self, job: Callable[[], None]) -> None:
        self._on_disk_since = time.monotonic()
        try:
            await self._worker.run(job)
        finally:
            self._on_disk_since = None
