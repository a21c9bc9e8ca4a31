"""Finding a process's pending signals, and sending one again."""

import ctypes
import re
import signal
from typing import NamedTuple

from ebph.host import procfs

_STATUS_BYTES = 1 << 20  # the list of groups comes first, and can be long


class Pending(NamedTuple):
    """A signal that is pending for one thread, or for the whole process if `tid` is None."""

    number: int
    tid: int | None


def bit(number: int) -> int:
    """The bit of a signal in the kernel's sets of signals."""
    return 1 << number - 1


def pending(pid: int, *, among: int) -> set[Pending]:
    """The signals in the mask `among` that are pending for a process or any of its threads."""
    numbers = [number for number in range(1, among.bit_length() + 1) if among & bit(number)]
    found: set[Pending] = set()
    for tid in procfs.tids(pid) if numbers else ():
        status = procfs.read(f"/proc/{pid}/task/{tid}/status", _STATUS_BYTES)
        for name, digits in re.findall(rb"\n(SigPnd|ShdPnd):\t(\w+)", status):
            target = tid if name == b"SigPnd" else None
            found |= {Pending(each, target) for each in numbers if int(digits, 16) & bit(each)}
    return found


def send_again(pid: int, pidfd: int, waiting: Pending) -> None:
    """Send a signal to the process or thread for which it was pending. The thread may be gone."""
    if waiting.tid is None:
        signal.pidfd_send_signal(pidfd, waiting.number)
    else:
        ctypes.CDLL(None).tgkill(pid, waiting.tid, waiting.number)
