"""When nothing was monitored, by the events of starts, stops, `off` and `on`."""

from collections import deque

from ebph.cli.report.logs import Event
from ebph.wire.report import Gap, GapCause

MAX_GAPS = 10_000
_STARTING_SECONDS = 60
"""A daemon logs the programs that it adopts before it logs that it has started."""


class Gaps:
    """Follows the events in the order of the log, those from before the period too."""

    def __init__(self, since: float) -> None:
        self._since = since
        self._found: deque[Gap] = deque(maxlen=MAX_GAPS)
        self._open: tuple[float, GapCause] | None = None
        self._signs_of_life: deque[float] = deque()
        """Times of recent events, a second apart, and of one from before any start under way."""
        self._has_run = False
        self.left_out = 0

    def add(self, event: Event) -> None:
        """Take in an event of any type."""
        when, signs = event["time"], self._signs_of_life
        while len(signs) > 1 and signs[1] < when - _STARTING_SECONDS:
            signs.popleft()
        message = str(event.get("message")) if event["type"] == "daemon" else ""
        command = event.get("command") if event["type"] == "command" else None
        if " is monitoring as PID " in message:
            self._started(when)
        elif message == "ebpH has stopped":
            self._close(when)
            self._open = when, "stopped"
        elif command == "off":
            self._open = self._open or (when, "off")
        elif command == "on":
            self._close(when)
        self._has_run |= bool(message or command)
        if not signs or when >= signs[-1] + 1:
            signs.append(when)

    def until(self, now: float, *, started: float | None, monitoring: bool) -> list[Gap]:
        """The gaps of the period, given when the daemon that runs now, if any, was started."""
        if started is None and not self._open and self._signs_of_life:
            self._open = self._signs_of_life[-1], "died"
        self._close(started if started and monitoring else now)
        return list(self._found)

    def _started(self, when: float) -> None:
        signs = self._signs_of_life
        if signs and not self._open and (self._has_run or signs[0] < when - _STARTING_SECONDS):
            self._open = signs[0], "died"
        self._close(when)
        signs.clear()

    def _close(self, end: float) -> None:
        if self._open and end > (start := max(self._open[0], self._since)):
            self.left_out += len(self._found) == MAX_GAPS
            self._found.append({"start": start, "end": end, "cause": self._open[1]})
        self._open = None
