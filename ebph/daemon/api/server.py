"""The socket server. No client can block the daemon or another client."""

import asyncio
import contextlib
import os
import socket
import struct

from ebph.daemon.api.caller import Caller
from ebph.daemon.api.routing import Connection, Routes, Stream
from ebph.daemon.pacing import pace
from ebph.errors import EbphError, UnfitError, UsageError, reason
from ebph.paths import Paths
from ebph.wire import protocol
from ebph.wire.requests import MAX_REQUEST_BYTES, parse_request

MAX_CLIENTS = 256
"""A further client gets an error and is disconnected."""
CLIENT_SECONDS = 10
"""A client that takes longer to send a request, or to read a block of a reply, is disconnected."""
_BLOCK_BYTES = 1 << 18


def _caller(writer: asyncio.StreamWriter) -> Caller:
    peer = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return Caller.of(*struct.unpack("iII", peer)[:2])


async def _encoded(result: object) -> list[bytes]:
    """Encode a reply in blocks, yielding to the event loop between them."""
    blocks, block = [], bytearray()
    for piece in protocol.encode_result_in_pieces(result):
        block += piece
        if len(block) >= _BLOCK_BYTES:
            blocks.append(bytes(block))
            block.clear()
            await pace()
    return [*blocks, bytes(block)]


def _failure(error: Exception) -> bytes:
    """The reply to a request that raised an error. An unexpected error is also logged."""
    if not isinstance(error, EbphError):
        context = {"message": "a request failed", "exception": error}
        asyncio.get_running_loop().call_exception_handler(context)
        message = f"the daemon failed on this request: {error!r:.200}"
        error = EbphError(message, "This is a fault in ebpH; events.jsonl has its trace.")
    return protocol.encode_failure(error)


class Server:
    """Answers one request per line. Only root may connect."""

    def __init__(self, routes: Routes, paths: Paths) -> None:
        self._routes = routes
        self._paths = paths
        self._clients = 0
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        """Make the socket, and begin to answer on it."""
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
        # From Python 3.13 on, start_unix_server would stat the address. That names a descriptor
        # which is closed by now, and which another thread may have reused.
        self._server = await asyncio.start_server(
            self._serve, sock=listener, limit=MAX_REQUEST_BYTES, backlog=MAX_CLIENTS
        )

    def close(self) -> None:
        """Stop accepting clients."""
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
                    await self._reply(writer, protocol.encode_failure(error))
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
            streaming = False
            try:
                request = parse_request(line)
                route = self._routes.find(request)
                if isinstance(route, Stream):
                    streaming = True
                    await route.handler(request, Connection(caller, reader, writer))
                    break
                reply = await _encoded(await self._routes.answer(request, caller))
            except Exception as error:
                if streaming and isinstance(error, ConnectionError):
                    return  # the client has gone
                reply = [_failure(error)]
            await self._routes.before_reply()
            await self._reply(writer, *reply)
        await asyncio.wait_for(writer.drain(), CLIENT_SECONDS)

    async def _next_line(self, reader: asyncio.StreamReader) -> bytes:
        await asyncio.sleep(0)  # yield, or buffered lines would starve other tasks
        try:
            return await asyncio.wait_for(reader.readline(), CLIENT_SECONDS)
        except TimeoutError:
            message = f"no whole request came within {CLIENT_SECONDS} seconds"
            raise UsageError(message, "End each one with a newline.") from None
        except ValueError:
            message = f"the request is longer than {MAX_REQUEST_BYTES} bytes"
            raise UsageError(message, "Send one JSON object a line.") from None

    async def _reply(self, writer: asyncio.StreamWriter, *blocks: bytes) -> None:
        for block in blocks:
            writer.write(block)
            await asyncio.wait_for(writer.drain(), CLIENT_SECONDS)

    async def _let_finish(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Drain a refused client's input. Closing now would stop it from reading the error."""
        writer.write_eof()
        async with asyncio.timeout(1):
            while await reader.read(1 << 16):
                pass
