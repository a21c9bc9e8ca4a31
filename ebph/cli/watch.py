"""ebph-watch: anomalies, new accesses and new executables as they come, or incidents."""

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
from ebph.model.incident import SEVERITIES, Severity
from ebph.wire.event_types import describe, log_line
from ebph.wire.events import Anomaly, IncidentEvent, NewAccess, NewExecutable

_NOTIFY_SECONDS = 5
_RETRY_SECONDS = 0.25
_FINDING_TITLES = {
    "anomaly": "ebpH found an anomaly",
    "new_access": "ebpH found a new access",
    "new_executable": "ebpH found a new executable",
}
_INCIDENT_TITLES = {"incident": "ebpH has an incident", "incident_update": "An incident has grown"}
_TITLES = _FINDING_TITLES | _INCIDENT_TITLES

Finding = Anomaly | NewAccess | NewExecutable | IncidentEvent


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser(
        "ebph-watch",
        "Print each anomaly, new access and new executable as it happens.",
    )
    parser.add_argument(
        "--notify",
        action="store_true",
        help=f"also call notify-send, at most every {_NOTIFY_SECONDS} seconds for each source",
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="print all findings even with --incidents, or with --json (otherwise anomalies)",
    )
    parser.add_argument(
        "--incidents", action="store_true", help="print each incident and its updates instead"
    )
    parser.add_argument(
        "--severity",
        type=str.lower,
        choices=SEVERITIES,
        help="print only incidents of this severity or higher",
    )
    return parser


def _findings(client: Client, types: list[str]) -> Iterator[Finding]:
    """Yield the events of these types, and reconnect whenever the daemon restarts."""
    stream = client.subscribe(types)
    while True:
        awaited = "anomalies" if "anomaly" in types else "incidents"
        print(f"ebph-watch: waiting for {awaited}", file=sys.stderr, flush=True)
        yield from (cast(Finding, event) for event in stream if event["type"] in types)
        print("ebph-watch: the daemon has stopped", file=sys.stderr, flush=True)
        while True:
            try:
                stream = client.subscribe(types)
                break
            except NoDaemonError:
                time.sleep(_RETRY_SECONDS)


def _source(event: Finding) -> tuple[str, str | None]:
    """The key by which notifications are rate-limited."""
    if event["type"] == "new_access" or event["type"] == "new_executable":
        return event["type"], event["workload"]
    if event["type"] == "incident" or event["type"] == "incident_update":
        # By severity, so that a low incident cannot suppress the notification of a high one.
        return event["severity"], event["workload"] or event["key"]
    return event["type"], event["key"]


def _types(arguments: argparse.Namespace) -> list[str]:
    """The types of event that a command line asks for."""
    if arguments.incidents or arguments.severity:
        return list(_TITLES if arguments.all else _INCIDENT_TITLES)
    # A program that reads the JSON may count on the fields of an anomaly in every line.
    return ["anomaly"] if arguments.json and not arguments.all else list(_FINDING_TITLES)


def _is_below(event: Finding, least: Severity | None) -> bool:
    if least and (event["type"] == "incident" or event["type"] == "incident_update"):
        return SEVERITIES.index(event["severity"]) < SEVERITIES.index(least)
    return False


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
    for event in _findings(Client(arguments.root), _types(arguments)):
        if _is_below(event, arguments.severity):
            continue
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
