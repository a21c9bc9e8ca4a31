"""Token buckets that rate-limit events, and a reserve that lets key events through a flood.

`Buckets`, the signs and `Reserve` mirror the BPF code in bpf/report/.
"""

from collections.abc import Hashable, Iterable, Set
from typing import NamedTuple

from ebph.model.calls import name_of
from ebph.model.grouping import END_AFTER_QUIET, SECOND
from ebph.model.incident import BURST_LFC, SENSITIVE_CALLS, FlaggedCall
from ebph.model.pairs import is_new_step

SIGN_ANOMALY, SIGN_RARE_CALL, SIGN_STEP, SIGN_TOLERIZE, SIGN_RESPONSE = range(5)
SIGN_BURST, SIGN_EXEC, SIGN_NEW_CALL = range(16, 19)
"""A sign is the kind of news that an event brings. Those above SIGN_BURST can be severe."""
_HARMLESS_SIGNS = 16
SIGN_SENSITIVE_CALL = SIGN_NEW_CALL + _HARMLESS_SIGNS
_FEWEST_TO_SWEEP = 1024


class Limit(NamedTuple):
    """A named token bucket: a burst of `burst` events, then one every `interval` nanoseconds."""

    name: Hashable
    interval: int
    burst: int


class Buckets:
    """Token buckets by name. Full buckets are removed from time to time, to bound memory."""

    def __init__(self) -> None:
        self._full_at: dict[Hashable, int] = {}
        self._sweep_at = _FEWEST_TO_SWEEP

    def __len__(self) -> int:
        return len(self._full_at)

    def take(self, now: int, limits: Iterable[Limit]) -> bool:
        """Take a token from every given bucket. If any is empty, take none and return False."""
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

    One user's program gets `rate` and `burst`. Each user and each program gets twice that, and the
    host eight times. A flood therefore empties its own bucket before any shared one, and hides no
    other workload's events even if it is spread over many programs or over many users.
    """
    shares = [(("both", user, program), 1), (("user", user), 2), (("program", program), 2), ((), 8)]
    return [Limit((kind, who), SECOND // (rate * times), burst * times) for who, times in shares]


def sign_of_new_call(call: int) -> int:
    """The sign of a call that a profile has never made. Each sensitive one has its own."""
    if name_of(call) in SENSITIVE_CALLS:
        return SIGN_SENSITIVE_CALL + call
    return SIGN_NEW_CALL + call % _HARMLESS_SIGNS


def sign_of(flagged: FlaggedCall, known_calls: Set[int]) -> int:
    """The most severe sign that applies to an anomaly or a rare call."""
    if not flagged.missing:
        return SIGN_RARE_CALL
    if flagged.call not in known_calls:
        return sign_of_new_call(flagged.call)
    if flagged.lfc > BURST_LFC:
        return SIGN_BURST
    return SIGN_STEP if is_new_step(flagged.window, flagged.call, flagged.missing) else SIGN_ANOMALY


RESERVE_BURST, RESERVE_RATE = 64, 1
"""The burst and the rate a second of one workload's reserve, for each sign."""


class Reserve:
    """Passes a process's first event of each sign, even if its profile is over its rate limit.

    The kernel side has one reserve for each profile and workload.
    """

    def __init__(self) -> None:
        self._buckets = Buckets()

    def passes(self, now: int, sign: int, *, pid: int, within_rate: bool) -> bool:
        """Whether an event is sent. `within_rate` says if its profile's bucket had a token."""
        once = Limit((sign, pid), END_AFTER_QUIET, 1)
        if within_rate:
            self._buckets.take(now, [once])
            return True
        return self._buckets.take(now, [once, Limit(sign, SECOND // RESERVE_RATE, RESERVE_BURST)])
