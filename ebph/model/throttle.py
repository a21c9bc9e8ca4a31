"""When a receiver gets a message: each incident alone, or in a storm many as one digest.

`high` incidents and the others wait in two lanes, each with an allowance of messages. Times are
seconds on a clock that never goes back.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

BURST = 10
"""A lane's allowance. It grows back by one every REFILL_SECONDS."""
REFILL_SECONDS = 60
PAUSE_SECONDS = 10
"""A storm's digest is sent once nothing has come for this long, or after MAX_HOLD_SECONDS."""
MAX_HOLD_SECONDS = 300
URGENT_SPACING_SECONDS = 1
"""Past their allowance, the `high` incidents of each second share a message.

Nor does one wait longer than this for older messages to be sent first.
"""


class _Waiting(NamedTuple):
    order: int
    since: float


class Batch(NamedTuple):
    """The keys that share one message, and when it is due."""

    keys: list[str]
    due: float
    is_urgent: bool


@dataclass
class _Lane:
    waiting: dict[str, _Waiting] = field(default_factory=dict)
    full_at: float = -math.inf
    """When its allowance will be whole again."""
    last_sent: float = -math.inf
    is_holding: bool = False
    """Whether a digest is being gathered. That goes on when the allowance grows back."""

    def allowance(self, now: float) -> float:
        return BURST - max(self.full_at - now, 0) / REFILL_SECONDS

    def first(self) -> tuple[str, _Waiting]:
        return next(iter(self.waiting.items()))


class Throttle:
    """What waits for one receiver. Without `digests`, every key gets a message at once."""

    def __init__(self, *, digests: bool = True) -> None:
        self._digests = digests
        self._urgent, self._other = _Lane(), _Lane()
        self._order = itertools.count()
        self._last_took = 0.0

    def add(self, key: str, now: float, *, is_urgent: bool) -> None:
        """Let a key wait, unless it does already."""
        lane = self._urgent if is_urgent else self._other
        lane.waiting.setdefault(key, _Waiting(next(self._order), now))

    def remove(self, key: str) -> None:
        """Stop a key from waiting."""
        self._urgent.waiting.pop(key, None)
        self._other.waiting.pop(key, None)

    def next(self, now: float) -> Batch | None:
        """The next message, which may not be due yet. A `high` goes ahead of a long queue."""
        urgent, other = self._urgent, self._other
        if not urgent.waiting:
            return self._next_other(now) if other.waiting else None
        own = self._next_urgent(now)
        if not other.waiting:
            return own
        is_storm = other.is_holding or len(other.waiting) > other.allowance(now)
        is_slow = len(other.waiting) * self._last_took > URGENT_SPACING_SECONDS
        if not (is_storm or is_slow) and other.first()[1] < urgent.first()[1]:
            return self._next_other(now)
        return min(own, self._next_other(now), key=lambda batch: max(batch.due, now))

    def note_sent(self, batch: Batch, now: float, took: float = 0) -> None:
        """Record that a batch was delivered, and how many seconds that took."""
        self._last_took = took
        for key in batch.keys:
            self.remove(key)
        if self._digests:
            lane = self._urgent if batch.is_urgent else self._other
            most = now + (BURST + 1) * REFILL_SECONDS  # a digest may overdraw by one
            lane.full_at, lane.last_sent = min(max(lane.full_at, now) + REFILL_SECONDS, most), now
            lane.is_holding = False

    def _next_urgent(self, now: float) -> Batch:
        lane = self._urgent
        if not self._digests or len(lane.waiting) <= lane.allowance(now):
            return Batch([lane.first()[0]], now, is_urgent=True)
        due = now if lane.allowance(now) >= 1 else lane.last_sent + URGENT_SPACING_SECONDS
        return Batch(list(lane.waiting), due, is_urgent=True)

    def _next_other(self, now: float) -> Batch:
        lane = self._other
        key, first = lane.first()
        if not self._digests or (lane.allowance(now) >= 1 and not lane.is_holding):
            return Batch([key], now, is_urgent=False)
        lane.is_holding = True
        last = next(reversed(lane.waiting.values()))
        due = min(last.since + PAUSE_SECONDS, first.since + MAX_HOLD_SECONDS)
        due = max(due, lane.full_at - BURST * REFILL_SECONDS)
        return Batch(list(lane.waiting), due, is_urgent=False)
