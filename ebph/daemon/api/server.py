"""The socket. No client can hold up the daemon, or another client."""

import asyncio
import contextlib
import os
import socket
import struct

from ebph.daemon.api.commands import Caller, Requests
from ebph.daemon.app import Daemon
from ebph.daemon.recordings.session import Demand
from ebph.errors import EbphError, UnfitError, UsageError, reason
from ebph.paths import Paths
from ebph.wire import events, protocol
from ebph.wire.protocol import Json

MAX_CLIENTS = 256
CLIENT_SECONDS = 10
MAX_SUBSCRIBER_BYTES = 1 << 20


def _failure(error: EbphError) -> Json:
    usage = isinstance(error, UsageError)
    return {"ok": False, "error": error.message, "hint": error.hint, "usage": usage}


def _caller(writer: asyncio.StreamWriter) -> Caller:
    peer = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return Caller.of(*struct.unpack("iII", peer)[:2])


class Server:
    """Answers one request a line, for root alone."""

    def __init__(self, daemon: Daemon, requests: Requests, paths: Paths) -> None:
        self._daemon = daemon
        self._requests = requests
        self._paths = paths
        self._clients = 0
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        """Begin to answer."""
        listener = socket.socket(socket.AF_UNIX)
        try:
            self._paths.socket.unlink(missing_ok=True)
            os.fchmod(listener.fileno(), 0o600)  # the file takes this mode as it is made
            with self._paths.socket_address() as address:
                listener.bind(address)
        except OSError as error:
            message = f"cannot listen on {self._paths.socket}: {reason(error)}"
            raise UnfitError(
                message, "Its folder must be writable, and able to hold a socket."
            ) from None
        self._server = await asyncio.start_unix_server(
            self._serve, sock=listener, limit=protocol.MAX_REQUEST_BYTES, backlog=MAX_CLIENTS
        )

    def close(self) -> None:
        """Take no more clients."""
        if self._server:
            self._server.close()
            self._paths.socket.unlink(missing_ok=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients += 1
        try:
            with contextlib.suppress(OSError):
                try:
                    await self._converse(reader, writer)
                except EbphError as error:
                    await self._reply(writer, _failure(error))
                    await self._let_finish(reader, writer)
        finally:
            self._clients -= 1
            writer.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.transport.set_write_buffer_limits(0)  # so that drain() means all is sent
        caller = _caller(writer)
        if caller.uid != 0:
            raise EbphError("only root may use the socket", "Try sudo.")
        if self._clients > MAX_CLIENTS:
            raise EbphError(f"the daemon already has {MAX_CLIENTS} clients", "Close some of them.")
        while line := await self._next_line(reader):
            if not line.strip():
                continue
            try:
                request = protocol.parse_request(line)
                if request["command"] == "subscribe":
                    await self._stream(request, reader, writer)
                    return
                if request["command"] == "record":
                    await self._record(request, caller, reader, writer)
                    return
                reply = {"ok": True, "result": await self._requests.handle(request, caller)}
            except EbphError as error:
                reply = _failure(error)
            await self._reply(writer, reply)

    async def _next_line(self, reader: asyncio.StreamReader) -> bytes:
        try:
            return await asyncio.wait_for(reader.readline(), CLIENT_SECONDS)
        except TimeoutError:
            message = f"no whole request came within {CLIENT_SECONDS} seconds"
            raise UsageError(message, "End each one with a newline.") from None
        except ValueError:
            message = f"the request is longer than {protocol.MAX_REQUEST_BYTES} bytes"
            raise UsageError(message, "Send one JSON object a line.") from None

    async def _reply(self, writer: asyncio.StreamWriter, reply: Json) -> None:
        writer.write(protocol.encode({"version": protocol.VERSION, **reply}))
        await asyncio.wait_for(writer.drain(), CLIENT_SECONDS)

    async def _let_finish(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Closing on a client that is still sending would keep it from reading why."""
        writer.write_eof()
        async with asyncio.timeout(1):
            while await reader.read(1 << 16):
                pass

    async def _record(
        self,
        request: Json,
        caller: Caller,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        demand = Demand(self._daemon, request, caller.pid)
        message = "Began to record: {scope} {target}".format_map(demand.about).removesuffix(" None")
        self._daemon.outputs.emit("command", command="record", message=message, **caller.fields())
        writer.write(
            protocol.encode({"version": protocol.VERSION, "ok": True, "result": demand.about})
        )
        await demand.stream(reader, writer)
        await asyncio.wait_for(writer.drain(), CLIENT_SECONDS)

    async def _stream(
        self, request: Json, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        types = request.get("types") or list(events.TYPES)
        if not isinstance(types, list) or not all(str(each) in events.TYPES for each in types):
            raise UsageError(
                "types is not a list of event types", f"They are {', '.join(events.TYPES)}."
            )

        def send(event: Json, line: bytes) -> None:
            if event["type"] not in types or writer.is_closing():
                return
            if writer.transport.get_write_buffer_size() > MAX_SUBSCRIBER_BYTES:
                self._daemon.subscriber_lines_lost += 1
            else:
                writer.write(line)

        self._daemon.outputs.subscribers.add(send)
        try:
            await self._reply(writer, {"ok": True, "result": {"types": types}})
            while await reader.read(1 << 16):
                pass
        finally:
            self._daemon.outputs.subscribers.remove(send)
