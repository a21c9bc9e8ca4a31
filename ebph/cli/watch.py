"""ebph-watch: anomalies as they come."""

import argparse
import html
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

from ebph import console
from ebph.client import Client
from ebph.errors import EbphError, NoDaemonError
from ebph.wire.event_types import describe, log_line
from ebph.wire.events import Anomaly

_NOTIFY_SECONDS = 5
_RETRY_SECONDS = 0.25


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser(
        "ebph-watch", "Print each anomaly as it happens, until interrupted."
    )
    parser.add_argument(
        "--notify",
        action="store_true",
        help=f"also show it with notify-send, once in {_NOTIFY_SECONDS} seconds for each program",
    )
    return parser


def _anomalies(client: Client) -> Iterator[Anomaly]:
    """Every anomaly, through any number of restarts of the daemon."""
    stream = client.events(["anomaly"])
    while True:
        print("ebph-watch: waiting for anomalies", file=sys.stderr, flush=True)
        yield from (event for event in stream if event["type"] == "anomaly")
        print("ebph-watch: the daemon has stopped", file=sys.stderr, flush=True)
        while True:
            try:
                stream = client.events(["anomaly"])
                break
            except NoDaemonError:
                time.sleep(_RETRY_SECONDS)


def _notify(event: Anomaly) -> None:
    # The body is read as markup, and notify-send expands backslashes.
    body = html.escape(describe(event), quote=False).replace("\\", "\\\\")
    command = ["notify-send", "--app-name=ebpH", "--", "ebpH found an anomaly", body]
    try:
        subprocess.run(command, check=True, timeout=_NOTIFY_SECONDS)
    except (OSError, subprocess.SubprocessError):
        hint = "Under sudo, pass on DBUS_SESSION_BUS_ADDRESS."
        print(f"ebph-watch: notify-send failed. {hint}", file=sys.stderr)


def _watch(arguments: argparse.Namespace) -> None:
    if arguments.notify and not shutil.which("notify-send"):
        raise EbphError("notify-send is not installed", "On Debian it is in libnotify-bin.")
    quiet_until: dict[str | None, float] = {}
    for event in _anomalies(Client(arguments.root)):
        console.show(arguments, event, log_line(event))
        sys.stdout.flush()
        now = time.monotonic()
        if arguments.notify and quiet_until.get(event["key"], 0) <= now:
            quiet_until = {key: until for key, until in quiet_until.items() if until > now}
            quiet_until[event["key"]] = now + _NOTIFY_SECONDS
            _notify(event)


def main() -> None:
    """Run ebph-watch."""
    console.run(build_parser(), _watch)
