"""ebph-admin: commands for the daemon, its profiles and its baselines."""

import argparse
import sys

from ebph import console
from ebph.cli import baselines, incidents, portable, profiles, recordings, report, status
from ebph.cli.asking import change, show
from ebph.wire import commands

_PLAIN_COMMANDS = {
    "status": "show how much is protected, what is learning, and what was lost",
    "metrics": "print Prometheus metrics",
    "on": "resume monitoring",
    "off": "pause monitoring; profiles and baselines are kept",
    "save": "write changed profiles and baselines to disk now",
    "reload": "read the settings file again; a bad one changes nothing",
}


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser(
        "ebph-admin", "Control the ebpH daemon, its profiles and its baselines."
    )
    subcommands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _PLAIN_COMMANDS.items():
        console.add_command(subcommands, name, summary)
    setting = console.add_command(
        subcommands, "set", "change a setting until the next reload or restart"
    )
    setting.add_argument(
        "name",
        metavar="NAME",
        help="a setting, such as normal_wait; for a list also NAME.add or NAME.remove",
    )
    setting.add_argument("value", metavar="VALUE", help="its value, such as 1d12h")
    sequences = console.add_command(subcommands, "log-sequences", "log each new sequence, or stop")
    sequences.add_argument("value", choices=("0", "1"), help="1 to log them, 0 to stop")
    profiles.add_commands(subcommands)
    baselines.add_command(subcommands)
    incidents.add_commands(subcommands)
    report.add_command(subcommands)
    release = console.add_command(
        subcommands, "release", "let held processes run, and clear their LFC"
    )
    whom = release.add_mutually_exclusive_group(required=True)
    whom.add_argument("--tid", help="the process that has this thread")
    whom.add_argument("--all", action="store_true", help="every process")
    recordings.add_commands(subcommands)
    portable.add_commands(subcommands)
    console.add_daemon_commands(subcommands)
    return parser


def _dispatch(arguments: argparse.Namespace) -> None:
    match command := arguments.command:
        case _ if command in console.DAEMON_COMMANDS:
            console.pass_on(sys.argv[1:])
        case _ if "run" in arguments:
            arguments.run(arguments)
        case "status":
            show(arguments, commands.STATUS, status.print_status)
        case "metrics":
            show(arguments, commands.METRICS, lambda result: print(result["text"], end=""))
        case "set":
            change(arguments, command, name=arguments.name, value=arguments.value)
        case "log-sequences":
            change(arguments, "set", name="log_sequences", value=arguments.value)
        case "release":
            change(arguments, command, all=arguments.all, tid=arguments.tid)
        case _:
            change(arguments, command)


def main() -> None:
    """Run ebph-admin."""
    console.run(build_parser(), _dispatch)
