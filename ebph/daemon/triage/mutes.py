"""Mutes: the commands that begin, list and end them, and ending them on time."""

import contextlib
import time
from dataclasses import asdict, dataclass
from typing import Annotated

from ebph.daemon.baselines import Baselines
from ebph.daemon.outputs import Outputs
from ebph.daemon.profiles import Profiles
from ebph.daemon.storage import Scope, Storage, Version
from ebph.decoding import between
from ebph.errors import EbphError, UsageError
from ebph.model.triage.mutes import (
    DEFAULT_SECONDS,
    MAX_MUTES,
    MAX_SECONDS,
    MutableKind,
    Mute,
    Mutes,
    Subject,
)
from ebph.store.state import SavedMutes
from ebph.text import counted, duration, listing, local_time, valid_unicode
from ebph.wire import requests, triage
from ebph.wire.requests import Request

_Duration = Annotated[float, between(1, MAX_SECONDS)]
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


def load_mutes(loaded: SavedMutes | None, storage: Storage) -> Mutes:
    """The mutes that were saved. From now on, changes to them are saved too."""
    mutes = Mutes(*loaded) if loaded else Mutes()

    def version() -> Version:
        ends, counts = [(it.id, it.until) for it in mutes.all], [it.count for it in mutes.all]
        return Version((mutes.last_id, ends), counts)

    def value() -> object:
        return mutes.last_id, list(map(asdict, mutes.all))

    storage.add_list("mutes", Scope.TICK, version, value)
    return mutes


@dataclass(frozen=True)
class MuteCommands:
    """Handles `mute`, `mutes` and `unmute`."""

    _mutes: Mutes
    _profiles: Profiles
    _baselines: Baselines
    _outputs: Outputs

    async def expire(self) -> None:
        """End the mutes whose time is over."""
        for mute in [it for it in self._mutes.all if it.until <= time.time()]:
            self._mutes.end(mute)
            subject = mute.subject.in_words()
            message = f"Mute {mute.id} of {subject} is over; it silenced {mute.count:,}"
            self._outputs.say("daemon", message)

    async def mutes(self, _request: Request) -> list[triage.Mute]:
        """The mutes that are in force, oldest first."""
        return [_row(mute) for mute in self._mutes.in_force(time.time())]

    async def mute(self, request: Request) -> triage.ChangedMutes:
        """Silence the findings that fit all of a request's program, workload and kind."""
        seconds = requests.argument(request, "seconds", _Duration | None) or DEFAULT_SECONDS
        kind, workload = (
            requests.argument(request, "kind", MutableKind | None),
            requests.name(request, "workload"),
        )
        if workload:
            workload = valid_unicode(self._baselines.find(workload).name)
        subject = Subject(await self._program(request), workload, kind)
        if not any(subject):
            raise UsageError("nothing is named to mute", "Give --program, --workload or --kind.")
        await self.expire()
        if not (mute := self._mutes.begin(subject, round(time.time(), 3), seconds)):
            hint = "End one with `ebph-admin unmute`."
            raise EbphError(f"there are {MAX_MUTES} mutes already", hint)
        message = f"Muted {subject.in_words()} for {duration(seconds)}"
        message += f", until {local_time(mute.until)} (mute {mute.id})"
        return {"mutes": [_row(mute)], "message": message}

    async def unmute(self, request: Request) -> triage.ChangedMutes:
        """End some mutes, or all of them, before their time."""
        by_id = {mute.id: mute for mute in self._mutes.in_force(time.time())}
        if requests.switch(request, "all") == ("ids" in request):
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
        silenced = counted(sum(mute.count for mute in ended), "finding")
        message = f"Unmuted {subjects}, after silencing {silenced}"
        return {"mutes": [_row(mute) for mute in ended], "message": message}

    async def _program(self, request: Request) -> str | None:
        """The path that findings have for a request's program, which need not have run yet."""
        if not (given := requests.name(request, "program")):
            return None
        path = valid_unicode(requests.absolute_path(given))
        if any(entry.names()["path"] == path for entry in self._profiles.entries()):
            return path  # in a container, where the host's links mean nothing
        target = await self._profiles.find.look_at("path", given, requests.name(request, "comm"))
        if not target.found:
            return self._profiles.find.resolve(target).names()["path"]
        with contextlib.suppress(EbphError):
            return self._profiles.find.resolve(target._replace(comm=None)).names()["path"]
        return valid_unicode(target.real_path)
