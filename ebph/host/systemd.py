"""Talking to systemd, from a process that it runs as a service."""

import contextlib
import os
import socket
import subprocess

from ebph.paths import Paths

EX_CONFIG = 78
"""The units do not restart a process after this exit status."""


def is_service() -> bool:
    """Whether systemd started this process and expects notifications from it."""
    pid = os.environ.get("SYSTEMD_EXEC_PID", str(os.getpid()))
    return "NOTIFY_SOCKET" in os.environ and pid == str(os.getpid())


def is_enabled(paths: Paths) -> bool:
    """Whether the instance under a root is one that systemd starts at boot."""
    if str(paths.root) != "/" or not os.path.isdir("/run/systemd/system"):
        return False
    return not subprocess.run(
        ["systemctl", "is-enabled", "ebphd"], capture_output=True, check=False
    ).returncode


def notify(message: str) -> None:
    """Send an sd_notify(3) message, if systemd started this process."""
    if not is_service():
        return
    address = os.environ["NOTIFY_SOCKET"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, contextlib.suppress(OSError):
        channel.sendto(message.encode(), "\0" + address[1:] if address[:1] == "@" else address)


def watchdog_seconds() -> float | None:
    """The timeout of systemd's watchdog, or None if there is no watchdog."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 if is_service() and microseconds.isdecimal() else None
