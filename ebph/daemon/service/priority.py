"""Starting at a high priority, because the host is not monitored until the daemon is ready."""

import contextlib
import os
import resource

_NICEST = 20  # RLIMIT_NICE counts down from here


def raise_priority() -> int:
    """Take the highest priority that RLIMIT_NICE allows, and return the previous nice value.

    The systemd unit allows -10. New threads and the compiler inherit the priority.
    """
    usual, (limit, _) = os.nice(0), resource.getrlimit(resource.RLIMIT_NICE)
    if limit > 0:
        os.setpriority(os.PRIO_PROCESS, 0, min(usual, _NICEST - limit))
    return usual


def restore_priority(nice: int) -> None:
    """Set the nice value of every thread of this process."""
    for tid in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, int(tid), nice)
