"""A log file that can be rotated at any time, and that survives a full or hung disk."""

import asyncio
import errno
import os
import stat
import time
from collections import deque
from concurrent.futures import Future
from pathlib import Path

from ebph.daemon.outputs.health import Health, Subject
from ebph.daemon.workers import PATH_SECONDS, Worker
from ebph.errors import reason

MAX_BACKLOG_BYTES = 4 << 20
"""For each log. Further lines are dropped: `log_lines_lost`."""
_EAGER_BYTES = 128 << 10
_WAIT_SECONDS = 1


class LogFile:
    """One log. Lines wait in a bounded backlog until a worker thread has written them in full."""

    def __init__(self, directory: Path, name: Subject, health: Health) -> None:
        self._path = directory / name
        self._name: Subject = name
        self._health = health
        self._worker = Worker(name)
        self._lines: deque[bytes] = deque()
        self._bytes_added = self._bytes_flushed = 0
        self._write_is_queued = False
        self._last_write: Future[None] | None = None
        # Only the thread changes these.
        self._taken = bytearray()
        self._bytes_written = 0
        self._writing_since: float | None = None

    def add(self, line: bytes) -> None:
        """Queue a line, or count it as lost."""
        if self._bytes_added - self._bytes_written + len(line) > MAX_BACKLOG_BYTES:
            self._health.counts["log_lines_lost"] += 1
            return
        self._lines.append(line)
        self._bytes_added += len(line)
        if self._bytes_added - self._bytes_flushed > _EAGER_BYTES:
            self.flush()

    def flush(self) -> None:
        """Start writing what is queued. Each write opens the file, so rotation needs no signal."""
        if self._seconds_writing() > PATH_SECONDS:
            self._health.problem[self._name] = f"cannot write {self._path}: it does not answer"
        self._bytes_flushed = self._bytes_added
        if self._bytes_written < self._bytes_added and not self._write_is_queued:
            self._write_is_queued = True
            self._last_write = self._worker.start(self._open_and_write)

    async def written(self) -> None:
        """Wait until the lines that were flushed are in the file, unless its disk is slow."""
        seconds = _WAIT_SECONDS - self._seconds_writing()
        if self._last_write and not self._last_write.done() and seconds > 0:
            await asyncio.wait([asyncio.wrap_future(self._last_write)], timeout=seconds)

    def _seconds_writing(self) -> float:
        since = self._writing_since
        return time.monotonic() - since if since else 0

    def _open_and_write(self) -> None:
        self._write_is_queued, self._writing_since = False, time.monotonic()
        self._taken += b"".join(self._lines.popleft() for _ in range(len(self._lines)))
        problem = None
        try:
            if self._taken:
                fd = self._open()
                try:
                    self._write(fd)
                finally:
                    os.close(fd)
        except OSError as error:
            problem = f"cannot write {self._path}: {reason(error)}"
        self._writing_since = None
        self._health.problem[self._name] = problem

    def _open(self) -> int:
        self._path.parent.mkdir(0o750, parents=True, exist_ok=True)
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY
        return os.open(self._path, flags, 0o640)

    def _write(self, fd: int) -> None:
        while self._taken:
            kept = written = os.write(fd, self._taken)
            if written < len(self._taken) and stat.S_ISREG(os.fstat(fd).st_mode):
                kept = self._taken.rfind(b"\n", 0, written) + 1
            del self._taken[:kept]
            self._bytes_written += kept
            if kept < written:  # the disk filled up within a line
                os.ftruncate(fd, os.fstat(fd).st_size - (written - kept))
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
