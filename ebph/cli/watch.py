"""ebph-watch: anomalies, new accesses and new executables as they come."""

import argparse
import html
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import cast

from ebph import console
from ebph.client import Client
from ebph.errors import EbphError, NoDaemonError
from ebph.wire.event_types import describe, log_line
from ebph.wire.events import Anomaly, NewAccess, NewExecutable

_NOTIFY_SECONDS = 5
_RETRY_SECONDS = 0.25
_TITLES = {
    "anomaly": "ebpH found an anomaly",
    "new_access": "ebpH found a new access",
    "new_executable": "ebpH found a new executable",
}

Finding = Anomaly | NewAccess | NewExecutable


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser(
        "ebph-watch", "Print each anomaly, new access and new executable, until interrupted."
    )
    parser.add_argument(
        "--notify",
        action="store_true",
        help=f"also show it with notify-send, once in {_NOTIFY_SECONDS} seconds for each source",
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="with --json, print new accesses and new executables too",
    )
    return parser


def _findings(client: Client, types: list[str]) -> Iterator[Finding]:
    """Every event of some types, through any number of restarts of the daemon."""
    stream = client.events(types)
    while True:
        print("ebph-watch: waiting for anomalies", file=sys.stderr, flush=True)
        yield from (cast(Finding, event) for event in stream if event["type"] in types)
        print("ebph-watch: the daemon has stopped", file=sys.stderr, flush=True)
        while True:
            try:
                stream = client.events(types)
                break
            except NoDaemonError:
                time.sleep(_RETRY_SECONDS)


def _source(event: Finding) -> tuple[str, str | None]:
    """What the notifications that are spaced out have in common."""
    if event["type"] == "new_access" or event["type"] == "new_executable":
        return event["type"], event["workload"]
    return event["type"], event["key"]


def _notify(event: Finding) -> None:
    # The body is read as markup, and notify-send expands backslashes.
    body = html.escape(describe(event), quote=False).replace("\\", "\\\\")
    command = ["notify-send", "--app-name=ebpH", "--", _TITLES[event["type"]], body]
    try:
        subprocess.run(command, check=True, timeout=_NOTIFY_SECONDS)
    except (OSError, subprocess.SubprocessError):
        hint = "Under sudo, pass on DBUS_SESSION_BUS_ADDRESS."
        print(f"ebph-watch: notify-send failed. {hint}", file=sys.stderr)


def _watch(arguments: argparse.Namespace) -> None:
    if arguments.notify and not shutil.which("notify-send"):
        raise EbphError("notify-send is not installed", "On Debian it is in libnotify-bin.")
    quiet_until: dict[tuple[str, str | None], float] = {}
    # A program that reads the JSON may count on the fields of an anomaly in every line.
    types = ["anomaly"] if arguments.json and not arguments.all else list(_TITLES)
    for event in _findings(Client(arguments.root), types):
        console.show(arguments, event, log_line(event))
        sys.stdout.flush()
        now = time.monotonic()
        if arguments.notify and quiet_until.get(_source(event), 0) <= now:
            quiet_until = {key: until for key, until in quiet_until.items() if until > now}
            quiet_until[_source(event)] = now + _NOTIFY_SECONDS
            _notify(event)


def main() -> None:
    """Run ebph-watch."""
    console.run(build_parser(), _watch)
