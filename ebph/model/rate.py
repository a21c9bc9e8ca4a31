"""The token bucket that limits events, as the kernel side also keeps it."""

from dataclasses import dataclass


@dataclass
class TokenBucket:
    """Lets `burst` events through at once, and then `rate` a second."""

    full_at: int = 0
    """The time, in nanoseconds, at which the whole burst is back."""

    def take(self, now: int, rate: int, burst: int) -> bool:
        """Tell whether an event may pass now, and if so count it."""
        interval = 10**9 // rate
        full_at = max(self.full_at, now) + interval
        if full_at - now > interval * burst:
            return False
        self.full_at = full_at
        return True
