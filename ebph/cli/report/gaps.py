"""When nothing was monitored, from the history of starts, stops, `off` and `on`."""

from collections import deque

from ebph.store.history import MonitoringState
from ebph.wire.report import Gap, GapCause

MAX_GAPS = 10_000


class Gaps:
    """Follows the changes of monitoring in order of time, including some before the period."""

    def __init__(self, since: float) -> None:
        self._since = since
        self._found: deque[Gap] = deque(maxlen=MAX_GAPS)
        self._open: tuple[float, GapCause] | None = None
        self._last_alive: float | None = None
        self.left_out = 0

    def add(self, state: MonitoringState, when: float) -> None:
        """Take in one change, or a sign that the daemon was alive."""
        if state == "started":
            self._assume_death()
        if state in ("started", "stopped", "on"):
            self._close(when)
        if state == "stopped":
            self._open = when, "stopped"
        elif state == "off":
            self._open = self._open or (when, "off")
        self._last_alive = when

    def until(self, now: float, *, started: float | None, monitoring: bool) -> list[Gap]:
        """The gaps of the period, given when the daemon that runs now, if any, was started."""
        if started is None:
            self._assume_death()
        self._close(started if started and monitoring else now)
        return list(self._found)

    def _assume_death(self) -> None:
        """Unless the last daemon stopped, it died at some time after its last sign of life."""
        if self._last_alive is not None and not self._open:
            self._open = self._last_alive, "died"

    def _close(self, end: float) -> None:
        if self._open and end > (start := max(self._open[0], self._since)):
            self.left_out += len(self._found) == MAX_GAPS
            self._found.append({"start": start, "end": end, "cause": self._open[1]})
        self._open = None
