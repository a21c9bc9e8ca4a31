"""Exporting metrics to a file and over HTTP."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable
from pathlib import Path

from ebph.daemon.outputs.health import Health
from ebph.daemon.workers import StuckError, Worker, in_thread
from ebph.errors import EbphError, reason
from ebph.settings.fields import Settings
from ebph.settings.kinds import split_address
from ebph.store.folder import replace_files
from ebph.wire import replies

MAX_CLIENTS = 16
"""A further HTTP client is disconnected, as is one that is too slow or sends too much."""
_CLIENT_SECONDS = 5
_MAX_REQUEST_BYTES = 8192
_FILE_SECONDS = 15
_FRESH_SECONDS = 0.25


def _render(status: replies.Status) -> bytes:
    try:
        from ebph.daemon.outputs import metrics  # imported late, to save memory if unused
    except ModuleNotFoundError:
        hint = "Install python3-prometheus-client."
        raise EbphError("metrics need prometheus-client", hint) from None
    return metrics.render(status)


def _is_special(path: Path) -> bool:
    """Whether a path is a device, a FIFO or a socket, which must not be replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


def _put(path: Path, content: bytes) -> None:
    if _is_special(path):
        raise OSError("it is not a regular file")
    replace_files(path.parent, [(path.name, content)], 0o644)


def _remove(path: Path) -> None:
    if not _is_special(path):
        path.unlink()


class MetricsExporter:
    """Exports the daemon's status as metrics, to `metrics_file` and on `metrics_listen`."""

    def __init__(
        self, status: Callable[[], replies.Status], health: Health, settings: Settings
    ) -> None:
        self._status = status
        self._problem = health.problem
        self._listening = asyncio.Lock()
        self._abandoned: set[str] = set()
        self._worker = Worker("metrics")
        self._writing = asyncio.Lock()
        self._serving = asyncio.Lock()
        self._listen, self._file = settings.metrics_listen, settings.metrics_file
        self._server: asyncio.Server | None = None
        self._clients = 0
        self._file_due = self._fresh_until = 0.0
        self._served = b""

    async def render(self) -> bytes:
        """The current metrics."""
        return await self._worker.run(_render, self._status())  # the first call imports slowly

    def configure(self, settings: Settings) -> None:
        """Apply `metrics_file`.

        A new `metrics_listen` can fail, so `move_listener` applies that.
        """
        if settings.metrics_file != self._file:
            if self._file != "off":
                self._abandoned.add(self._file)
            self._file, self._file_due = settings.metrics_file, 0
            self._problem["metrics_file"] = None

    async def move_listener(self, address: str) -> None:
        """Listen on a new address instead of the current one, or fail and change nothing."""
        async with self._listening:
            if address != self._listen:
                server = await self._open(address)
                if self._server:
                    self._server.close()
                self._server, self._listen = server, address
                self._problem["metrics_listen"] = None

    async def listen_if_down(self) -> None:
        """Try again to listen on the configured address, if earlier attempts failed."""
        async with self._listening:
            try:
                self._server = self._server or await self._open(self._listen)
            except EbphError as error:
                self._problem["metrics_listen"] = error.message
            else:
                self._problem["metrics_listen"] = None

    async def write_if_due(self) -> None:
        """Rewrite the file when due. Remove an old file once the new one works or is `off`."""
        async with self._writing:
            if self._file != "off" and time.monotonic() >= self._file_due:
                await self._write(self._file)
            while (unwanted := self._abandoned - {self._file}) and not self._problem[
                "metrics_file"
            ]:
                name = unwanted.pop()
                self._abandoned.remove(name)
                with contextlib.suppress(OSError, StuckError):  # a stale file shows by its age
                    await in_thread(name, functools.partial(_remove, Path(name)), tries=1)

    async def stop(self) -> None:
        """Write the file a last time, so that it says that monitoring has ended."""
        self._file_due = 0
        await self.write_if_due()

    async def _write(self, name: str) -> None:
        self._file_due, path, problem = time.monotonic() + _FILE_SECONDS, Path(name), None
        try:
            await in_thread(name, functools.partial(_put, path, await self.render()), tries=1)
        except OSError as error:
            problem = f"cannot write {path}: {reason(error)}"
        except StuckError:
            problem = f"cannot write {path}: it does not answer"
        except EbphError as error:
            problem = f"cannot write {path}: {error}"
        if name == self._file:
            self._problem["metrics_file"] = problem

    async def _open(self, address: str) -> asyncio.Server | None:
        if address == "off":
            return None
        host, port = split_address(address)
        try:
            return await asyncio.start_server(self._serve, host, port, limit=_MAX_REQUEST_BYTES)
        except OSError as error:
            message = f"cannot listen on {address}: {reason(error)}"
            raise EbphError(message, "Choose another metrics_listen.") from None

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients += 1
        try:
            with contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
                async with asyncio.timeout(_CLIENT_SECONDS):
                    if self._clients <= MAX_CLIENTS:
                        writer.transport.set_write_buffer_limits(0)
                        writer.write(await self._answer(await reader.readuntil(b"\r\n\r\n")))
                        await writer.drain()
        finally:
            self._clients -= 1
            writer.transport.abort()

    async def _answer(self, request: bytes) -> bytes:
        status, body = "404 Not Found", b"The metrics are at /metrics.\n"
        if request.startswith((b"GET /metrics ", b"GET /metrics?")):
            try:
                async with self._serving:
                    if time.monotonic() >= self._fresh_until:  # cached, so polling is cheap
                        self._served = await self.render()
                        self._fresh_until = time.monotonic() + _FRESH_SECONDS
                status, body = "200 OK", self._served
            except EbphError as error:
                status, body = "500 Internal Server Error", f"{error}\n".encode()
        head = (
            f"HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        return head.encode() + body
