"""The pid file. A daemon is running only if the file is locked; the lock ends with the process."""

import contextlib
import fcntl
import os
import struct

from ebph.errors import EbphError, UnfitError, reason
from ebph.paths import Paths

_FLOCK = struct.Struct("hhqqi")


def running_pid(paths: Paths) -> int | None:
    """The PID of the daemon under a root. It comes from the lock, so it is never stale."""
    try:
        fd = os.open(paths.pid_file, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise EbphError(f"cannot read {paths.pid_file}: {reason(error)}", "Try sudo.") from None
    try:
        answer = fcntl.fcntl(fd, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    finally:
        os.close(fd)
    kind, *_, pid = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(pid)


def claim(paths: Paths) -> int:
    """Lock the pid file and return its descriptor, or raise EbphError if it is taken.

    This process must not open the file again: closing any descriptor of it would release the lock.
    """
    while True:
        try:
            paths.pid_file.parent.mkdir(0o755, parents=True, exist_ok=True)
            fd = os.open(paths.pid_file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            message = f"cannot write {paths.pid_file}: {reason(error)}"
            raise UnfitError(message, "Give --root a folder that root can write to.") from None
        try:
            fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(fd)
            message = f"a daemon is already running under {paths.root}, as PID {running_pid(paths)}"
            raise EbphError(message, "Stop it with `ebphd stop`, or give another --root.") from None
        if os.fstat(fd).st_nlink:
            break
        os.close(fd)  # the previous daemon removed the file just after we opened it
    os.ftruncate(fd, 0)
    os.write(fd, b"%d\n" % os.getpid())
    return fd


def leave_error(fd: int, message: str) -> None:
    """Put the reason why the daemon is failing after its PID, for whoever waits for it to stop."""
    with contextlib.suppress(OSError):
        os.write(fd, message.encode(errors="replace"))
