"""ebph-admin: commands for the daemon, its profiles and its baselines."""

import argparse
import sys
from typing import Any, cast

from ebph import console
from ebph.cli import baselines, check, incidents, portable, profiles, recordings, report, status
from ebph.cli.asking import change, show
from ebph.cli.profiles import response
from ebph.wire import commands

HEADINGS = {
    "status": "Check on the host",
    "incidents": "Deal with incidents",
    "baseline": "See and change what was learnt",
    "response": "Slow or refuse anomalous processes",
    "record": "Record system calls",
    "export": "Share what was learnt between hosts",
    "start": "Control the daemon",
}
"""The heading of each group of commands, by the group's first command."""


class _GroupedHelp(argparse.HelpFormatter):
    """Prints HEADINGS within the list of commands, which argparse cannot divide into groups."""

    def _format_action(self, action: argparse.Action) -> str:
        heading = f"\n{HEADINGS[action.dest]}:\n" if action.dest in HEADINGS else ""
        return heading + super()._format_action(action)


def build_parser() -> argparse.ArgumentParser:
    """The command line. Commands are listed in the order in which they are added."""
    parser = console.new_parser(
        "ebph-admin", "Control the ebpH daemon, its profiles and its baselines."
    )
    parser.formatter_class = _GroupedHelp
    subcommands = parser.add_subparsers(
        dest="command",
        required=True,
        metavar="COMMAND",
        help="one of these; `ebph-admin COMMAND --help` says more",
    )
    status.add_command(subcommands)
    check.add_command(subcommands)
    report.add_command(subcommands)
    console.add_command(subcommands, "metrics", "print Prometheus metrics")
    incidents.add_commands(subcommands)
    baselines.add_command(subcommands)
    profiles.add_commands(subcommands)
    response.add_commands(subcommands)
    recordings.add_commands(subcommands)
    portable.add_commands(subcommands)
    console.add_daemon_commands(subcommands)
    _add_controls(subcommands)
    return parser


def _add_controls(subcommands: Any) -> None:
    """Add the commands that control a running daemon."""
    console.add_command(subcommands, "off", "pause monitoring, and keep what was learnt")
    console.add_command(subcommands, "on", "resume monitoring")
    console.add_command(subcommands, "save", "write profiles, baselines and incidents to disk now")
    console.add_command(
        subcommands,
        "reload",
        "read the settings file again",
        "If the file is bad, or changes a setting that needs a restart, nothing changes.",
    )
    setting = console.add_command(
        subcommands, "set", "change a setting until the next reload or restart"
    )
    setting.add_argument(
        "name", metavar="NAME", help="a setting; for a list also NAME.add or NAME.remove"
    )
    setting.add_argument("value", metavar="VALUE", help="its value, such as 1d12h")
    sequences = console.add_command(
        subcommands, "log-sequences", "log each call that adds a pair to a profile"
    )
    sequences.add_argument("value", choices=("0", "1"), help="1 to start, 0 to stop")


def _dispatch(arguments: argparse.Namespace) -> int | None:
    match command := arguments.command:
        case _ if command in console.DAEMON_COMMANDS:
            console.exec_ebphd(sys.argv[1:])
        case _ if "run" in arguments:
            return cast(int | None, arguments.run(arguments))
        case "metrics":
            show(arguments, commands.METRICS, lambda result: print(result["text"], end=""))
        case "set":
            change(arguments, command, name=arguments.name, value=arguments.value)
        case "log-sequences":
            change(arguments, "set", name="log_sequences", value=arguments.value)
        case _:
            change(arguments, command)
    return None


def main() -> None:
    """Run ebph-admin."""
    console.run(build_parser(), _dispatch)
