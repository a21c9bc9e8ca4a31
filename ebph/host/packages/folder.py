"""Reading the files of dpkg's database while dpkg may be changing them."""

import os
import time
from contextlib import suppress
from pathlib import Path

Stamp = tuple[int, int, int]
"""A file's inode, modification time and size."""

_SETTLED_NANOSECONDS = 10**9
_ABSENT: Stamp = (0, 0, 0)


def read(path: str | Path) -> bytes:
    """A file's content, or nothing if it cannot be read."""
    with suppress(OSError), open(path, "rb") as stream:
        return stream.read()
    return b""


def stamp_of(path: str | Path) -> Stamp:
    """What changes when a file is replaced, or an entry of a folder is."""
    try:
        status = os.stat(path)
    except OSError:
        return _ABSENT
    return status.st_ino, status.st_mtime_ns, status.st_size


def settled_stamp(path: str | Path) -> Stamp | None:
    """A stamp to cache by, or None: times are coarse, so what just changed may again unnoticed."""
    now, stamp = time.time_ns(), stamp_of(path)
    _, changed, _ = stamp
    return stamp if abs(now - changed) > _SETTLED_NANOSECONDS else None
