"""Showing the log on a terminal, which may be paused or gone."""

import contextlib
import os
import queue
import sys
import threading

_MAX_WAITING_LINES = 4096
_LAST_LINES_SECONDS = 1


class Terminal:
    """Prints lines from a thread. If the terminal is too slow, lines appear only in the log."""

    def __init__(self) -> None:
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._print_lines, name="terminal", daemon=True)
        self._thread.start()

    def show(self, line: str) -> None:
        """Queue a line for printing, or drop it if the queue is full."""
        if self._lines.qsize() < _MAX_WAITING_LINES:
            self._lines.put(line)

    def close(self) -> None:
        """Give the last lines a moment to be printed."""
        self._lines.put(None)
        self._thread.join(_LAST_LINES_SECONDS)

    def _print_lines(self) -> None:
        while (line := self._lines.get()) is not None:
            unwritten = f"{line}\n".encode(sys.stdout.encoding, "backslashreplace")
            with contextlib.suppress(OSError):
                while unwritten:  # print() takes a lock that would block the exit
                    unwritten = unwritten[os.write(sys.stdout.fileno(), unwritten) :]
