"""Starting ahead of other work, since the host is unwatched until the daemon is ready."""

import contextlib
import os
import resource

_NICEST = 20  # RLIMIT_NICE counts down from here


def raise_priority() -> int:
    """Take the highest priority that RLIMIT_NICE grants, and return the nice value from before.

    The unit grants -10. New threads and the compiler inherit it.
    """
    usual, (limit, _) = os.nice(0), resource.getrlimit(resource.RLIMIT_NICE)
    if limit > 0:
        os.setpriority(os.PRIO_PROCESS, 0, min(usual, _NICEST - limit))
    return usual


def restore_priority(nice: int) -> None:
    """Give every thread of this process a nice value."""
    for tid in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, int(tid), nice)
