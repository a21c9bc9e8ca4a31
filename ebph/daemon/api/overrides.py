"""The commands that last until the daemon is stopped, kept so that a crash does not end them."""

import contextlib
import os
from pathlib import Path

import ujson

from ebph.daemon.workers import DISK_SECONDS, Worker, blocking_errand, within
from ebph.errors import EbphError, reason
from ebph.wire.requests import Request

_RESERVED_BYTES = 16 << 10


class Overrides:
    """What `set`, `response` and `off` have changed since the start, or since the last reload.

    The file is beside the pid file, and is rewritten in place, as a full disk allows. It counts
    only for a daemon with the same `command_line`.
    """

    def __init__(self, file: Path, command_line: object) -> None:
        self._file = file
        self._command_line = ujson.loads(ujson.dumps(command_line))
        self._worker = Worker("overrides")
        self.settings: dict[str, object] = {}
        self.is_off = False

    def recover(self) -> list[Request]:
        """The requests that bring back the overrides of a daemon that died, urgent ones first."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            saved = ujson.loads(blocking_errand(self._file, self._file.read_bytes))
            if saved["command_line"] == self._command_line:
                self.settings, self.is_off = dict(saved["settings"]), bool(saved["is_off"])
        with contextlib.suppress(OSError):  # the first change tries again, and says why not
            blocking_errand(self._file, lambda: self._write(self._content()))
        names = sorted(self.settings, key=lambda name: name != "response")
        requests = [{"command": "set", "name": it, "value": self.settings[it]} for it in names]
        return [{"command": "off"}, *requests] if self.is_off else list(requests)

    async def save(self) -> None:
        """Bring the file up to date, or raise EbphError."""
        try:
            await within(DISK_SECONDS, self._file, self._worker.run(self._write, self._content()))
        except OSError as error:
            raise EbphError(f"cannot write {self._file}: {reason(error)}") from None

    def end(self) -> None:
        """Remove the file, as the daemon was told to stop."""
        self._file.unlink(missing_ok=True)

    def _content(self) -> bytes:
        fields = {"settings": self.settings, "is_off": self.is_off}
        return ujson.dumps({"command_line": self._command_line, **fields}).encode()

    def _write(self, content: bytes) -> None:
        fd = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        with open(fd, "wb") as file:
            file.write(content.ljust(max(os.fstat(fd).st_size, _RESERVED_BYTES)))
