"""Starting a daemon in the background, and stopping one."""

import contextlib
import os
import resource
import select
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import ujson

from ebph.daemon.service import pidfile
from ebph.errors import EbphError, NoDaemonError, UsageError
from ebph.host import procfs
from ebph.paths import Paths

STOP_SECONDS = 120


def exit_now(status: int) -> NoReturn:
    """Exit immediately. A normal exit would wait for any worker that is stuck on a hung mount."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def _daemon_context() -> Any:
    """Import python-daemon's DaemonContext without using memory for every possible descriptor.

    On import, versions before 3.0 list every descriptor that the hard RLIMIT_NOFILE allows. Each
    takes 100 bytes, and a container may allow 2^30. A container may also forbid raising the limit
    again, so `getrlimit` is patched during the import instead of lowering it.
    """
    in_use = max(map(int, os.listdir("/proc/self/fd"))) + 1
    getrlimit = resource.getrlimit
    resource.getrlimit = lambda _resource: (in_use, in_use)
    try:
        from daemon import DaemonContext
    except ModuleNotFoundError:
        hint = "Install python3-daemon, or use `ebphd run`."
        raise EbphError("starting in the background needs python-daemon", hint) from None
    finally:
        resource.getrlimit = getrlimit
    return DaemonContext


def start(body: Callable[[Callable[[], None]], None]) -> int:
    """Run `body` in a detached process, and return its PID once it is ready.

    `body` is given a function to call when it is ready.
    """
    from_daemon, to_parent = os.pipe()
    context = _daemon_context()(detach_process=True, files_preserve=[to_parent], umask=0o022)
    if child := os.fork():
        os.close(to_parent)
        with open(from_daemon, "rb") as pipe:
            line = pipe.readline()
        os.waitpid(child, 0)
        if not line:
            raise EbphError("the daemon died while starting", "Try `ebphd run` to see why.")
        report = ujson.loads(line)
        if "pid" not in report:
            raise (UsageError if report["usage"] else EbphError)(report["error"], report["hint"])
        return int(report["pid"])

    def tell(**report: object) -> None:
        with contextlib.suppress(OSError):  # nobody listens after the first report
            os.write(to_parent, ujson.dumps(report).encode() + b"\n")

    status = 1
    try:
        os.close(from_daemon)
        context.open()
        body(lambda: tell(pid=os.getpid()))
        status = 0
    except EbphError as error:
        tell(error=error.message, hint=error.hint, usage=isinstance(error, UsageError))
    finally:
        exit_now(status)


def _ends_within_a_second(pid: int, handle: int) -> bool:
    """Whether a process exits within a second.

    A zombie counts, because one of its threads may be stuck on a hung mount.
    """
    has_exited = b"\nState:\tZ" in procfs.read(f"/proc/{pid}/status")
    return bool(select.select([handle], [], [], 1)[0]) or has_exited


def stop(paths: Paths) -> tuple[int, str]:
    """Stop the daemon and wait for it. Returns its PID, and why its last save failed if it did."""
    pid = pidfile.running_pid(paths)
    try:
        handle = os.pidfd_open(pid) if pid else None
    except ProcessLookupError:
        handle = None
    # Check the PID again with the pidfd open, so that a reused PID is never signalled.
    if pid is None or handle is None or pidfile.running_pid(paths) != pid:
        raise NoDaemonError(f"no daemon is running under {paths.root}", "There is nothing to stop.")
    with open(paths.pid_file, errors="replace") as pid_file:
        signal.pidfd_send_signal(handle, signal.SIGTERM)
        if not any(_ends_within_a_second(pid, handle) for _ in range(STOP_SECONDS)):
            message = f"the daemon (PID {pid}) has not stopped after {STOP_SECONDS} seconds"
            hint = "SIGKILL ends it, and loses what it learnt since its last save."
            raise EbphError(message, hint)
        return pid, pid_file.read().partition("\n")[2]
