"""Keeping the folder of baselines in step with the daemon."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ebph.daemon.baselines.catalog import Catalog
from ebph.daemon.baselines.programs import NewPrograms
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.workers import DISK_SECONDS, Worker, within
from ebph.errors import EbphError, reason
from ebph.store import baselines, members, programs
from ebph.store.baselines import BaselineStore, key_of
from ebph.store.folder import DamagedError, replace_files

_FILES_AT_ONCE = 64
_Result = TypeVar("_Result")


class Saver:
    """Loads baselines once, and then writes those that changed."""

    def __init__(
        self, folder: Path, catalog: Catalog, new_programs: NewPrograms, outputs: Outputs
    ) -> None:
        self._store = BaselineStore(folder)
        self._catalog = catalog
        self._programs = new_programs
        self._outputs = outputs
        self._worker = Worker("baselines")
        self._saving = asyncio.Lock()
        self._programs_version: int | None = None
        self._members: dict[int, str] = {}

    def load(self, is_open: Callable[[int | None], bool]) -> dict[int, str]:
        """Read what was saved. Returns the workloads of processes that have run on since.

        A departure is kept only if `is_open` holds for the ID of its incident.
        """
        store, counts = self._store, self._outputs.health.counts
        for key in store.saved_keys():
            try:
                baseline = store.read(key)
            except DamagedError as error:
                counts["baselines_damaged"] += 1
                self._outputs.say("warning", f"The baseline {store.report_damage(key, error)}.")
                continue
            if workload := self._catalog.add(baseline):
                workload.saved_version = baseline.version
                workload.last_alive = baseline.last_use()
                baseline.forget_unless_open(is_open)
        if (known := self._read("programs that the host has run", programs.read)) is not None:
            self._programs.known, self._programs_version = known, known.version
        return self._read("processes of each workload", members.read) or {}

    async def save(self, names_by_pid: dict[int, str] | None) -> int:
        """Write what changed, and return how many baselines had. A failure raises EbphError.

        Without `names_by_pid`, only baselines are written.
        """
        async with self._saving:
            try:
                written = await self._write_changes(names_by_pid)
            except OSError as error:
                problem = f"cannot save baselines in {self._store.directory}: {reason(error)}"
                self._outputs.health.problem["baselines"] = problem
                raise EbphError(problem, "They are kept in memory, and tried again.") from None
            self._outputs.health.problem["baselines"] = None
            return written

    async def _write_changes(self, names_by_pid: dict[int, str] | None) -> int:
        catalog, known = self._catalog, self._programs.known
        changed = [it for it in catalog if it.saved_version != it.baseline.version]
        for start in range(0, len(changed), _FILES_AT_ONCE):
            versions, files = {}, list[tuple[object, bytes]]()
            async for workload in paced(changed[start : start + _FILES_AT_ONCE]):
                baseline = workload.baseline
                versions[workload] = baseline.version
                files.append((key_of(baseline.name), baselines.encode(baseline)))
            await self._write(files)
            for workload, version in versions.items():
                workload.saved_version = version
        if removed := set(catalog.removed):
            await self._on_disk(lambda: self._store.remove(map(key_of, removed)))
            catalog.removed -= removed
        if names_by_pid is None:
            return len(changed)
        if self._programs_version != (version := known.version):
            await self._write([(programs.FILE_NAME, programs.encode(known))])
            self._programs_version = version
        if self._members != names_by_pid:
            content = await self._worker.run(members.encode, names_by_pid)
            await self._write([(members.FILE_NAME, content)])
            self._members = names_by_pid
        return len(changed)

    async def _write(self, files: list[tuple[object, bytes]]) -> None:
        await self._on_disk(lambda: replace_files(self._store.directory, files))

    async def _on_disk(self, job: Callable[[], None]) -> None:
        def prepared_job() -> None:
            self._store.prepare()
            job()

        await within(DISK_SECONDS, self._store.directory, self._worker.run(prepared_job))

    def _read(self, subject: str, read: Callable[[Path], _Result]) -> _Result | None:
        try:
            return read(self._store.directory)
        except DamagedError as error:
            message = f"The list of the {subject} is damaged, and begins anew: {error}."
            self._outputs.say("warning", message)
            return None
