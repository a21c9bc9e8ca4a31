"""What is done around every handler, by the kind of its command."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar, cast

from ebph.daemon.api.caller import Caller
from ebph.daemon.dispatch import Dispatcher
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import Pacer
from ebph.daemon.response import Responder
from ebph.daemon.turns import Turns
from ebph.errors import UsageError
from ebph.wire import commands, protocol, replies
from ebph.wire.commands import Command, Result
from ebph.wire.events import CommandSubject
from ebph.wire.requests import Request
from ebph.wire.triage import switch

ChangeResult = TypeVar("ChangeResult", bound=replies.Change)


class Route(Protocol):
    """A row of the table of commands: a Query, a Change or a Stream."""

    @property
    def name(self) -> str:
        """The command's name on the socket."""


@dataclass(frozen=True)
class _Routed(Generic[Result]):
    command: Command[Result]

    @property
    def name(self) -> str:
        return self.command.name


@dataclass(frozen=True)
class Query(_Routed[Result]):
    """A command that changes nothing."""

    handler: Callable[[Request], Awaitable[Result]]
    hash_seconds: float = 0


@dataclass(frozen=True)
class Change(_Routed[ChangeResult]):
    """A command that changes something, and is logged with its caller."""

    handler: Callable[[Request], Awaitable[ChangeResult]]
    hash_seconds: float = 0


@dataclass(frozen=True)
class UrgentChange(Change[ChangeResult]):
    """A change that an operator needs in an emergency. It passes the other requests that wait."""


@dataclass(frozen=True)
class PreviewableChange(Change[ChangeResult]):
    """A change whose request may have `dry_run`. Then it changes nothing, and is not logged."""


@dataclass(frozen=True)
class Connection(Generic[Result]):
    """A client's connection, for a command that goes on using it after its reply."""

    caller: Caller
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def reply(self, result: Result) -> None:
        """Send the command's result."""
        self.writer.write(protocol.encode_result(result))


@dataclass(frozen=True)
class Stream(_Routed[Result]):
    """A command that keeps the connection to its end."""

    handler: Callable[[Request, Connection[Result]], Awaitable[None]]


@dataclass(frozen=True)
class ForWorkload:
    """The route that a command takes instead of its usual one, if its request has `workload`."""

    route: Route


def _is_urgent(route: Route, request: Request) -> bool:
    sets_response = route.name == commands.SET.name and request.get("name") == "response"
    return isinstance(route, UrgentChange) or sets_response


class Routes:
    """Every command by name. A query or a change sees all that the kernel side saw before it."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        responder: Responder,
        outputs: Outputs,
        turns: Turns,
        *routes: Route | ForWorkload,
    ) -> None:
        self._dispatcher = dispatcher
        self._responder = responder
        self._outputs = outputs
        self._turns = turns
        self._urgent_requests, self._other_requests = Pacer(), Pacer()
        self._by_name = {it.name: it for it in routes if not isinstance(it, ForWorkload)}
        self._for_workload = {
            it.route.name: it.route for it in routes if isinstance(it, ForWorkload)
        }

    def find(self, request: Request) -> Route:
        """The route of a request's command."""
        name = str(request["command"])
        if name not in self._by_name:
            hint = f"The commands are {', '.join(self._by_name)}."
            raise UsageError(f"unknown command {name[:80]!r}", hint)
        if "workload" in request and name in self._for_workload:
            return self._for_workload[name]
        return self._by_name[name]

    async def answer(self, request: Request, caller: Caller) -> object:
        """Carry out a query or a change, and return its result. A failure raises EbphError."""
        route = self.find(request)
        assert isinstance(route, Query | Change)
        await self._dispatcher.catch_up(route.hash_seconds)
        await (self._urgent_requests if _is_urgent(route, request) else self._other_requests).pace()
        is_dry_run = isinstance(route, PreviewableChange) and switch(request, "dry_run")
        if isinstance(route, Change) and not is_dry_run:
            if request.get("dry_run"):
                raise UsageError(f"{route.name} has no dry run", "Nothing was changed.")
            self._turns.check_open()
        result = await route.handler(request)
        if isinstance(route, Change) and not is_dry_run:
            await self._dispatcher.catch_up()  # what it caused is logged before it
            event = caller.did(route.name, result["message"])
            subject = {it: result[it] for it in CommandSubject.__annotations__ if it in result}
            if "value" not in subject:
                subject.pop("name", None)  # in an event, only a setting has a name
            self._outputs.emit({**event, **cast(CommandSubject, subject)})
            await self._responder.review()
        return result

    async def before_reply(self) -> None:
        """Wait until the events so far are in the logs, where the client may look for them."""
        await self._outputs.written()
