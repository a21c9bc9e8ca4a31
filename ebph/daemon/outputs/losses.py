"""Warnings that something was dropped, full or missed."""

import time
from collections import Counter

from ebph.daemon.outputs.events import Outputs, now
from ebph.wire.counters import LOSSES, CounterName, Counters
from ebph.wire.events import Message

_REPEAT_SECONDS = 60


class LossWarnings:
    """Warns when a loss counter rises: immediately, and then at most once a minute."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._reported: Counter[CounterName] = Counter()
        self._quiet_until = dict.fromkeys(LOSSES, 0.0)

    def report(self, counters: Counters, *, final: bool = False) -> None:
        """Warn of losses since the last warning. A `final` report ignores the rate limit."""
        for name, warning in LOSSES.items():
            count = counters[name] - self._reported[name]
            if warning and count and (final or time.monotonic() >= self._quiet_until[name]):
                self._reported[name] = counters[name]
                self._quiet_until[name] = time.monotonic() + _REPEAT_SECONDS
                message = warning.format(count)
                self._outputs.emit(
                    Message(type="warning", time=now(), message=message, counter=name, count=count)
                )
