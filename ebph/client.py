"""A client of the daemon's socket."""

import io
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, cast

import ujson

from ebph.errors import EbphError, NoAccessError, NoDaemonError, reason
from ebph.model.baselines.access import Kind
from ebph.model.incident import Severity
from ebph.paths import Paths
from ebph.wire import commands, protocol, replies, triage
from ebph.wire.commands import Command, Result
from ebph.wire.events import Event
from ebph.wire.workloads import WholeBaseline, Workload

REPLY_SECONDS = 120

Target = str | os.PathLike[str]
"""The path of an executable, or the key of a profile."""
ProfileCommand = Literal["normalize", "tolerize", "sensitize", "reset", "delete", "lock", "unlock"]
WorkloadCommand = Literal["normalize", "tolerize", "reset", "delete", "lock", "unlock"]


def _named(target: Target) -> dict[str, object]:
    is_key = isinstance(target, str) and target.isdecimal()
    return {"key": target} if is_key else {"path": os.path.abspath(target)}


class Client:
    """Talks to the daemon under `root`. Failures raise EbphError, as does a wait of `timeout`."""

    def __init__(
        self, root: str | os.PathLike[str] | None = None, *, timeout: float = REPLY_SECONDS
    ) -> None:
        self._paths = Paths(root)
        self._timeout = timeout

    def request(self, command: str, **arguments: object) -> Any:
        """Send one command, and return its result."""
        with self._connect() as connection:
            return self._ask(connection, command, arguments)[0]

    def ask(self, command: Command[Result], **arguments: object) -> Result:
        """Send one command from `ebph.wire.commands`, and return its typed result."""
        return cast(Result, self.request(command.name, **arguments))

    def status(self) -> replies.Status:
        """The daemon's status and counters."""
        return self.ask(commands.STATUS)

    def processes(self, *, threads: bool = False) -> list[replies.Process]:
        """The watched processes, or each of their threads."""
        return self.ask(commands.THREADS if threads else commands.PROCESSES)

    def profiles(self) -> list[replies.Profile]:
        """Every profile."""
        return self.ask(commands.PROFILES)

    def inspect(self, target: Target) -> replies.Inspection:
        """One profile, with its pairs."""
        return self.ask(commands.INSPECT, **_named(target))

    def change(self, command: ProfileCommand, target: Target) -> str:
        """Change a profile, and return a message that says what was done."""
        return self.ask(Command[replies.Change](command), **_named(target))["message"]

    def workloads(self) -> list[Workload]:
        """Every workload that has a baseline, running or not."""
        return self.ask(commands.WORKLOADS)

    def baseline(self, workload: str) -> WholeBaseline:
        """A workload's baseline, with its entries and its new accesses."""
        return self.ask(commands.BASELINE, name=workload)

    def change_workload(self, command: WorkloadCommand, workload: str) -> str:
        """Change a workload's baseline, and return a message that says what was done."""
        return self.ask(Command[replies.Change](command), workload=workload)["message"]

    def add_entry(self, workload: str, kind: Kind, entry: str) -> str:
        """Add an object or pattern to a baseline, and return what was done."""
        return self.ask(commands.ADD_ENTRY, workload=workload, kind=kind, object=entry)["message"]

    def remove_entry(self, workload: str, kind: Kind, entry: str) -> str:
        """Remove an entry from a baseline, and return what was done."""
        result = self.ask(commands.REMOVE_ENTRY, workload=workload, kind=kind, object=entry)
        return result["message"]

    def accept(self, incident: int) -> str:
        """Learn an incident's pairs or accesses, and return what was done."""
        return self.ask(commands.ACCEPT, ids=[incident])["message"]

    def dismiss(self, incident: int) -> str:
        """Close an incident without learning from it, and return what was done."""
        return self.ask(commands.DISMISS, ids=[incident])["message"]

    def undo(self, incident: int) -> str:
        """Reopen an incident, forget what was learnt from it, and return what was done."""
        return self.ask(commands.UNDO, ids=[incident])["message"]

    def mute(
        self,
        seconds: float,
        *,
        program: str | os.PathLike[str] | None = None,
        workload: str | None = None,
        kind: str | None = None,
    ) -> str:
        """Mute the findings that match every given filter, and return what was done."""
        path = None if program is None else os.path.abspath(program)
        result = self.ask(
            commands.MUTE, seconds=seconds, program=path, workload=workload, kind=kind
        )
        return result["message"]

    def mutes(self) -> list[triage.Mute]:
        """The mutes that are in force, oldest first."""
        return self.ask(commands.MUTES)

    def unmute(self, mute: int) -> str:
        """End a mute early, and return what was done."""
        return self.ask(commands.UNMUTE, ids=[mute])["message"]

    def release(self, tid: int | None = None) -> str:
        """Resume one thread's held process, or all held processes, and return what was done."""
        return self.ask(commands.RELEASE, tid=tid, all=tid is None)["message"]

    def set(self, name: str, value: object) -> str:
        """Change a setting until the next reload or restart, and return what was done."""
        return self.ask(commands.SET, name=name, value=value)["message"]

    def incidents(
        self,
        *,
        severity: Severity | None = None,
        since: float | None = None,
        program: str | None = None,
        workload: str | None = None,
        only_open: bool = False,
    ) -> list[replies.Incident]:
        """The stored incidents that match every given filter, oldest first."""
        return self.ask(
            commands.INCIDENTS,
            severity=severity,
            since=since,
            program=program,
            workload=workload,
            open=only_open,
        )

    def incident(self, incident: int, *, evidence: bool = True) -> replies.WholeIncident:
        """One incident, with its pairs and its evidence."""
        return self.ask(commands.INCIDENT, id=incident, evidence=evidence)

    def subscribe(self, types: list[str] | None = None) -> Iterator[Event]:
        """Yield new events until the daemon stops. `types` limits them to those types."""
        connection = self._connect()
        try:
            _, lines = self._ask(connection, "subscribe", {"types": types})
        except EbphError:
            connection.close()
            raise
        return _events(connection, lines)

    @contextmanager
    def record(self, **arguments: object) -> Iterator[tuple[io.BufferedReader, Callable[[], None]]]:
        """Start a recording. Yields a stream of its bytes, and a function that stops it."""
        with self._connect() as connection:
            stream = self._ask(connection, "record", arguments)[1]
            connection.settimeout(None)
            with stream:
                yield stream, lambda: connection.shutdown(socket.SHUT_WR)

    @contextmanager
    def converse(
        self, command: Command[Result], **arguments: object
    ) -> Iterator[tuple[Result, Iterator[Any], socket.socket]]:
        """Send a command that keeps its connection. Yields its result, lines and socket."""
        with self._connect() as connection:
            result, lines = self._ask(connection, command.name, arguments)
            with lines:
                yield result, _events(connection, lines), connection

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(self._timeout)
        try:
            with self._paths.socket_address() as address:
                connection.connect(address)
        except OSError as error:
            connection.close()
            if isinstance(error, PermissionError):
                message = f"permission denied on {self._paths.socket}"
                raise NoAccessError(message, "Only root may use it: try sudo.") from None
            if isinstance(error, BlockingIOError | TimeoutError):
                raise EbphError("the daemon is not taking requests", "See its log.") from None
            hint = "Start one with `ebphd start`, or name its root with --root."
            raise NoDaemonError(f"no daemon is running at {self._paths.socket}", hint) from None
        return connection

    def _ask(
        self, connection: socket.socket, command: str, arguments: dict[str, Any]
    ) -> tuple[Any, io.BufferedReader]:
        lines = connection.makefile("rb")
        request = {"version": protocol.VERSION, "command": command, **arguments}
        try:
            connection.sendall(protocol.encode(request))
            return protocol.decode_reply(lines.readline()), lines
        except (OSError, ValueError) as error:
            cause = reason(error) if isinstance(error, OSError) else "it hung up"
            hint = f"See its log in {self._paths.logs}."
            raise EbphError(f"the daemon did not answer: {cause}", hint) from None


def _events(connection: socket.socket, lines: Iterator[bytes]) -> Iterator[Any]:
    with connection:
        connection.settimeout(None)
        try:
            for line in lines:
                if line.endswith(b"\n"):
                    yield ujson.loads(line)
        except ConnectionError:
            return
