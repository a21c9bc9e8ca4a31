"""The commands that list, show and change profiles."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from ebph.daemon.api.life_cycle import REFUSALS, Stage, outcome
from ebph.daemon.baselines import Baselines
from ebph.daemon.configuration import Configuration
from ebph.daemon.containers import Containers
from ebph.daemon.incidents import ToReport
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import pace, paced
from ebph.daemon.profiles import Entry, Profiles
from ebph.daemon.response import Responder
from ebph.daemon.storage import Scope, Storage
from ebph.daemon.turns import Turns
from ebph.errors import EbphError
from ebph.inspection import inspection, profile_row
from ebph.kernel.commands import Command
from ebph.kernel.monitor import Monitor
from ebph.kernel.pool import BLOCK_BYTES
from ebph.text import listing, valid_unicode
from ebph.wire import replies
from ebph.wire.requests import Request, target


def _subject(entry: Entry) -> str:
    return "the profile of {path} ({key})".format_map(entry.names())


@dataclass(frozen=True)
class ProfileCommands:
    """Handles the listings, `inspect`, `save`, `delete`, and life-cycle commands such as `lock`."""

    _monitor: Monitor
    _profiles: Profiles
    _containers: Containers
    _baselines: Baselines
    _responder: Responder
    _configuration: Configuration
    _storage: Storage
    _outputs: Outputs
    _turns: Turns
    _report_incidents: Callable[[ToReport], None]
    _listing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Listings run one at a time. Many in parallel would all be slow, and would fill memory."""

    async def profiles(self, _request: Request) -> list[replies.Profile]:
        """Every profile, by name."""
        async with self._listing:
            await pace()
            entries = self._profiles.entries()
            entries.sort(key=lambda entry: (entry.executable.name, entry.executable.key))
            return [self._row(entry) async for entry in paced(entries) if entry.ref]

    async def threads(self, _request: Request) -> list[replies.Process]:
        """The threads that have a profile, by process, each leader first."""
        async with self._listing:
            return await self._listed(one_per_process=False)

    async def processes(self, _request: Request) -> list[replies.Process]:
        """The processes that have a profile.

        Each row is the leader, with the highest thread LFC.
        """
        async with self._listing:
            return await self._listed(one_per_process=True)

    async def inspect(self, request: Request) -> replies.Inspection:
        """One profile in full, with its pairs."""
        find = self._profiles.find
        named_target = await find.look_at(*target(request))
        other_file = await find.has_other_file(find.resolve(named_target))
        await pace()
        entry = find.resolve(named_target)
        return inspection(
            self._profiles.copy_of(entry),
            self._configuration.settings,
            superseded=self._profiles.is_superseded(entry),
            response=self._responder.targets.mode_of(entry.ref),
            memory=self._monitor.profiles.size(entry.ref) * BLOCK_BYTES,
            other_file=other_file,
            monitoring=self._monitor.monitoring,
        )

    async def change(self, request: Request) -> replies.ChangedProfile:
        """Normalize, tolerize, sensitize, reset, lock or unlock a profile, as the request says."""
        entry, before = await self._pass_to_kernel(request)
        row, after = self._row(entry), Stage.of(self._monitor.profiles, entry.ref)
        message = outcome(str(request["command"]), _subject(entry), before, after)
        if self._profiles.is_superseded(entry):
            message += "; its file has been replaced, and the new one's profile is unchanged"
        if isinstance(path := request.get("path"), str):
            message += self._about_older_files(entry)
            if after.status.testing:
                await self._profiles.note_path(entry, path)
        return {**row, "message": message}

    async def delete(self, request: Request) -> replies.Deleted:
        """Remove a profile and its file."""
        entry, _ = await self._pass_to_kernel(request)
        self._profiles.drop(entry)
        return {**entry.names(), "message": f"Deleted {_subject(entry)}"}

    async def save(self, _request: Request) -> replies.Saved:
        """Write all that changed, and each listed incident. Only profiles count as `saved`."""
        self._report_incidents("listed")
        rows = await self._storage.save(Scope.PERIODIC)
        if problem := self._outputs.health.problem["profiles"]:
            raise EbphError(problem, "The database keeps them until their files can be written.")
        written, baselines = rows["pending_profiles"], rows["baselines"]
        message = f"Saved {written} changed profiles"
        if baselines:
            message += f" and {baselines} changed baselines"
        return {"message": message, "saved": written}

    async def _listed(self, *, one_per_process: bool) -> list[replies.Process]:
        await pace()
        watched, held = self._monitor.threads(), self._responder.held()
        container_of = await self._containers.of_processes({thread.pid for thread in watched})
        profiles: dict[int, replies.Profile] = {}
        async for ref in paced({thread.ref for thread in watched}):
            if entry := self._profiles.entry_if_registered(ref):
                profiles[ref] = self._row(entry)
        watched.sort(key=lambda each: (each.pid, each.tid != each.pid, each.tid))
        rows: dict[int, replies.Process] = {}
        async for thread in paced(watched):
            lfc = 0 if thread.clears_lfc else thread.lfc
            number = thread.pid if one_per_process else thread.tid
            if number in rows:
                rows[number]["lfc"] = max(rows[number]["lfc"], lfc)
            elif thread.ref in profiles:
                workload = self._baselines.name_of(thread.origin)
                rows[number] = {
                    "pid": thread.pid,
                    "tid": thread.tid,
                    **profiles[thread.ref],
                    "lfc": lfc,
                    "held": thread.pid in held,
                    "workload": workload and valid_unicode(workload),
                    **container_of(thread.pid),
                }
        return list(rows.values())

    def _about_older_files(self, entry: Entry) -> str:
        """A note for the reply, if processes still use a checked profile of an older file."""
        status, older = self._monitor.profiles.status, self._profiles.predecessors_of(entry)
        checked = [each for each in older if status(each.ref).testing]
        running = self._monitor.in_use("ref") if checked else set()
        keys = [f"--key {each.executable.key}" for each in checked if each.ref in running]
        remark = "; processes still run an older file, whose profile is unchanged: "
        return remark + listing(keys) if keys else ""

    def _row(self, entry: Entry) -> replies.Profile:
        state = self._monitor.profiles.state(entry.ref)
        return profile_row(entry.executable, state, self._configuration.settings)

    async def _pass_to_kernel(self, request: Request) -> tuple[Entry, Stage]:
        """Run a command in the kernel. Returns the profile, and its stage before the command."""
        command = cast(Command, request["command"])
        named_target = await self._profiles.find.look_at(*target(request))
        async with self._turns.take(command):
            entry = self._profiles.find.resolve(named_target)
            before = Stage.of(self._monitor.profiles, entry.ref)
            result = self._monitor.commands.send(command, entry.ref).result
        if result != "done":
            problem, hint = REFUSALS[result]
            raise EbphError(f"{_subject(entry)} {problem}", hint)
        return entry, before
