"""Saves the effect of commands that last until the daemon stops, so that it survives a crash."""

import contextlib
import os
from pathlib import Path
from typing import NotRequired, TypedDict

import ujson

from ebph.daemon.workers import DISK_SECONDS, Worker, within
from ebph.decoding import decode
from ebph.errors import EbphError, reason
from ebph.wire.requests import Request

_RESERVED_BYTES = 16 << 10


class _Content(TypedDict):
    command_line: object
    settings: dict[str, object]
    is_off: bool
    unfinished: NotRequired[dict[str, object] | None]


class Overrides:
    """What `set`, `response` and `off` have changed since the start, or since the last reload.

    This is not in the database, since it must end with a reboot, and must be kept even while the
    database's disk hangs. The file is beside the pid file, and is rewritten in place, which works
    on a full disk. It applies only to a daemon with the same `command_line`.
    """

    def __init__(self, file: Path, command_line: object) -> None:
        self._file = file
        self._command_line = ujson.loads(ujson.dumps(command_line))
        self._worker = Worker("overrides")
        self._written = b""
        self.settings: dict[str, object] = {}
        self.is_off = False
        self.unfinished: dict[str, object] | None = None
        """A request that changed a setting and the database, until the database is saved."""

    async def recover(self) -> list[Request]:
        """The requests that restore the overrides of a daemon that crashed, urgent ones first."""
        with contextlib.suppress(OSError, ValueError):
            content = await within(
                DISK_SECONDS, self._file, self._worker.run(self._file.read_bytes)
            )
            saved = decode(_Content, ujson.loads(content))
            if saved["command_line"] == self._command_line:
                self.settings, self.is_off = saved["settings"], saved["is_off"]
                self.unfinished = saved.get("unfinished")
        with contextlib.suppress(EbphError):  # the first change retries, and reports the error
            await self.save()
        names = sorted(self.settings, key=lambda name: name != "response")
        return [
            *([{"command": "off"}] if self.is_off else []),
            *([self.unfinished] if self.unfinished else []),
            *({"command": "set", "name": it, "value": self.settings[it]} for it in names),
        ]

    async def save(self) -> None:
        """Bring the file up to date, or raise EbphError."""
        fields: _Content = {
            "command_line": self._command_line,
            "settings": self.settings,
            "is_off": self.is_off,
            "unfinished": self.unfinished,
        }
        content = ujson.dumps(fields).encode()
        try:
            await within(DISK_SECONDS, self._file, self._worker.run(self._write, content))
        except OSError as error:
            raise EbphError(f"cannot write {self._file}: {reason(error)}") from None

    def end(self) -> None:
        """Remove the file, since the daemon was told to stop."""
        self._file.unlink(missing_ok=True)

    def _write(self, content: bytes) -> None:
        if content != self._written:
            fd = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            with open(fd, "wb") as file:
                file.write(content.ljust(max(os.fstat(fd).st_size, _RESERVED_BYTES)))
            self._written = content
