"""The life cycle of one kind of access: deciding when learning is done, or will never finish."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from ebph.decoding import Count, Seconds, length
from ebph.model.baselines.patterns import checksum

Status = Literal["learning", "watching", "open"]
STARTS = 3
"""How many times a short job must start with no new access before it is watched."""
MAX_LISTED = 1000
"""If a learning workload lists about this many different folders, `read` becomes open."""
MAX_FOLDERS = 5000
"""If a learning workload reads files in about this many different folders, `read` becomes open."""
MAX_MISSED_READS = 5000
"""If this many reads of a learning workload are dropped in one round, `read` becomes open."""

_WAITS_PER_ROUND = 5
_STEADY_NEW_ACCESSES = 40
_STEADY_SHARE = 0.7
_STEADY_ROUNDS = 2
_MAX_ROUNDS = 6
_MIN_LEARNING_SECONDS = 3600
_COUNTER_BITS = 8192


@dataclass(slots=True)
class Progress:
    """The learning progress of one kind of access.

    A wait is the setting `baseline_wait`. Growth is measured in rounds of five waits each.
    """

    since: Seconds
    """When observation began."""
    last_new: Seconds
    phase: Status = "learning"
    why_open: Annotated[str, length(0, 100, "characters")] = ""
    alive: Seconds = 0.0
    """How many seconds the workload has had processes since the last new access."""
    starts: Count = 0
    """How many times the workload has started since the last new access."""
    is_fresh: bool = False
    """There has been a new access since the last `advance`."""
    age: Seconds = 0.0
    """Seconds spent learning. A step of the clock adds at most one wait."""
    round_age: Seconds = 0.0
    news: Count = 0
    """How many new accesses this round has had."""
    earlier_news: Count = 0
    """How many new accesses the previous round had."""
    missed: Count = 0
    """How many accesses were dropped in this round."""
    rounds: Count = 0
    """How many rounds had a new access."""
    steady_rounds: Count = 0
    """How many rounds in a row had many new accesses, and not far fewer than the round before."""

    def restart_wait(self, now: float) -> None:
        """Record a new access, which restarts the wait."""
        self.last_new, self.alive, self.starts, self.is_fresh = now, 0.0, 0, True
        self.news += 1

    def advance(self, now: float, elapsed: float, wait: float, alive: float, starts: int) -> None:
        """Add elapsed time to a learning kind, and start watching if its wait is over."""
        self.last_new = min(self.last_new, now)
        if self.is_fresh:
            alive, starts = min(alive, now - self.last_new), 0
        self.is_fresh = False
        self.alive += max(alive, 0.0)
        self.starts += starts
        if now - self.last_new >= wait and (self.alive >= wait or self.starts >= STARTS):
            self.phase = "watching"
            return
        elapsed = min(max(elapsed, 0.0), wait)
        self.age += elapsed
        self.round_age += elapsed
        if self.round_age >= _WAITS_PER_ROUND * wait:
            self._end_round()

    def _end_round(self) -> None:
        is_much = min(self.news, self.earlier_news) >= _STEADY_NEW_ACCESSES
        is_steady = is_much and self.news >= _STEADY_SHARE * self.earlier_news
        self.steady_rounds = self.steady_rounds + 1 if is_steady else 0
        if self.news:
            self.rounds += 1
        self.earlier_news, self.news, self.missed, self.round_age = self.news, 0, 0, 0.0

    def never_settles(self) -> bool:
        """Whether the kind has kept growing for so long that learning should be given up."""
        is_overdue = self.rounds >= _MAX_ROUNDS and self.age >= _MIN_LEARNING_SECONDS
        return self.phase == "learning" and (is_overdue or self.steady_rounds >= _STEADY_ROUNDS)

    def waits_for(self, now: float, wait: float) -> str:
        """A sentence that says what must happen before a learning kind is watched."""
        quiet, running = wait - max(now - self.last_new, 0.0), wait - self.alive
        if self.starts >= STARTS or running <= quiet + max(1.0, wait / 20):
            return f"It is watched after {_span(quiet)} more with nothing new."
        starts = STARTS - self.starts
        either = (
            f"{_span(running)} more of running or {starts} more start{'s' if starts > 1 else ''}"
        )
        if quiet <= 0:
            return f"It is watched after {either}, with nothing new."
        return f"It is watched after {_span(quiet)} more with nothing new, and {either}."


def _span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{max(math.ceil(seconds), 1)} s"


class DistinctCounter:
    """Detects when about `limit` different texts have been seen, using a bitmap of one kilobyte."""

    __slots__ = ("_bits", "_left")

    def __init__(self, limit: int) -> None:
        self._bits = bytearray(_COUNTER_BITS // 8)
        self._left = round(_COUNTER_BITS * (1 - math.exp(-limit / _COUNTER_BITS)))

    def overflows_with(self, text: str) -> bool:
        """Count a text, and return whether the limit has been passed."""
        byte, bit = divmod(checksum(text) % _COUNTER_BITS, 8)
        if not self._bits[byte] >> bit & 1:
            self._bits[byte] |= 1 << bit
            self._left -= 1
        return self._left < 0
