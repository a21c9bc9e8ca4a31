"""Routing requests to handlers, with the waiting, logging and saving that each kind needs."""

import asyncio
import enum
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from ebph.daemon.api.caller import Caller
from ebph.daemon.api.overrides import Overrides
from ebph.daemon.dispatch import Dispatcher
from ebph.daemon.outputs import Masks, Outputs
from ebph.daemon.pacing import Pacer, paced
from ebph.daemon.response import Responder
from ebph.daemon.storage import Scope, Storage
from ebph.daemon.turns import Turns
from ebph.errors import EbphError, UsageError
from ebph.wire import commands, protocol, replies
from ebph.wire.commands import Command, Result
from ebph.wire.events import CommandSubject
from ebph.wire.requests import Request, switch

ChangeResult = TypeVar("ChangeResult", bound=replies.Change)

_WARNINGS_SHOWN = 4
_WITHOUT_NAMES = commands.SET.name, commands.RELOAD.name
"""The commands whose replies need no masks, and may show the patterns of `redact`."""


class SavedIn(enum.Flag):
    """Where a change is saved before its reply."""

    NOTHING = 0
    DATABASE = enum.auto()
    """Includes the profile files."""
    OVERRIDES = enum.auto()


@dataclass(frozen=True)
class Route(Generic[Result]):
    """A row of the table of commands: a Query, a Change or a Stream."""

    command: Command[Result]

    @property
    def name(self) -> str:
        """The command's name on the socket."""
        return self.command.name


@dataclass(frozen=True)
class Query(Route[Result]):
    """A command that changes nothing."""

    handler: Callable[[Request], Awaitable[Result]]
    hash_seconds: float = 0


@dataclass(frozen=True)
class Change(Route[ChangeResult]):
    """A command that changes something, and is logged with its caller."""

    handler: Callable[[Request], Awaitable[ChangeResult]]
    hash_seconds: float = 0
    saved_in: SavedIn = SavedIn.DATABASE


@dataclass(frozen=True)
class UrgentChange(Change[ChangeResult]):
    """A change that an operator needs in an emergency.

    It goes ahead of waiting requests, and is made even if it cannot be saved.
    """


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
        self.writer.write(b"".join(protocol.encode_result_in_pieces(result)))


@dataclass(frozen=True)
class Stream(Route[Result]):
    """A command that keeps using the connection until the connection closes."""

    handler: Callable[[Request, Connection[Result]], Awaitable[None]]


@dataclass(frozen=True)
class Variant:
    """A route that replaces a command's usual one if the request has any of these arguments."""

    arguments: tuple[str, ...]
    route: Route[Any]


def _is_urgent(route: Route[Any], request: Request) -> bool:
    sets_response = route.name == commands.SET.name and request.get("name") == "response"
    return isinstance(route, UrgentChange) or sets_response


def _with_warnings(message: str, warnings: list[str], masks: Masks) -> str:
    shown = [masks.in_message(warning) for warning in warnings[:_WARNINGS_SHOWN]]
    more = len(warnings) - len(shown)
    shown += [f"`ebph-admin response` lists {more:,} more warnings"] if more else []
    return ". ".join([message, *shown])


def _only_incident(result: dict[str, Any]) -> dict[str, Any] | None:
    """If a command closed exactly one incident, its fields and those of the program it taught."""
    if len(incidents := result.get("incidents", ())) != 1:
        return None
    newest_by_path = {profile["path"]: profile for profile in incidents[0]["profiles"]}
    return {**next(iter(newest_by_path.values()), {}), **incidents[0]}


@dataclass
class Routes:
    """Every command by name. Pending kernel events are handled before each query or change."""

    _dispatcher: Dispatcher
    _responder: Responder
    _outputs: Outputs
    _storage: Storage
    _overrides: Overrides
    _turns: Turns
    _routes: list[Route[Any]]
    _variants: list[Variant]

    def __post_init__(self) -> None:
        self._urgent_requests, self._other_requests = Pacer(), Pacer()
        self._by_name = {it.name: it for it in self._routes}

    def find(self, request: Request) -> Route[Any]:
        """The route of a request's command."""
        name = str(request["command"])
        if name not in self._by_name:
            hint = f"The commands are {', '.join(self._by_name)}."
            raise UsageError(f"unknown command {name[:80]!r}", hint)
        for variant in self._variants:
            if variant.route.name == name and not request.keys().isdisjoint(variant.arguments):
                return variant.route
        return self._by_name[name]

    async def answer(self, request: Request, caller: Caller) -> object:
        """Carry out a query or a change, and return its result. A failure raises EbphError."""
        route = self.find(request)
        assert isinstance(route, Query | Change)
        if route.name in _WITHOUT_NAMES:
            return await self._carry_out(route, request, caller)
        try:
            result = await self._carry_out(route, request, caller)
        except EbphError as error:
            mask = self._outputs.masks.in_message
            error.message, error.hint = mask(error.message), mask(error.hint)
            raise
        return await self._outputs.masks.for_reply(result)

    async def _carry_out(
        self, route: Query[Any] | Change[Any], request: Request, caller: Caller
    ) -> object:
        await self._dispatcher.catch_up(route.hash_seconds)
        await (self._urgent_requests if _is_urgent(route, request) else self._other_requests).pace()
        is_dry_run = isinstance(route, PreviewableChange) and switch(request, "dry_run")
        if isinstance(route, Query) or is_dry_run:
            return await route.handler(request)
        if request.get("dry_run"):
            raise UsageError(f"{route.name} has no dry run", "Nothing was changed.")
        self._turns.check_open()
        is_stored = SavedIn.DATABASE in route.saved_in
        if is_stored and (not _is_urgent(route, request) or request.get("mode") == "enforce"):
            await self._storage.check()
        enforced = self._responder.targets.enforced()
        result = await route.handler(request)
        if is_stored:
            self._storage.note_change()
        if is_stored and SavedIn.OVERRIDES in route.saved_in:
            self._overrides.unfinished = dict(request)
        done = result["message"]
        try:
            await self._responder.review()
            if begun := self._responder.targets.enforced() - enforced:
                warnings_of = self._responder.targets.rehearsal()
                warnings = [it async for each in paced(begun) for it in warnings_of(each)]
                result["message"] = _with_warnings(done, sorted(warnings), self._outputs.masks)
        finally:
            await self._log(route.name, result, caller)
        try:
            await self._save(route.saved_in)
        except EbphError as error:
            hint = "It is in force, but a restart may undo it until saving works again."
            raise EbphError(f"{done}, but {error.message}", hint) from None
        return result

    async def _save(self, saved_in: SavedIn) -> None:
        overrides, unfinished = self._overrides, self._overrides.unfinished
        if SavedIn.OVERRIDES in saved_in:
            await overrides.save()
        if SavedIn.DATABASE in saved_in:
            await self._storage.save(Scope.COMMAND)
            if unfinished and overrides.unfinished is unfinished:
                overrides.unfinished = None
                await overrides.save()

    async def _log(self, command: str, result: dict[str, Any], caller: Caller) -> None:
        await self._dispatcher.catch_up()  # log the command's effects before the command
        event = caller.did(command, result["message"])
        changed = _only_incident(result) or result
        subject = {it: changed[it] for it in CommandSubject.__annotations__ if it in changed}
        if "value" not in subject:
            subject.pop("name", None)  # in an event, only a setting has a name
        self._outputs.emit({**event, **cast(CommandSubject, subject)})

    async def before_reply(self) -> None:
        """Wait until pending events are in the logs, where the client may look for them next."""
        await self._outputs.written()
