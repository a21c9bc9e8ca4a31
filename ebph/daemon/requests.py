"""The commands of the socket."""

import os
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ebph.daemon import files, procfs, reports
from ebph.daemon.catalog import Entry
from ebph.daemon.core import Daemon
from ebph.daemon.workers import Worker
from ebph.errors import EbphError, UsageError
from ebph.protocol import PROFILE_COMMANDS, Json
from ebph.settings import setting_name

_SETTLE_SECONDS = 0.2
_REFUSALS = {
    "no_profile": ("has just been dropped", "See `ebph-ps -p`."),
    "locked": ("is locked", "Run `ebph-admin unlock` on it first."),
    "not_locked": ("is not locked", "Nothing was changed."),
    "never_normal": ("has never been normal", "To empty it, run `ebph-admin reset`."),
}


class Caller(NamedTuple):
    """Who asked."""

    pid: int
    uid: int


class Requests:
    """Carries out requests. One that changes something is logged with its caller."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._worker = Worker("lookup")
        self._queries: dict[str, Callable[[Json], Awaitable[object]]] = {
            "status": self._status,
            "processes": self._list,
            "threads": self._list,
            "profiles": self._list,
            "inspect": self._inspect,
        }
        self._changes: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "on": self._on,
            "off": self._off,
            "save": self._save,
            "reload": self._reload,
            "set": self._set,
            **dict.fromkeys(PROFILE_COMMANDS, self._change_profile),
        }

    async def handle(self, request: Json, caller: Caller) -> object:
        """The result of a request; EbphError if there is none."""
        command = request["command"]
        self._daemon.findings.drain()
        if command in self._queries:
            return await self._queries[command](request)
        if command not in self._changes:
            known = ", ".join([*self._queries, *self._changes, "subscribe"])
            raise UsageError(f"unknown command {command[:80]!r}", f"The commands are {known}.")
        who = {"caller_pid": caller.pid, "login_uid": procfs.login_uid(caller.pid)}
        result = await self._changes[command](request)
        self._daemon.findings.drain()
        subject = {
            name: result[name] for name in ("key", "path", "name", "value") if name in result
        }
        self._daemon.outputs.emit(
            "command", command=command, message=result["message"], **subject, **who
        )
        return result

    async def _status(self, _request: Json) -> Json:
        return reports.status(self._daemon)

    async def _list(self, request: Json) -> list[Json]:
        await self._daemon.registrar.settle(_SETTLE_SECONDS)
        if request["command"] == "profiles":
            return reports.profiles(self._daemon)
        return reports.threads(self._daemon, one_per_process=request["command"] == "processes")

    async def _inspect(self, request: Json) -> Json:
        return reports.details(self._daemon, await self._target(request))

    async def _on(self, _request: Json) -> Json:
        await self._daemon.turn_on()
        return {"message": "Monitoring is on", "monitoring": True}

    async def _off(self, _request: Json) -> Json:
        if self._daemon.monitor.monitoring:
            self._daemon.monitor.pause()
        return {"message": "Monitoring is off", "monitoring": False}

    async def _save(self, _request: Json) -> Json:
        await self._daemon.registrar.settle(_SETTLE_SECONDS)
        written = await self._daemon.saver.save()
        return {"message": f"Saved {written} changed profiles", "saved": written}

    async def _reload(self, _request: Json) -> Json:
        try:
            await self._daemon.apply(self._daemon.sources.read())
        except EbphError as error:
            failure = EbphError(f"the old settings stay in force: {error.message}", error.hint)
            self._daemon.outputs.emit("error", message=f"Reload failed, and {failure}")
            raise failure from None
        return {"message": "Reloaded the settings", "settings": self._daemon.settings.shown()}

    async def _set(self, request: Json) -> Json:
        if not isinstance(request.get("name"), str) or "value" not in request:
            raise UsageError("set needs a name and a value", "Give both.")
        name = setting_name(request["name"])
        await self._daemon.apply(self._daemon.settings.changed({name: request["value"]}))
        value = self._daemon.settings.shown()[name]
        shown = str(value).lower() if isinstance(value, bool) else value
        return {"message": f"Set {name} to {shown}", "name": name, "value": value}

    async def _change_profile(self, request: Json) -> Json:
        daemon, command = self._daemon, request["command"]
        entry = await self._target(request)
        names = entry.names()
        subject = f"the profile of {names['path']} ({names['key']})"
        result = daemon.monitor.commands.send(command, entry.ref).result
        if result != "done":
            problem, hint = _REFUSALS[result]
            raise EbphError(f"{subject} {problem}", hint)
        if command != "delete":
            row = reports.summary(daemon, entry)
            return row | {"message": f"After {command}, {subject} is {row['status']}"}
        daemon.catalog.drop(entry)
        await daemon.saver.save()
        return names | {"message": f"Deleted {subject}"}

    async def _target(self, request: Json) -> Entry:
        given = {name: request[name] for name in ("path", "key", "tid") if name in request}
        if len(given) != 1:
            raise UsageError("a TARGET is needed, and only one", "Give a path, a key or a tid.")
        [(kind, value)] = given.items()
        await self._daemon.registrar.settle(_SETTLE_SECONDS)
        if kind == "path":
            if not isinstance(value, str) or not value.startswith("/") or "\0" in value:
                raise UsageError("the path is not an absolute path", "Begin it with /.")
            return await self._by_path(value)
        text = str(value)
        if not (text.isascii() and text.isdecimal() and len(text) <= 20):
            raise UsageError(f"{kind} {text[:80]!r} is not a whole number", "See `ebph-ps`.")
        if kind == "key":
            entry = self._daemon.catalog.by_key.get(int(text))
            return _found(entry, f"no profile has the key {text}", "See `ebph-ps -p`.")
        refs = [thread.ref for thread in self._daemon.monitor.threads() if thread.tid == int(text)]
        entry = self._daemon.registrar.entry_for(refs[0]) if refs else None
        return _found(entry, f"no watched thread has the ID {text}", "See `ebph-ps -t`.")

    async def _by_path(self, path: str) -> Entry:
        """The file there now; or else the last one seen there, on the host or in one container."""
        catalog = self._daemon.catalog
        found = await self._worker.run(files.identify, self._daemon.monitor.commands, path)
        if found and (entry := catalog.by_ref.get(found.ref)):
            return entry
        try:
            real = await self._worker.run(os.path.realpath, path)
        except ValueError:
            real = path
        if entry := catalog.by_location.get(real):
            return entry
        named = [each for each in catalog if each.executable.path == real and not found]
        if len(named) > 1:
            raise EbphError(f"{len(named)} profiles have the path {path}", "Name one with --key.")
        hint = "A program gets one when it first runs in scope; see `ebph-ps -p`."
        return _found(next(iter(named), None), f"there is no profile for {path}", hint)


def _found(entry: Entry | None, message: str, hint: str) -> Entry:
    if entry is None:
        raise EbphError(message, hint)
    return entry
