"""ebph-notify's log, and the problems that it has the daemon show in `status`."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator

from ebph.notify.settings import Receiver
from ebph.notify.transports import DeliveryError
from ebph.text import printable

FAILURES_FOR_A_PROBLEM = 4
"""With the back-off, this many in a row take about 7 seconds."""
_LONG_SECONDS = 60
"""A receiver that takes this long to answer, or asks for such a wait, is a problem at once."""


class Problems:
    """Which receivers keep failing. Any thread may use it."""

    def __init__(self) -> None:
        self.of_settings: str | None = None
        self._lock = threading.Lock()
        self._failures = Counter[str]()
        self._last_failure: dict[str, str] = {}
        self._sending: dict[str, tuple[str, float]] = {}

    def log(self, text: str) -> None:
        """Write a line to standard error, which under systemd is the journal."""
        with contextlib.suppress(OSError):
            sys.stderr.write(f"{printable(text)}\n")

    @contextlib.contextmanager
    def watching(self, receiver: Receiver) -> Iterator[None]:
        """Record how a delivery ends. It is timed too: a trickling answer causes no timeout."""
        with self._lock:
            self._sending[_key(receiver)] = receiver.name, time.monotonic()
        try:
            yield
        except DeliveryError as failure:
            self._note_failure(receiver, failure)
            raise
        else:
            self._note_success(receiver)
        finally:
            with self._lock:
                del self._sending[_key(receiver)]

    def _note_failure(self, receiver: Receiver, failure: DeliveryError) -> None:
        """Count a failure, and log it unless it is the same as the last."""
        key, is_long = _key(receiver), failure.retry_after >= _LONG_SECONDS
        with self._lock:
            self._failures[key] += FAILURES_FOR_A_PROBLEM if is_long else 1
            is_new = self._last_failure.get(key) != failure.message
            self._last_failure[key] = failure.message
        if is_new:
            self.log(str(failure))

    def _note_success(self, receiver: Receiver) -> None:
        """End a receiver's problem."""
        with self._lock:
            del self._failures[_key(receiver)]
            self._last_failure.pop(_key(receiver), None)

    def current(self) -> list[str]:
        """Every problem."""
        long_ago = time.monotonic() - _LONG_SECONDS
        with self._lock:
            failing = [key for key, it in self._failures.items() if it >= FAILURES_FOR_A_PROBLEM]
            stuck = [name for name, since in self._sending.values() if since < long_ago]
            problems = [self._last_failure[key] for key in failing]
        problems += [f"cannot send to {name}: its answer does not end" for name in stuck]
        problems += [self.of_settings] if self.of_settings else []
        return [f"ebph-notify {printable(it)}" for it in problems]


def _key(receiver: Receiver) -> str:
    """Names need not be unique, and the heartbeat may have a receiver's URL."""
    return receiver.key + receiver.name
