"""The periods without monitoring, from the history of starts, stops, `off` and `on`."""

from collections import deque

from ebph.store.history import MonitoringState
from ebph.wire.report import Gap, GapCause

MAX_GAPS = 10_000
"""Only the latest gaps are kept, and a note says so."""


class Gaps:
    """Finds gaps from changes of monitoring, given in time order from before the period on."""

    def __init__(self, since: float) -> None:
        self._since = since
        self._found: deque[Gap] = deque(maxlen=MAX_GAPS)
        self._open: tuple[float, GapCause] | None = None
        self._last_alive: float | None = None
        self.left_out = 0

    def add(self, state: MonitoringState, when: float) -> None:
        """Add a change of state, or a heartbeat that shows the daemon was alive."""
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
        """The gaps up to `now`. `started` is the running daemon's start time, or None."""
        if started is None:
            self._assume_death()
        self._close(started if started and monitoring else now)
        return list(self._found)

    def _assume_death(self) -> None:
        """If the last daemon logged no stop, begin a gap at the last time it was known alive."""
        if self._last_alive is not None and not self._open:
            self._open = self._last_alive, "died"

    def _close(self, end: float) -> None:
        if self._open and end > (start := max(self._open[0], self._since)):
            self.left_out += len(self._found) == MAX_GAPS
            self._found.append({"start": start, "end": end, "cause": self._open[1]})
        self._open = None
