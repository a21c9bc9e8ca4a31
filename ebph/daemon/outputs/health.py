"""Where the daemon's parts leave their counts and their problems, for `status` to read."""

from collections import Counter
from typing import Literal, get_args

from ebph.wire.counters import CounterName

Subject = Literal[
    "response",
    "profiles",
    "baselines",
    "incidents",
    "evidence",
    "mutes",
    "metrics_listen",
    "metrics_file",
    "ebph.log",
    "events.jsonl",
    "journald",
    "syslog",
]
"""What can stop working while monitoring goes on, in the order in which `status` lists it."""


class Health:
    """What the daemon has counted, and what does not work at present."""

    def __init__(self) -> None:
        self.counts: Counter[CounterName] = Counter()
        self.problem: dict[Subject, str | None] = dict.fromkeys(get_args(Subject))
        """Why each subject does not work, or None while it does."""

    def problems(self) -> list[str]:
        """Every problem that stands."""
        return [problem for problem in self.problem.values() if problem]
