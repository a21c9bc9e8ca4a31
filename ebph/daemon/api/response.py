"""The commands that choose a response, and that release held processes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ebph.daemon.profiles import Profiles
from ebph.daemon.response import Responder
from ebph.errors import EbphError
from ebph.kernel.monitor import Monitor
from ebph.model.state import Response
from ebph.wire import replies
from ebph.wire.requests import TARGET_ARGUMENTS, Request, response_mode, target, whole_number

_SAVE_SECONDS = 1


@dataclass(frozen=True)
class ResponseCommands:
    """Handles `response` and `release`."""

    _monitor: Monitor
    _profiles: Profiles
    _responder: Responder
    _set: Callable[[Request], Awaitable[replies.Assigned]]
    """The handler of `set`."""

    async def response(self, request: Request) -> replies.Assigned:
        """Give one profile a response of its own; or without a target, change the setting."""
        mode = response_mode(request)
        if request.keys().isdisjoint(TARGET_ARGUMENTS):
            return await self._set({"name": "response", "value": mode.value})
        entry = await self._profiles.find.by_target(*target(request))
        # A path names the program, whose processes may still run the files that it had before.
        for each in [entry, *(self._profiles.forebears_of(entry) if "path" in request else ())]:
            self._monitor.profiles.set_response(each.ref, mode)
        names = entry.names()
        message = f"Set the response of {names['path']} to {mode}"
        if self._responder.mode_of(entry.ref) == "protected":
            message += ", but it is protected and will not be acted on"
        if mode is Response.ENFORCE:
            self._responder.end_fallback()
        await self._responder.review()
        await self._profiles.save_quietly(_SAVE_SECONDS)
        return {**names, "name": "response", "value": mode.value, "message": message}

    async def release(self, request: Request) -> replies.Released:
        """Clear the LFC of one thread's process, or of every process, and resume it if held."""
        tid = None if request.get("all") is True else whole_number(request, "tid")
        pids = {thread.pid for thread in self._monitor.threads() if tid in (None, thread.tid)}
        if tid is not None and not pids:
            raise EbphError(f"no watched thread has the ID {tid}", "See `ebph-ps -t`.")
        released = self._responder.release(pids)
        return {"message": f"Released {len(released)} held processes", "released": released}
