"""The daemon's counters and current problems, which `status` reads."""

import asyncio
import time
from collections import Counter
from typing import Literal, get_args

from ebph.wire.counters import CounterName

Subject = Literal[
    "response",
    "storage",
    "profiles",
    "backup",
    "evidence",
    "metrics_listen",
    "metrics_file",
    "ebph.log",
    "events.jsonl",
    "journald",
    "syslog",
    "notifications",
]
"""The parts that can fail while monitoring continues, in the order that `status` lists them."""


_SAME_FAULT_SECONDS = 60


class Health:
    """The daemon's counters, and the parts that are currently failing."""

    def __init__(self) -> None:
        self.counts: Counter[CounterName] = Counter()
        self.problem: dict[Subject, str | None] = dict.fromkeys(get_args(Subject))
        """Why each subject does not work, or None while it does."""

        self._quiet_until: dict[object, float] = {}

    def skip_event(self, fault: Exception) -> None:
        """Count an event whose handler raised an exception. Each kind is logged once a minute."""
        self.counts["events_failed"] += 1
        if time.monotonic() >= self._quiet_until.get(type(fault), 0):
            self._quiet_until[type(fault)] = time.monotonic() + _SAME_FAULT_SECONDS
            context = {"message": "an event failed", "exception": fault}
            asyncio.get_running_loop().call_exception_handler(context)

    def problems(self) -> list[str]:
        """The current problems."""
        return [problem for problem in self.problem.values() if problem]
