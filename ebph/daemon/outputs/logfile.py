"""A log that can be rotated at any moment, and that outlasts a full disk."""

import errno
import os
from pathlib import Path

from ebph.daemon.outputs.health import Health, Subject
from ebph.errors import reason

MAX_BACKLOG_BYTES = 4 << 20


class LogFile:
    """One log, whose lines wait in a bounded backlog until they are written whole."""

    def __init__(self, directory: Path, name: Subject, health: Health) -> None:
        self._path = directory / name
        self._name: Subject = name
        self._health = health
        self._backlog = bytearray()

    def add(self, line: bytes) -> None:
        """Queue a line, or count it as lost."""
        if len(self._backlog) + len(line) > MAX_BACKLOG_BYTES:
            self.flush()
        if len(self._backlog) + len(line) > MAX_BACKLOG_BYTES:
            self._health.counts["log_lines_lost"] += 1
        else:
            self._backlog += line

    def flush(self) -> None:
        """Write what is queued. The file is opened each time, so rotation needs no signal."""
        if not self._backlog:
            return
        try:
            self._path.parent.mkdir(0o750, parents=True, exist_ok=True)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
            fd = os.open(self._path, flags, 0o640)
            try:
                self._write(fd)
            finally:
                os.close(fd)
        except OSError as error:
            self._health.problem[self._name] = f"cannot write {self._path}: {reason(error)}"
        else:
            self._health.problem[self._name] = None

    def _write(self, fd: int) -> None:
        while self._backlog:
            written = os.write(fd, self._backlog)
            whole = self._backlog.rfind(b"\n", 0, written) + 1
            del self._backlog[:whole]
            if whole < written:  # the disk filled up within a line
                os.ftruncate(fd, os.fstat(fd).st_size - (written - whole))
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
