"""A client of the daemon's socket."""

import io
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, cast

import ujson

from ebph.errors import EbphError, NoDaemonError, UsageError, reason
from ebph.paths import Paths
from ebph.wire import protocol, replies
from ebph.wire.protocol import Json

REPLY_SECONDS = 120

Target = str | os.PathLike[str]
"""The path of an executable, or the key of a profile."""
ProfileCommand = Literal["normalize", "tolerize", "sensitize", "reset", "delete", "lock", "unlock"]


def _named(target: Target) -> Json:
    is_key = isinstance(target, str) and target.isdecimal()
    return {"key": target} if is_key else {"path": os.path.abspath(target)}


class Client:
    """Talks to the daemon under `root`. Failures raise EbphError."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self._paths = Paths(root)

    def request(self, command: str, **arguments: object) -> Any:
        """Send one command, and return its result."""
        with self._connect() as connection:
            return self._ask(connection, command, arguments)[0]

    def status(self) -> replies.Status:
        """What the daemon is doing, and what it has lost."""
        return cast(replies.Status, self.request("status"))

    def processes(self, *, threads: bool = False) -> list[replies.Process]:
        """The watched processes, or each of their threads."""
        return cast(list[replies.Process], self.request("threads" if threads else "processes"))

    def profiles(self) -> list[replies.Profile]:
        """Every profile."""
        return cast(list[replies.Profile], self.request("profiles"))

    def inspect(self, target: Target) -> replies.Inspection:
        """One profile, with its pairs."""
        return cast(replies.Inspection, self.request("inspect", **_named(target)))

    def change(self, command: ProfileCommand, target: Target) -> str:
        """Change a profile. This and the next three return what was done, in words."""
        return str(self.request(command, **_named(target))["message"])

    def accept(self, incident: int) -> str:
        """Teach a profile the pairs of an incident."""
        return str(self.request("accept", id=incident)["message"])

    def release(self, tid: int | None = None) -> str:
        """Let the process of one thread run again, or every process."""
        return str(self.request("release", tid=tid, all=tid is None)["message"])

    def set(self, name: str, value: object) -> str:
        """Change a setting until the next reload or restart."""
        return str(self.request("set", name=name, value=value)["message"])

    def incidents(self) -> list[replies.Incident]:
        """The incidents that are kept, oldest first."""
        return cast(list[replies.Incident], self.request("incidents"))

    def incident(self, incident: int, *, evidence: bool = True) -> replies.WholeIncident:
        """One incident, whole."""
        return cast(replies.WholeIncident, self.request("incident", id=incident, evidence=evidence))

    def subscribe(self, types: list[str] | None = None) -> Iterator[Json]:
        """Events from now on, of all types or of some, until the daemon stops."""
        connection = self._connect()
        try:
            _, lines = self._ask(connection, "subscribe", {"types": types})
        except EbphError:
            connection.close()
            raise
        return _events(connection, lines)

    @contextmanager
    def record(self, **arguments: object) -> Iterator[tuple[io.BufferedReader, Callable[[], None]]]:
        """The bytes of a recording as it is made, and a function that brings it to its end."""
        with self._connect() as connection:
            stream = self._ask(connection, "record", arguments)[1]
            connection.settimeout(None)
            with stream:
                yield stream, lambda: connection.shutdown(socket.SHUT_WR)

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(REPLY_SECONDS)
        try:
            with self._paths.socket_address() as address:
                connection.connect(address)
        except OSError as error:
            connection.close()
            if isinstance(error, PermissionError):
                message = f"permission denied on {self._paths.socket}"
                raise EbphError(message, "Only root may use it: try sudo.") from None
            if isinstance(error, BlockingIOError | TimeoutError):
                raise EbphError("the daemon is not taking requests", "See its log.") from None
            hint = "Start one with `ebphd start`, or name its root with --root."
            raise NoDaemonError(f"no daemon is running at {self._paths.socket}", hint) from None
        return connection

    def _ask(
        self, connection: socket.socket, command: str, arguments: Json
    ) -> tuple[Any, io.BufferedReader]:
        lines = connection.makefile("rb")
        request = {"version": protocol.VERSION, "command": command, **arguments}
        try:
            connection.sendall(protocol.encode(request))
            reply = ujson.loads(lines.readline())
        except (OSError, ValueError) as error:
            cause = reason(error) if isinstance(error, OSError) else "it hung up"
            hint = f"See its log in {self._paths.logs}."
            raise EbphError(f"the daemon did not answer: {cause}", hint) from None
        if not reply["ok"]:
            kind = UsageError if reply["usage"] else EbphError
            raise kind(reply["error"], reply["hint"])
        return reply["result"], lines


def _events(connection: socket.socket, lines: Iterator[bytes]) -> Iterator[Json]:
    with connection:
        connection.settimeout(None)
        try:
            for line in lines:
                if line.endswith(b"\n"):
                    yield ujson.loads(line)
        except ConnectionError:
            return
