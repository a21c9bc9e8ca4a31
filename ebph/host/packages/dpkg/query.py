"""Running `dpkg-query` while dpkg may be changing its database."""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

Stamp = tuple[int, int, int]
"""A file's inode, modification time and size."""

ABSENT: Stamp = (0, 0, 0)
TIMEOUT_SECONDS = 120
"""After this the command is killed. By then its answer is too late even to update an incident."""
_BATCH = 128
"""The most paths or packages for one command. This keeps its arguments within ARG_MAX."""
_TRIES = 5
_SETTLED_NANOSECONDS = 10**9


def query_lines(folder: Path, *arguments: str) -> Iterator[str]:
    """The output of `dpkg-query` for a database. Raises OSError if it fails or times out.

    It takes no lock, and includes the changes that a running dpkg has only journalled. But if dpkg
    merges its journal into `status` meanwhile, it can fail or miss those, so it is run again.
    """
    # The output can be megabytes. Read from a pipe in one piece, it would stay in our heap.
    with open(os.memfd_create("dpkg-query"), "rb") as output:
        for _ in range(_TRIES):
            status = stamp_of(folder / "status")
            os.ftruncate(output.fileno(), 0)
            os.lseek(output.fileno(), 0, os.SEEK_SET)
            error = _run([f"--admindir={folder}", *arguments], output.fileno())
            if not error and stamp_of(folder / "status") == status:
                break
        if error:
            raise OSError(error)
        os.lseek(output.fileno(), 0, os.SEEK_SET)
        yield from map(os.fsdecode, output)


def query(folder: Path, *arguments: str) -> str:
    """As `query_lines`, in one piece."""
    return "".join(query_lines(folder, *arguments))


def _run(arguments: list[str], output: int) -> str | None:
    """Run dpkg-query once, and return its error, if any.

    In ebpH's container the calling thread has the host's root folder (see host/root.py). So this is
    the host's own dpkg-query, which is sure to understand the host's database.
    """
    try:
        done = subprocess.run(
            ["/usr/bin/dpkg-query", *arguments],
            input=b"",
            stdout=output,
            stderr=subprocess.PIPE,
            env={"LC_ALL": "C"},
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError("dpkg-query does not answer") from None
    if done.returncode in (0, 1):  # 1 means that some path or package was not found
        return None
    return f"dpkg-query failed: {os.fsdecode(done.stderr).strip()}"


def batches(items: list[str]) -> Iterator[list[str]]:
    """Split paths or packages into lists that are short enough for one command."""
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


def stamp_of(path: str | Path) -> Stamp:
    """A value that changes when a file is replaced, or when an entry of a folder is."""
    try:
        status = os.stat(path)
    except OSError:
        return ABSENT
    return status.st_ino, status.st_mtime_ns, status.st_size


def settled_stamp(path: str | Path) -> Stamp | None:
    """A stamp to use as a cache key, or None if the file has only just changed.

    Modification times are coarse, so a second change at that moment could leave the same stamp.
    """
    now, stamp = time.time_ns(), stamp_of(path)
    _, changed, _ = stamp
    return stamp if abs(now - changed) > _SETTLED_NANOSECONDS else None
