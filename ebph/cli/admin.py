"""ebph-admin: commands for the daemon and its profiles."""

import argparse
import sys
from collections.abc import Callable
from typing import Any

from ebph import console
from ebph.cli import portable, recordings, views
from ebph.client import Client
from ebph.model.state import Response
from ebph.wire.protocol import PROFILE_COMMANDS, Json

_PLAIN_COMMANDS = {
    "status": "show what the daemon is doing, and what it has lost",
    "incidents": "list the incidents that are kept, oldest first",
    "metrics": "print Prometheus metrics",
    "on": "resume monitoring",
    "off": "pause monitoring; profiles are kept",
    "save": "write changed profiles to disk now",
    "reload": "read the settings file again; a bad one changes nothing",
}
_TARGET_COMMANDS = {"inspect": "show a profile, its pairs, and when it could be normal"}
_TARGET_COMMANDS |= PROFILE_COMMANDS
_INCIDENT_COMMANDS = {
    "incident": "show one incident, with its evidence",
    "accept": "teach a profile the pairs of an incident that was harmless",
}
_VIEWS: dict[str, Callable[[Any], None]] = {
    "status": views.print_status,
    "metrics": lambda result: print(result["text"], end=""),
    "inspect": views.print_profile,
    "incidents": views.print_incidents,
    "incident": views.print_incident,
}


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser("ebph-admin", "Control the ebpH daemon and its profiles.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _PLAIN_COMMANDS.items():
        console.add_command(commands, name, summary)
    change = console.add_command(
        commands, "set", "change a setting until the next reload or restart"
    )
    change.add_argument("name", metavar="NAME", help="a setting, such as normal_wait")
    change.add_argument("value", metavar="VALUE", help="its value, such as 1d12h")
    sequences = console.add_command(commands, "log-sequences", "log each new sequence, or stop")
    sequences.add_argument("value", choices=("0", "1"), help="1 to log them, 0 to stop")
    for name, summary in _TARGET_COMMANDS.items():
        console.add_target(console.add_command(commands, name, summary))
    for name, summary in _INCIDENT_COMMANDS.items():
        command = console.add_command(commands, name, summary)
        command.add_argument("id", metavar="ID", help="from `ebph-admin incidents`")
    response = console.add_command(commands, "response", "choose how to respond to anomalies")
    response.add_argument(
        "mode",
        type=str.lower,
        choices=[each.value for each in Response],
        help="for all profiles, or for one; default makes that one follow the setting again",
    )
    console.add_target(response, required=False)
    release = console.add_command(
        commands, "release", "let held processes run, and clear their LFC"
    )
    whom = release.add_mutually_exclusive_group(required=True)
    whom.add_argument("--tid", help="the process that has this thread")
    whom.add_argument("--all", action="store_true", help="every process")
    recordings.add_commands(commands)
    portable.add_commands(commands)
    console.add_daemon_commands(commands)
    return parser


def _request(arguments: argparse.Namespace) -> tuple[str, Json]:
    if arguments.command == "set":
        return "set", {"name": arguments.name, "value": arguments.value}
    if arguments.command == "log-sequences":
        return "set", {"name": "log_sequences", "value": arguments.value}
    if arguments.command == "response":
        return "response", {"mode": arguments.mode, **console.target(arguments)}
    if arguments.command == "release":
        return "release", {"all": True} if arguments.all else {"tid": arguments.tid}
    if arguments.command in _INCIDENT_COMMANDS:
        return arguments.command, {"id": arguments.id}
    return arguments.command, console.target(
        arguments
    ) if arguments.command in _TARGET_COMMANDS else {}


def _dispatch(arguments: argparse.Namespace) -> None:
    if arguments.command in console.DAEMON_COMMANDS:
        console.pass_on(sys.argv[1:])
    if "run" in arguments:
        arguments.run(arguments)
        return
    command, fields = _request(arguments)
    result = Client(arguments.root).request(command, **fields)
    if arguments.json:
        console.print_json(result)
    elif command in _VIEWS:
        _VIEWS[command](result)
    else:
        console.show(arguments, result, result["message"])


def main() -> None:
    """Run ebph-admin."""
    console.run(build_parser(), _dispatch)
