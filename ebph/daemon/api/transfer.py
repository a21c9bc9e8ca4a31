"""The commands that take profiles out, and bring them in."""

import asyncio

from ebph.daemon.dispatch import Dispatcher
from ebph.daemon.profiles import Profiles
from ebph.daemon.workers import Worker
from ebph.errors import EbphError, UsageError
from ebph.store import bundle
from ebph.wire import replies
from ebph.wire.requests import Request, absolute_path, target

# An import must be added to what a new file inherits, which is known only once it is hashed.
_NEW_FILES_SECONDS = 60
_OTHER_FILES_SECONDS = 2


class TransferCommands:
    """Handles `export` and `import`."""

    def __init__(self, profiles: Profiles, dispatcher: Dispatcher) -> None:
        self._profiles = profiles
        self._dispatcher = dispatcher
        self._worker = Worker("transfer")

    async def export(self, request: Request) -> replies.Export:
        """One profile, or all that can be found again by their content, as a file's text."""
        profiles, copies, left_out = self._profiles, [], 0
        if request.get("all") is True:
            for entry in profiles.entries():
                if entry.ref and entry.executable.sha256:
                    copies.append(profiles.copy_of(entry))
                elif entry.ref:
                    left_out += 1
                await asyncio.sleep(0)
        else:
            copies.append(profiles.copy_of(await profiles.find.by_target(*target(request))))
        content = await self._worker.run(bundle.pack, copies)
        return {"profiles": len(copies), "left_out": left_out, "content": content.decode()}

    async def import_(self, request: Request) -> replies.Imported:
        """Add the profiles in some files. Every file is checked before anything changes."""
        names = request.get("files")
        if not isinstance(names, list) or not names:
            raise UsageError("import needs files", "Give a list of absolute paths.")
        found = [await self._worker.run(bundle.read, absolute_path(name)) for name in names]
        merged = await self._worker.run(bundle.merged, [each for part in found for each in part])
        if request.get("to") is not None and len(merged) != 1:
            message = f"--to takes the profile of one program, and these are {len(merged)}"
            raise UsageError(message, "Join them first with `ebph-admin merge --as-one`.")
        to = None if request.get("to") is None else absolute_path(request["to"])
        imports = [(each, await self._profiles.enrol_for_import(each, to)) for each in merged]
        enrolled = any(refs for _, refs in imports)
        await self._dispatcher.catch_up(_NEW_FILES_SECONDS if enrolled else _OTHER_FILES_SECONDS)
        rows = await self._profiles.add_imports(imports, to)
        done = sum(not row["outcome"].startswith("skipped") for row in rows)
        if rows and not done:
            raise EbphError(f"{rows[0]['path']} was {rows[0]['outcome']}", "Nothing was changed.")
        await self._profiles.save_quietly()
        message = f"Imported {done} profiles, and skipped {len(rows) - done}"
        return {"message": message, "profiles": rows}
