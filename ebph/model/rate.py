"""The token buckets that limit events, and the reserve that a flood cannot empty for others.

`TokenBucket`, the signs and `Reserve` are as the kernel side has them, in bpf/report/.
"""

from collections.abc import Hashable, Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

from ebph.model.calls import name_of
from ebph.model.grouping import END_AFTER_QUIET, SECOND
from ebph.model.incident import BURST_LFC, SENSITIVE_CALLS, FlaggedCall
from ebph.model.pairs import is_new_step

SIGN_ANOMALY, SIGN_RARE_CALL, SIGN_STEP, SIGN_TOLERIZE, SIGN_RESPONSE = range(5)
SIGN_BURST, SIGN_EXEC, SIGN_NEW_CALL = range(16, 19)
"""A *sign* is what an event can add to an incident. Those above SIGN_BURST can make it grave."""
_HARMLESS_SIGNS = 16
SIGN_SENSITIVE_CALL = SIGN_NEW_CALL + _HARMLESS_SIGNS
_FEWEST_TO_SWEEP = 1024


@dataclass
class TokenBucket:
    """Lets `burst` events through at once, and then `rate` a second."""

    full_at: int = 0
    """The time, in nanoseconds, at which the whole burst is back."""

    def take(self, now: int, rate: int, burst: int) -> bool:
        """Tell whether an event may pass now, and if so count it."""
        interval = SECOND // rate
        full_at = max(self.full_at, now) + interval
        if full_at - now > interval * burst:
            return False
        self.full_at = full_at
        return True


class Limit(NamedTuple):
    """A named token bucket: `burst` events at once, and then one each `interval` nanoseconds."""

    name: Hashable
    interval: int
    burst: int


class Buckets:
    """Token buckets by name. One that is full takes no memory for long."""

    def __init__(self) -> None:
        self._full_at: dict[Hashable, int] = {}
        self._sweep_at = _FEWEST_TO_SWEEP

    def __len__(self) -> int:
        return len(self._full_at)

    def take(self, now: int, limits: Iterable[Limit]) -> bool:
        """Take a token from each of some buckets, or from none if one is empty."""
        taken = {}
        for name, interval, burst in limits:
            taken[name] = max(self._full_at.get(name, 0), now) + interval
            if taken[name] - now > interval * burst:
                return False
        self._full_at.update(taken)
        if len(self._full_at) > self._sweep_at:
            self._full_at = {name: at for name, at in self._full_at.items() if at > now}
            self._sweep_at = max(2 * len(self._full_at), _FEWEST_TO_SWEEP)
        return True


def shared_limits(
    kind: Hashable, user: Hashable, program: Hashable, rate: int, burst: int
) -> list[Limit]:
    """The buckets for one kind of event that any user can cause.

    One user's program has `rate` and `burst`. A user has twice that, as has a program, and the host
    eight times, so a flood empties its own bucket before any that it shares.
    """
    shares = [(("both", user, program), 1), (("user", user), 2), (("program", program), 2), ((), 8)]
    return [Limit((kind, who), SECOND // (rate * times), burst * times) for who, times in shares]


def sign_of_new_call(call: int) -> int:
    """The sign of a call that a profile has never made. Each sensitive one has its own."""
    if name_of(call) in SENSITIVE_CALLS:
        return SIGN_SENSITIVE_CALL + call
    return SIGN_NEW_CALL + call % _HARMLESS_SIGNS


def sign_of(flagged: FlaggedCall, known_calls: Set[int]) -> int:
    """The gravest sign of an anomaly or a rare call."""
    if not flagged.missing:
        return SIGN_RARE_CALL
    if flagged.call not in known_calls:
        return sign_of_new_call(flagged.call)
    if flagged.lfc > BURST_LFC:
        return SIGN_BURST
    return SIGN_STEP if is_new_step(flagged.window, flagged.call, flagged.missing) else SIGN_ANOMALY


RESERVE_BURST, RESERVE_RATE = 64, 1
"""How many events with one sign a workload may send past its profile's rate, and how many more
each second."""


class Reserve:
    """Lets a process's first event with each sign pass, though its profile is over its rate.

    The kernel side has one for each profile and workload.
    """

    def __init__(self) -> None:
        self._buckets = Buckets()

    def passes(self, now: int, sign: int, *, pid: int, within_rate: bool) -> bool:
        """Tell whether an event is sent, given whether its profile's bucket had a token for it."""
        once = Limit((sign, pid), END_AFTER_QUIET, 1)
        if within_rate:
            self._buckets.take(now, [once])
            return True
        return self._buckets.take(now, [once, Limit(sign, SECOND // RESERVE_RATE, RESERVE_BURST)])
