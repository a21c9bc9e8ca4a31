"""The commands that list, show and change profiles."""

from dataclasses import dataclass
from typing import cast

from ebph.daemon.api.profile_rows import outlook, profile_row
from ebph.daemon.configuration import Configuration
from ebph.daemon.profiles import Entry, Profiles
from ebph.daemon.response import Responder
from ebph.errors import EbphError
from ebph.kernel.commands import Command
from ebph.kernel.monitor import Monitor
from ebph.kernel.pool import BLOCK_BYTES
from ebph.model.pairs import named
from ebph.wire import replies
from ebph.wire.requests import Request, target

_REFUSALS = {
    "no_profile": ("has just been dropped", "See `ebph-ps -p`."),
    "locked": ("is locked", "Run `ebph-admin unlock` on it first."),
    "not_locked": ("is not locked", "Nothing was changed."),
    "never_normal": ("has never been normal", "To empty it, run `ebph-admin reset`."),
}


def _subject(entry: Entry) -> str:
    return "the profile of {path} ({key})".format_map(entry.names())


@dataclass(frozen=True)
class ProfileCommands:
    """Handles the listings, `inspect`, `save`, `delete`, and `lock` and its like."""

    _monitor: Monitor
    _profiles: Profiles
    _responder: Responder
    _configuration: Configuration

    async def profiles(self, _request: Request) -> list[replies.Profile]:
        """Every profile, by name."""
        entries = self._profiles.entries()
        entries.sort(key=lambda entry: (entry.executable.name, entry.executable.key))
        return [self._row(entry) for entry in entries]

    async def threads(self, _request: Request) -> list[replies.Process]:
        """The threads that have a profile, by process, each leader first."""
        return self._listed(one_per_process=False)

    async def processes(self, _request: Request) -> list[replies.Process]:
        """The processes that have a profile, each as its leader with its threads' highest LFC."""
        return self._listed(one_per_process=True)

    async def inspect(self, request: Request) -> replies.Inspection:
        """All that is known of one profile."""
        entry = await self._profiles.find.by_target(*target(request))
        stored, settings = self._profiles.copy_of(entry), self._configuration.settings
        train, test = stored.pairs.sets()
        return {
            **profile_row(entry, stored.state, settings),
            "sha256": entry.executable.sha256,
            "superseded": self._profiles.is_superseded(entry),
            "missing_since": round(entry.executable.missing_since / 1e9, 3) or None,
            "limit_progress": stored.state.limit_progress,
            "response": self._responder.mode_of(entry.ref),
            "own_response": stored.state.response.value,
            "memory": self._monitor.profiles.size(entry.ref) * BLOCK_BYTES,
            "outlook": outlook(stored.state, settings, learnt=bool(train)),
            "train": named(train),
            "test": named(test),
        }

    async def change(self, request: Request) -> replies.ChangedProfile:
        """Normalize, tolerize, sensitize, reset, lock or unlock a profile, as the request says."""
        entry = await self._pass_to_kernel(request)
        row = self._row(entry)
        message = f"After {request['command']}, {_subject(entry)} is {row['status']}"
        return {**row, "message": message}

    async def delete(self, request: Request) -> replies.Deleted:
        """Remove a profile and its file."""
        entry = await self._pass_to_kernel(request)
        self._profiles.drop(entry)
        await self._profiles.save()
        return {**entry.names(), "message": f"Deleted {_subject(entry)}"}

    async def save(self, _request: Request) -> replies.Saved:
        """Write the profiles that changed."""
        written = await self._profiles.save()
        return {"message": f"Saved {written} changed profiles", "saved": written}

    def _listed(self, *, one_per_process: bool) -> list[replies.Process]:
        watched, held = self._monitor.threads(), self._responder.held()
        refs = {thread.ref for thread in watched}
        entries = {ref: self._profiles.entry_if_announced(ref) for ref in refs}
        profiles = {ref: self._row(entry) for ref, entry in entries.items() if entry}
        rows: dict[int, replies.Process] = {}
        for thread in sorted(watched, key=lambda each: (each.pid, each.tid != each.pid, each.tid)):
            lfc = 0 if thread.pardoned else thread.lfc
            number = thread.pid if one_per_process else thread.tid
            if number in rows:
                rows[number]["lfc"] = max(rows[number]["lfc"], lfc)
            elif thread.ref in profiles:
                rows[number] = {
                    "pid": thread.pid,
                    "tid": thread.tid,
                    **profiles[thread.ref],
                    "lfc": lfc,
                    "held": thread.pid in held,
                }
        return list(rows.values())

    def _row(self, entry: Entry) -> replies.Profile:
        state = self._monitor.profiles.state(entry.ref)
        return profile_row(entry, state, self._configuration.settings)

    async def _pass_to_kernel(self, request: Request) -> Entry:
        """Have the kernel side carry out the command of the same name, and return its target."""
        entry = await self._profiles.find.by_target(*target(request))
        result = self._monitor.commands.send(cast(Command, request["command"]), entry.ref).result
        if result != "done":
            problem, hint = _REFUSALS[result]
            raise EbphError(f"{_subject(entry)} {problem}", hint)
        return entry
