"""`ebph-notify run`: the threads, and starting again when the settings change."""

import contextlib
import functools
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

from ebph.client import Client
from ebph.errors import EbphError, UnfitError, UsageError
from ebph.host import systemd
from ebph.notify import heartbeat
from ebph.notify import settings as notify_settings
from ebph.notify.courier import Courier
from ebph.notify.link import Link
from ebph.notify.problems import Problems
from ebph.notify.settings import NotifySettings
from ebph.notify.transports import Sender
from ebph.paths import Paths
from ebph.text import counted

_POLL_SECONDS = 1


class Setup(NamedTuple):
    """Settings that have passed every check that needs no network."""

    settings: NotifySettings
    senders: list[Sender]
    heartbeat: Sender | None


def set_up(file: Path, paths: Paths) -> Setup:
    """Read a settings file, and prepare its senders. Raises UnfitError."""
    settings = notify_settings.read(file)
    try:
        senders = [Sender(it, paths) for it in settings.receivers]
        beating = Sender(settings.heartbeat, paths) if settings.heartbeat else None
        return Setup(settings, senders, beating)
    except UsageError as error:
        raise UnfitError(f"{file}: {error.message}", error.hint) from None


def _fingerprint(file: Path) -> object:
    with contextlib.suppress(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def _die(fault: threading.ExceptHookArgs) -> NoReturn:
    """End the process after a bug in a thread. The exception's text could have a URL in it."""
    traceback.print_tb(fault.exc_traceback)
    print(f"ebph-notify: internal error: {fault.exc_type.__name__}", file=sys.stderr, flush=True)
    os._exit(1)


def run(file: Path, paths: Paths) -> NoReturn:
    """Deliver until killed. All that must last is in the daemon's outbox, so any end is safe."""
    in_force = seen = _fingerprint(file)
    settings, senders, beating = set_up(file, paths)
    problems = Problems()
    link = Link(Client(paths.root), problems)
    couriers = [Courier(it, settings.host, paths, problems, link.confirm) for it in senders]
    problems.log(f"Sending to {counted(len(couriers), 'receiver')}, as in {file}")
    threading.excepthook = _die
    jobs: list[Callable[[], None]] = [
        functools.partial(link.run, {it.receiver.key: it for it in couriers}),
        functools.partial(heartbeat.run, settings, paths, beating, couriers, problems),
        *(it.run for it in couriers),
    ]
    for job in jobs:
        threading.Thread(target=job, daemon=True).start()
    systemd.notify("READY=1")
    while True:
        time.sleep(_POLL_SECONDS)
        before, seen = seen, _fingerprint(file)
        if in_force != seen == before:  # it has changed, and is no longer being written
            in_force = seen
            _restart_if_valid(file, paths, problems)
        link.tell_problems()


def _restart_if_valid(file: Path, paths: Paths, problems: Problems) -> None:
    try:
        set_up(file, paths)
    except EbphError as error:
        problems.of_settings = f"keeps its old settings: {error.message}"
        problems.log(f"The old settings stay in force: {error}")
    else:
        os.execv(sys.argv[0], sys.argv)  # not by the interpreter, whose profile it would share
