"""The commands that export and import profiles and baselines."""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

from ebph.daemon.api.workload_rows import statuses
from ebph.daemon.baselines import Baselines
from ebph.daemon.dispatch import Dispatcher
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Profiles
from ebph.daemon.storage import Storage
from ebph.daemon.turns import Turns
from ebph.daemon.workers import Worker, in_thread
from ebph.errors import EbphError, UsageError
from ebph.host.architecture import ARCHITECTURE
from ebph.model.baselines.baseline import Baseline
from ebph.store import baselines as stored_baselines
from ebph.store import bundle
from ebph.store.format import StoredProfile, decode, encode
from ebph.text import counted, valid_unicode
from ebph.wire import replies
from ebph.wire.protocol import LongText
from ebph.wire.requests import Request, absolute_path, target, workload_name, workload_target
from ebph.wire.workloads import status_in_words

# An import is added on top of what a new file inherits, so it waits for the file's hash.
_NEW_FILES_SECONDS = 60
_OTHER_FILES_SECONDS = 2
_EXPORT_BATCH = 32
_IMPORT_BATCH = 256
_IMPORT_BATCH_BYTES = 8 << 20
_FOREIGN = (
    "it was learnt on {there}, so paths that differ on {here}, such as those of libraries, "
    "will be new accesses"
)


def _as_text(profiles: list[StoredProfile]) -> str:
    return b"".join(map(encode, profiles)).decode()


def _decode_some(records: Iterator[bytes]) -> list[StoredProfile]:
    """Decode the next batch of profiles, which is limited in number and in size."""
    profiles, size = [], 0
    for stored in map(decode, records):
        profiles.append(stored)
        size += len(stored.pairs.train) + len(stored.pairs.test)
        if size >= _IMPORT_BATCH_BYTES or len(profiles) >= _IMPORT_BATCH:
            break
    return profiles


def _decode_baseline(record: bytes, name: str | None) -> tuple[Baseline, str]:
    """Decode a baseline for import, renamed to `name` if given. Also returns its architecture."""
    baseline, architecture = stored_baselines.decode_with_architecture(record)
    if name and name.endswith(".service"):
        baseline.workload_kind = "unit"
    elif name and name.startswith("job:"):
        baseline.workload_kind = "job"
    elif name and baseline.workload_kind in ("unit", "job"):
        baseline.workload_kind = "tree" if name.startswith("/") else "container"
    return bundle.portable(baseline, valid_unicode(name or baseline.name)), architecture


def _chosen(merged: bundle.Merged, to: str | None, workload: str | None) -> bundle.Merged:
    """The records to import. With `to` or `workload`, there must be exactly one of that kind."""
    hint = "Export one alone, or join them first with `ebph-admin merge --as-one`."
    if to is not None:
        if (count := len(merged.profiles)) != 1:
            raise UsageError(f"--to takes the profile of one program, and these are {count}", hint)
        return merged._replace(baselines=[])
    if workload is not None:
        if (count := len(merged.baselines)) != 1:
            raise UsageError(f"--workload takes one baseline, and these are {count}", hint)
        return merged._replace(profiles=[])
    return merged


def _summary(
    profiles: list[replies.ImportOutcome], baselines: list[replies.BaselineOutcome]
) -> str:
    """The message for an import. Raises EbphError if everything was skipped."""
    named = [(row["path"], row["outcome"]) for row in profiles]
    named += [(row["workload"], row["outcome"]) for row in baselines]
    done = [not row["is_skipped"] for row in (*profiles, *baselines)]
    if named and not any(done):
        raise EbphError("{} was {}".format(*named[0]), "Nothing was changed.")
    counts = [counted(sum(done[: len(profiles)]), "profile")] if profiles or not baselines else []
    counts += [counted(sum(done[len(profiles) :]), "baseline")] if baselines else []
    return f"Imported {' and '.join(counts)}, and skipped {done.count(False)}"


@dataclass(frozen=True)
class TransferCommands:
    """Handles `export` and `import`."""

    _profiles: Profiles
    _baselines: Baselines
    _dispatcher: Dispatcher
    _storage: Storage
    _turns: Turns
    _worker: Worker = field(default_factory=lambda: Worker("transfer"))

    async def export(self, request: Request) -> replies.Export:
        """One profile as a file's text; or with `all`, every baseline and every hashed profile."""
        profiles = self._profiles
        if request.get("all") is not True:
            copy = profiles.copy_of(await profiles.find.by_target(*target(request)))
            content = await self._worker.run(_as_text, [copy])
            return {"profiles": 1, "baselines": 0, "left_out": 0, "content": content}
        entries, parts, count, left_out = profiles.entries(), [], 0, 0
        for start in range(0, len(entries), _EXPORT_BATCH):
            present = [entry for entry in entries[start : start + _EXPORT_BATCH] if entry.ref]
            copies = [profiles.copy_of(entry) for entry in present if entry.executable.sha256]
            count, left_out = count + len(copies), left_out + len(present) - len(copies)
            parts.append(await self._worker.run(_as_text, copies))
        baselines = self._baselines.all()
        parts += [await self._baseline_as_text(baseline) async for baseline in paced(baselines)]
        text = LongText([bundle.heading(count, len(baselines)).decode(), *parts])
        return {
            "profiles": count,
            "baselines": len(baselines),
            "left_out": left_out,
            "content": cast(str, text),
        }

    async def export_baseline(self, request: Request) -> replies.Export:
        """One workload's baseline, as a file's text."""
        baseline = self._baselines.find(workload_target(request))
        content = await self._baseline_as_text(baseline)
        return {"profiles": 0, "baselines": 1, "left_out": 0, "content": content}

    async def import_(self, request: Request) -> replies.Imported:
        """Import the profiles and baselines in some files. All are checked before any change."""
        names = request.get("files")
        if not isinstance(names, list) or not names:
            raise UsageError("import needs files", "Give a list of absolute paths.")
        paths = [absolute_path(name) for name in names]
        to = None if request.get("to") is None else absolute_path(request["to"])
        workload = None if request.get("workload") is None else workload_name(request["workload"])
        if to and workload:
            raise UsageError("import takes one destination", "Give --to or --workload.")
        for path in filter(None, [*paths, to]):  # a hung path must not block the transfer worker
            await in_thread(path, functools.partial(os.path.exists, path))
        merged = _chosen(await self._worker.run(bundle.merge_files, paths), to, workload)
        refs = await self._enrol(merged.profiles, to)
        await self._dispatcher.catch_up(_NEW_FILES_SECONDS if refs else _OTHER_FILES_SECONDS)
        rows: list[replies.ImportOutcome] = []
        async with self._turns.take("import"):
            with self._storage.transaction():
                async for some in self._decoded(merged.profiles):
                    imports = [(stored, refs.get(index, [])) for index, stored in some]
                    rows += await self._profiles.add_imports(imports, to)
                baselines = [await self._add_baseline(it, workload) for it in merged.baselines]
        return {"message": _summary(rows, baselines), "profiles": rows, "baselines": baselines}

    async def _baseline_as_text(self, baseline: Baseline) -> str:
        copy = baseline.copy_as(baseline.name)
        return (await self._worker.run(stored_baselines.encode, copy)).decode()

    async def _add_baseline(self, record: bytes, workload: str | None) -> replies.BaselineOutcome:
        """Merge a baseline into the one named `workload`, or into the one with its own name.

        If there is none, add it as a new baseline.
        """
        if workload:
            with suppress(EbphError):
                workload = self._baselines.find(workload).name
        imported, architecture = await self._worker.run(_decode_baseline, record, workload)
        name = imported.name
        try:
            outcome = self._merge(imported, is_renamed=bool(workload))
        except EbphError as error:
            return {"workload": name, "outcome": f"skipped: {error.message}", "is_skipped": True}
        row: replies.BaselineOutcome = {"workload": name, "outcome": outcome, "is_skipped": False}
        if architecture != ARCHITECTURE.name:
            row["warning"] = _FOREIGN.format(there=architecture, here=ARCHITECTURE.name)
        return row

    def _merge(self, imported: Baseline, *, is_renamed: bool) -> str:
        """Add a baseline, and return the outcome in words. If it is skipped, raise EbphError."""
        if not (own := self._baselines.get(imported.name)):
            self._baselines.add(imported)
            kinds = imported.kinds_that_are("open")
            remark = f"; {', '.join(kinds)} open" if kinds else ""
            return f"waiting: no workload of that name has run here yet{remark}"
        if own.locked:
            raise EbphError("its baseline here is locked")
        if own.workload_kind != imported.workload_kind and not is_renamed:
            raise EbphError(f"here that name is a {own.workload_kind}'s, so give --workload")
        try:
            own.merge(imported)
        except ValueError as error:
            raise EbphError(str(error)) from None
        self._baselines.changed(own)
        return status_in_words(statuses(own))

    async def _enrol(self, records: list[bytes], to: str | None) -> dict[int, list[int]]:
        """Create profiles for the records' programs. Returns their refs, by record index."""
        found = {}
        async for some in self._decoded(records):
            for index, stored in some:
                if refs := await self._profiles.enrol_for_import(stored, to):
                    found[index] = refs
                await asyncio.sleep(0)
        return found

    async def _decoded(
        self, records: list[bytes]
    ) -> AsyncIterator[list[tuple[int, StoredProfile]]]:
        """Decode records in batches. Each profile comes with its record's index."""
        remaining, index = iter(records), 0
        while some := await self._worker.run(_decode_some, remaining):
            yield list(enumerate(some, index))
            index += len(some)
