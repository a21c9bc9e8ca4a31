"""The commands that begin, list and end mutes."""

import contextlib
from dataclasses import dataclass

from ebph.daemon.api.workload_rows import find_baseline
from ebph.daemon.baselines import Baselines
from ebph.daemon.outputs import Mutes
from ebph.daemon.profiles import Profiles
from ebph.errors import EbphError, UsageError
from ebph.model.triage.mutes import DEFAULT_SECONDS, MAX_SECONDS, MUTABLE_KINDS, Mute, Subject
from ebph.text import duration, listing, local_time, valid_unicode
from ebph.wire import requests, triage
from ebph.wire.requests import Request

_LISTED_BY = "ebph-admin mutes"


def _row(mute: Mute) -> triage.Mute:
    return {
        "id": mute.id,
        "program": mute.subject.program,
        "workload": mute.subject.workload,
        "kind": mute.subject.kind,
        "since": mute.since,
        "until": mute.until,
        "count": mute.count,
    }


def _kind(request: Request) -> str | None:
    if (kind := request.get("kind")) is not None and kind not in MUTABLE_KINDS:
        message = f"{str(kind)[:80]!r} is not a kind of finding"
        raise UsageError(message, f"The kinds are {', '.join(MUTABLE_KINDS)}.")
    return kind


@dataclass(frozen=True)
class MuteCommands:
    """Handles `mute`, `mutes` and `unmute`."""

    _mutes: Mutes
    _profiles: Profiles
    _baselines: Baselines

    async def mutes(self, _request: Request) -> list[triage.Mute]:
        """The mutes that are in force, oldest first."""
        return [_row(mute) for mute in self._mutes.in_force()]

    async def mute(self, request: Request) -> triage.ChangedMutes:
        """Silence the findings that fit all of a request's program, workload and kind."""
        seconds = triage.number(request, "seconds", 1, MAX_SECONDS) or DEFAULT_SECONDS
        kind, workload = _kind(request), triage.name(request, "workload")
        if workload:
            workload = valid_unicode(find_baseline(self._baselines, workload).name)
        subject = Subject(await self._program(request), workload, kind)
        if not any(subject):
            raise UsageError("nothing is named to mute", "Give --program, --workload or --kind.")
        mute = self._mutes.begin(subject, seconds)
        message = f"Muted {subject.in_words()} for {duration(seconds)}"
        return {"mutes": [_row(mute)], "message": f"{message}, until {local_time(mute.until)}"}

    async def unmute(self, request: Request) -> triage.ChangedMutes:
        """End some mutes, or all of them, before their time."""
        by_id = {mute.id: mute for mute in self._mutes.in_force()}
        if triage.switch(request, "all") == ("ids" in request):
            raise UsageError("either IDs or --all is needed", f"See `{_LISTED_BY}`.")
        numbers = triage.ids(request, _LISTED_BY) if "ids" in request else list(by_id)
        for number in numbers:
            if number not in by_id:
                raise EbphError(f"there is no mute {number}", f"See `{_LISTED_BY}`.")
        if not (ended := [by_id[number] for number in numbers]):
            return {"mutes": [], "message": "Nothing is muted, so nothing was changed"}
        for mute in ended:
            self._mutes.end(mute)
        subjects = listing([mute.subject.in_words() for mute in ended])
        message = f"Unmuted {subjects}, after {sum(mute.count for mute in ended):,} were silenced"
        return {"mutes": [_row(mute) for mute in ended], "message": message}

    async def _program(self, request: Request) -> str | None:
        """The path that findings have for a request's program, which need not have run yet."""
        if not (given := triage.name(request, "program")):
            return None
        path = valid_unicode(requests.absolute_path(given))
        if any(entry.names()["path"] == path for entry in self._profiles.entries()):
            return path  # in a container, where the host's links mean nothing
        target = await self._profiles.find.look_at("path", given, triage.name(request, "comm"))
        if not target.found:
            return self._profiles.find.resolve(target).names()["path"]
        with contextlib.suppress(EbphError):
            return self._profiles.find.resolve(target._replace(comm=None)).names()["path"]
        return valid_unicode(target.real_path)
