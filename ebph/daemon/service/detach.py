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
    """End the process now. Python's own exit would wait for a worker on a hung mount."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def _daemon_context() -> Any:
    """python-daemon's DaemonContext, imported at a cost that does not grow with RLIMIT_NOFILE.

    On import, versions before 3.0 list every descriptor that the hard limit allows: 100 bytes each,
    and a container may allow 2^30. Lowering that limit could not be undone, so it is only hidden.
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
    """Run `body` in a detached process, and return its PID once it has called its argument."""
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
    """Whether a process has exited. The kernel may keep a thread of it for a mount that hangs."""
    has_exited = b"\nState:\tZ" in procfs.read(f"/proc/{pid}/status")
    return bool(select.select([handle], [], [], 1)[0]) or has_exited


def stop(paths: Paths) -> int:
    """Stop the daemon under a root, wait until it has saved and gone, and return its PID."""
    pid = pidfile.running_pid(paths)
    try:
        handle = os.pidfd_open(pid) if pid else None
    except ProcessLookupError:
        handle = None
    # Asked again with the handle open, so that a reused PID is never signalled.
    if pid is None or handle is None or pidfile.running_pid(paths) != pid:
        raise NoDaemonError(f"no daemon is running under {paths.root}", "There is nothing to stop.")
    signal.pidfd_send_signal(handle, signal.SIGTERM)
    if not any(_ends_within_a_second(pid, handle) for _ in range(STOP_SECONDS)):
        message = f"the daemon (PID {pid}) has not stopped after {STOP_SECONDS} seconds"
        raise EbphError(message, "SIGKILL ends it, and loses what it learnt since its last save.")
    return pid
