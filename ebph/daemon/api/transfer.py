"""The commands that take profiles out, and bring them in."""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Iterator
from typing import cast

from ebph.daemon.dispatch import Dispatcher
from ebph.daemon.profiles import Profiles
from ebph.daemon.turns import Turns
from ebph.daemon.workers import Errands, Worker
from ebph.errors import EbphError, UsageError
from ebph.store import bundle
from ebph.store.format import Stored, decode, encode
from ebph.wire import replies
from ebph.wire.protocol import LongText
from ebph.wire.requests import Request, absolute_path, target

# An import must be added to what a new file inherits, which is known only once it is hashed.
_NEW_FILES_SECONDS = 60
_OTHER_FILES_SECONDS = 2
_EXPORTS_AT_ONCE = 32
_IMPORTS_AT_ONCE = 256
_TABLE_BYTES_AT_ONCE = 8 << 20


def _as_text(profiles: list[Stored]) -> str:
    return b"".join(map(encode, profiles)).decode()


def _decode_some(records: Iterator[bytes]) -> list[Stored]:
    """The next profiles, as many as may be in memory at once."""
    profiles, size = [], 0
    for stored in map(decode, records):
        profiles.append(stored)
        size += len(stored.pairs.train) + len(stored.pairs.test)
        if size >= _TABLE_BYTES_AT_ONCE or len(profiles) >= _IMPORTS_AT_ONCE:
            break
    return profiles


class TransferCommands:
    """Handles `export` and `import`."""

    def __init__(self, profiles: Profiles, dispatcher: Dispatcher, turns: Turns) -> None:
        self._profiles = profiles
        self._dispatcher = dispatcher
        self._turns = turns
        self._errands = Errands()
        self._worker = Worker("transfer")

    async def export(self, request: Request) -> replies.Export:
        """One profile, or all that can be found again by their content, as a file's text."""
        profiles = self._profiles
        if request.get("all") is not True:
            copy = profiles.copy_of(await profiles.find.by_target(*target(request)))
            content = await self._worker.run(_as_text, [copy])
            return {"profiles": 1, "left_out": 0, "content": content}
        entries, parts, count, left_out = profiles.entries(), [], 0, 0
        for start in range(0, len(entries), _EXPORTS_AT_ONCE):
            present = [entry for entry in entries[start : start + _EXPORTS_AT_ONCE] if entry.ref]
            copies = [profiles.copy_of(entry) for entry in present if entry.executable.sha256]
            count, left_out = count + len(copies), left_out + len(present) - len(copies)
            parts.append(await self._worker.run(_as_text, copies))
        text = LongText([bundle.heading(count).decode(), *parts])
        return {"profiles": count, "left_out": left_out, "content": cast(str, text)}

    async def import_(self, request: Request) -> replies.Imported:
        """Add the profiles in some files. Every file is checked before anything changes."""
        names = request.get("files")
        if not isinstance(names, list) or not names:
            raise UsageError("import needs files", "Give a list of absolute paths.")
        paths = [absolute_path(name) for name in names]
        to = None if request.get("to") is None else absolute_path(request["to"])
        for path in filter(None, [*paths, to]):  # one that hangs must not get hold of a worker
            await self._errands.run(path, functools.partial(os.path.exists, path))
        records, _ = await self._worker.run(bundle.merge_files, paths)
        if to is not None and len(records) != 1:
            message = f"--to takes the profile of one program, and these are {len(records)}"
            raise UsageError(message, "Join them first with `ebph-admin merge --as-one`.")
        refs = await self._enrol(records, to)
        await self._dispatcher.catch_up(_NEW_FILES_SECONDS if refs else _OTHER_FILES_SECONDS)
        rows: list[replies.ImportOutcome] = []
        done = 0
        async with self._turns.take("import"):
            async for some in self._decoded(records):
                imports = [(stored, refs.get(place, [])) for place, stored in some]
                outcomes = await self._profiles.add_imports(imports, to)
                done += sum(not row["outcome"].startswith("skipped") for row in outcomes)
                rows += outcomes
        if rows and not done:
            raise EbphError(f"{rows[0]['path']} was {rows[0]['outcome']}", "Nothing was changed.")
        await self._profiles.save_quietly()
        message = f"Imported {done} profiles, and skipped {len(rows) - done}"
        return {"message": message, "profiles": rows}

    async def _enrol(self, records: list[bytes], to: str | None) -> dict[int, list[int]]:
        """Give a profile to the programs that records are for: their refs, by a record's place."""
        found = {}
        async for some in self._decoded(records):
            for place, stored in some:
                if refs := await self._profiles.enrol_for_import(stored, to):
                    found[place] = refs
                await asyncio.sleep(0)
        return found

    async def _decoded(self, records: list[bytes]) -> AsyncIterator[list[tuple[int, Stored]]]:
        """The profiles in records, some at a time, each with its record's place."""
        remaining, place = iter(records), 0
        while some := await self._worker.run(_decode_some, remaining):
            yield list(enumerate(some, place))
            place += len(some)
