"""The commands of the socket."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ebph.daemon import status
from ebph.daemon.api.incidents import Triage
from ebph.daemon.api.targets import KINDS, SETTLE_SECONDS, Targets, whole_number
from ebph.daemon.api.transfer import Transfer
from ebph.daemon.app import Daemon
from ebph.errors import EbphError, UsageError
from ebph.host import procfs
from ebph.model.state import Response
from ebph.settings.fields import setting_name
from ebph.wire.protocol import PROFILE_COMMANDS, Json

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
    login_uid: int | None

    @classmethod
    def of(cls, pid: int, uid: int) -> "Caller":
        """While the process is still there to look at."""
        return cls(pid, uid, procfs.login_uid(pid))

    def fields(self) -> Json:
        """As a `command` event names them."""
        return {"caller_pid": self.pid, "login_uid": self.login_uid}


class Requests:
    """Carries out requests. One that changes something is logged with its caller."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._targets = Targets(daemon)
        triage, transfer = Triage(daemon), Transfer(daemon, self._targets)
        self._queries: dict[str, Callable[[Json], Awaitable[object]]] = {
            "status": self._status,
            "processes": self._list,
            "threads": self._list,
            "profiles": self._list,
            "inspect": self._inspect,
            "incidents": triage.incidents,
            "incident": triage.incident,
            "metrics": self._metrics,
            "export": transfer.export,
        }
        self._changes: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "on": self._on,
            "off": self._off,
            "save": self._save,
            "reload": self._reload,
            "set": self._set,
            "response": self._response,
            "release": self._release,
            "accept": triage.accept,
            "import": transfer.import_,
            **dict.fromkeys(PROFILE_COMMANDS, self._change_profile),
        }

    async def handle(self, request: Json, caller: Caller) -> object:
        """The result of a request; EbphError if there is none."""
        command = request["command"]
        self._daemon.findings.drain()
        if command in self._queries:
            return await self._queries[command](request)
        if command not in self._changes:
            known = ", ".join([*self._queries, *self._changes, "subscribe", "record"])
            raise UsageError(f"unknown command {command[:80]!r}", f"The commands are {known}.")
        result = await self._changes[command](request)
        self._daemon.findings.drain()
        subject = {
            name: result[name] for name in ("key", "path", "name", "value", "id") if name in result
        }
        self._daemon.outputs.emit(
            "command", command=command, message=result["message"], **subject, **caller.fields()
        )
        rearmed = subject.get("name") == "response" and subject["value"] == "enforce"
        await self._daemon.responder.review(afresh=rearmed or command == "reload")
        return result

    async def _status(self, _request: Json) -> Json:
        return status.status(self._daemon)

    async def _metrics(self, _request: Json) -> Json:
        return {"text": self._daemon.exporter.render().decode()}

    async def _list(self, request: Json) -> list[Json]:
        await self._daemon.registrar.settle(SETTLE_SECONDS)
        if request["command"] == "profiles":
            return status.profiles(self._daemon)
        return status.threads(self._daemon, one_per_process=request["command"] == "processes")

    async def _inspect(self, request: Json) -> Json:
        return status.details(self._daemon, await self._targets.find(request))

    async def _on(self, _request: Json) -> Json:
        await self._daemon.turn_on()
        return {"message": "Monitoring is on", "monitoring": True}

    async def _off(self, _request: Json) -> Json:
        if self._daemon.monitor.monitoring:
            self._daemon.monitor.pause()
        return {"message": "Monitoring is off", "monitoring": False}

    async def _save(self, _request: Json) -> Json:
        await self._daemon.registrar.settle(SETTLE_SECONDS)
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
        message = f"Set {name} to {shown}"
        if (
            name == "response"
            and value != "enforce"
            and self._daemon.monitor.profiles.any_enforced()
        ):
            message += "; profiles that have enforce as their own response keep it"
        return {"message": message, "name": name, "value": value}

    async def _response(self, request: Json) -> Json:
        mode = request.get("mode")
        if mode not in list(Response):
            raise UsageError("the mode is not one of response", f"Give {' or '.join(Response)}.")
        if request.keys().isdisjoint(KINDS):
            return await self._set({"name": "response", "value": mode})
        entry = await self._targets.find(request)
        self._daemon.monitor.profiles.set_response(entry.ref, Response(mode))
        names = entry.names()
        message = f"Set the response of {names['path']} to {mode}"
        if self._daemon.responder.mode_of(entry.ref) == "protected":
            message += ", but it is protected and will not be acted on"
        await self._daemon.save_quietly()
        return names | {"name": "response", "value": mode, "message": message}

    async def _release(self, request: Json) -> Json:
        tid = None if request.get("all") is True else whole_number(request, "tid")
        if tid is not None and all(each.tid != tid for each in self._daemon.monitor.threads()):
            raise EbphError(f"no watched thread has the ID {tid}", "See `ebph-ps -t`.")
        pids = self._daemon.responder.release(lambda thread: tid in (None, thread.tid))
        return {"message": f"Released {len(pids)} held processes", "released": pids}

    async def _change_profile(self, request: Json) -> Json:
        daemon, command = self._daemon, request["command"]
        entry = await self._targets.find(request)
        names = entry.names()
        subject = f"the profile of {names['path']} ({names['key']})"
        result = daemon.monitor.commands.send(command, entry.ref).result
        if result != "done":
            problem, hint = _REFUSALS[result]
            raise EbphError(f"{subject} {problem}", hint)
        if command != "delete":
            row = status.summary(daemon, entry)
            return row | {"message": f"After {command}, {subject} is {row['status']}"}
        daemon.catalog.drop(entry)
        await daemon.saver.save()
        return names | {"message": f"Deleted {subject}"}
