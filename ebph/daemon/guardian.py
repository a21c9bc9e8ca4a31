"""A separate process that resumes held processes if the daemon hangs or dies."""

import select
import signal
import sys
import time

from ebph.kernel.holds import Hold, Holds

AVOID_PREEMPTION = "--avoid-preemption"
_POLL_SECONDS = 0.25
_OVERDUE_NANOSECONDS = 250_000_000


def _resume(holds: Holds, pid: int, hold: Hold) -> bool:
    """Resume one process. A failure must not keep the others stopped."""
    try:
        return holds.resume(pid, hold)
    except OSError:
        return False


def main() -> None:
    """Resume overdue holds, and every hold once stdin closes.

    The first argument is the file descriptor of the map of holds.
    """
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    holds = Holds(int(sys.argv[1]), avoid_preemption=AVOID_PREEMPTION in sys.argv)
    holds.all()
    print(flush=True)
    while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        late = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - _OVERDUE_NANOSECONDS
        for pid, hold in holds.all().items():
            if hold.due < late:
                _resume(holds, pid, hold)
    # With the hooks gone, nothing removes entries from the map, and a stop signal may still have
    # been in flight. So check again after a moment.
    resumed = {pid: hold for pid, hold in holds.all().items() if _resume(holds, pid, hold)}
    time.sleep(0.05)
    for pid, hold in holds.all().items():
        if resumed.get(pid) != hold or not hold.stopped:
            _resume(holds, pid, hold)
