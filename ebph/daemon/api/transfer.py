"""The requests that take profiles out, and bring them in."""

import asyncio
import dataclasses
import os

from ebph.daemon.api.targets import SETTLE_SECONDS, Targets, absolute_path
from ebph.daemon.app import Daemon
from ebph.daemon.profiles import files
from ebph.daemon.profiles.catalog import Entry, usual_key
from ebph.daemon.workers import Worker
from ebph.errors import EbphError, UsageError
from ebph.host.files import handle
from ebph.kernel.commands import Commands
from ebph.model.merge import merge
from ebph.model.profile import Status
from ebph.model.state import Response, awaited_file
from ebph.store import bundle
from ebph.store.format import Executable, Stored
from ebph.text import valid_unicode
from ebph.wire.protocol import Json

_HASH_SECONDS = 60


def _enrol(commands: Commands, path: str, sha256: str | None = None) -> int:
    """The ref of the program at a path, if there is one, and if it has the content asked for."""
    found = files.identify(commands, path) if os.path.isfile(path) else None
    if not found or (sha256 and files.content_hash(commands, found.file, [path]) != sha256):
        return 0
    try:
        with handle(path) as fd:
            answer = commands.send("enrol", fd)
    except OSError:
        return 0
    return answer.ref if answer.file == found.file else 0


class Transfer:
    """An import adds to what a profile has; it never takes away."""

    def __init__(self, daemon: Daemon, targets: Targets) -> None:
        self._daemon = daemon
        self._targets = targets
        self._worker = Worker("transfer")

    async def export(self, request: Json) -> Json:
        """One profile, or all that can be found again by their content, as a file's text."""
        daemon, copies = self._daemon, []
        await daemon.registrar.settle(10 * SETTLE_SECONDS)
        if request.get("all") is True:
            for entry in daemon.catalog:
                if entry.ref and entry.executable.sha256:
                    copies.append(daemon.saver.copy_of(entry))
                await asyncio.sleep(0)
        else:
            copies.append(daemon.saver.copy_of(await self._targets.find(request)))
        content = await self._worker.run(bundle.pack, copies)
        left_out = len(daemon.catalog) - len(copies) if request.get("all") is True else 0
        return {"profiles": len(copies), "left_out": left_out, "content": content.decode()}

    async def import_(self, request: Json) -> Json:
        """Every file is checked before anything changes."""
        names, to = request.get("files"), request.get("to")
        if not isinstance(names, list) or not names:
            raise UsageError("import needs files", "Give a list of absolute paths.")
        found = [await self._worker.run(bundle.read, absolute_path(name)) for name in names]
        profiles = await self._worker.run(bundle.merged, [each for part in found for each in part])
        if to is not None and len(profiles) != 1:
            message = f"--to takes the profile of one program, and these are {len(profiles)}"
            raise UsageError(message, "Join them first with `ebph-admin merge --as-one`.")
        await self._daemon.registrar.settle(10 * SETTLE_SECONDS)
        by_hash: dict[str | None, list[Entry]] = {}
        for entry in self._daemon.catalog:
            by_hash.setdefault(entry.executable.sha256, []).append(entry)
        rows = []
        for stored in profiles:
            if to is not None:
                rows.append(self._add(await self._entry_to(absolute_path(to)), stored))
            elif stored.executable.sha256:
                rows += await self._place(stored, by_hash.get(stored.executable.sha256, []))
            else:
                rows.append(
                    _row(stored.executable, "skipped: it has no content hash, so give --to")
                )
        done = sum(not row["outcome"].startswith("skipped") for row in rows)
        if rows and not done:
            raise EbphError(f"{rows[0]['path']} was {rows[0]['outcome']}", "Nothing was changed.")
        await self._daemon.save_quietly()
        return {
            "message": f"Imported {done} profiles, and skipped {len(rows) - done}",
            "profiles": rows,
        }

    async def _entry_at(self, path: str, sha256: str | None = None) -> Entry | None:
        daemon = self._daemon
        ref = await self._worker.run(_enrol, daemon.monitor.commands, path, sha256)
        daemon.findings.drain()
        entry = daemon.catalog.by_ref.get(ref)
        await daemon.registrar.settle(_HASH_SECONDS if entry else 0)  # and what it inherits
        return entry if entry and entry.ref else None

    async def _entry_to(self, path: str) -> Entry:
        if entry := await self._entry_at(path):
            return entry
        hint = "Name an executable that `exclude` does not list, and see that the table has room."
        raise EbphError(f"{path} cannot have a profile", hint)

    async def _place(self, stored: Stored, known: list[Entry]) -> list[Json]:
        executable = stored.executable
        entries = [entry for entry in known if entry.ref]
        for path in {executable.path, executable.location or executable.path}:
            entry = path.startswith("/") and await self._entry_at(path, executable.sha256)
            entries += [entry] if entry and entry not in entries else []
        rows = [self._add(entry, stored) for entry in entries if entry.ref]
        return rows or [self._await_file(stored)]

    def _add(self, entry: Entry, stored: Stored) -> Json:
        own = self._daemon.saver.copy_of(entry)
        if own.state.status is Status.LOCKED:
            return _row(entry.executable, "skipped: its profile here is locked")
        state, pairs = merge([(stored.state, stored.pairs), (own.state, own.pairs)], max)
        state = dataclasses.replace(state, anomalies=own.state.anomalies)
        if not self._daemon.registrar.refill(entry, state, pairs):
            return _row(entry.executable, "skipped: no memory is left")
        return _row(entry.executable, state.status.value)

    def _await_file(self, stored: Stored) -> Json:
        daemon, sha256 = self._daemon, stored.executable.sha256
        file, profiles = awaited_file(sha256 or ""), daemon.monitor.profiles
        executable = Executable(usual_key(file), file, stored.executable.path, sha256=sha256)
        # More than one exec, or it would be swept away as a temporary file's.
        state = dataclasses.replace(stored.state, anomalies=0, execs=2, response=Response.DEFAULT)
        room = len(profiles) < daemon.settings.max_profiles
        if not (ref := room and profiles.load(file, state, stored.pairs, 0)):
            return _row(executable, "skipped: the table is full")
        daemon.catalog.add(ref, executable)
        return _row(executable, "waiting: no file with its content has run here yet")


def _row(executable: Executable, outcome: str) -> Json:
    return {"path": valid_unicode(executable.path), "key": str(executable.key), "outcome": outcome}
