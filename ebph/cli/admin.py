"""ebph-admin: commands for the daemon, its profiles and its baselines."""

import argparse
import sys

from ebph import console
from ebph.cli import baselines, incidents, portable, profiles, recordings, status
from ebph.cli.asking import change, show
from ebph.model.state import Response
from ebph.wire import commands

_PLAIN_COMMANDS = {
    "status": "show what the daemon is doing, and what it has lost",
    "metrics": "print Prometheus metrics",
    "on": "resume monitoring",
    "off": "pause monitoring; profiles and baselines are kept",
    "save": "write changed profiles and baselines to disk now",
    "reload": "read the settings file again; a bad one changes nothing",
}
PROFILE_COMMANDS = {
    "normalize": "make a profile normal, or a baseline watching, with all it has learnt",
    "tolerize": "return a profile to training, or a baseline to learning",
    "sensitize": "forget what a profile has learnt since it became normal",
    "reset": "empty a profile or a baseline",
    "delete": "remove a profile or a baseline, and its file",
    "lock": "keep a profile normal, or a baseline watching: it learns nothing",
    "unlock": "return a locked profile to normal, or a baseline to watching",
}
_TARGET_COMMANDS = {"inspect": "show a profile, its pairs, and when it could be normal"}
_TARGET_COMMANDS |= PROFILE_COMMANDS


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
    for name, summary in _TARGET_COMMANDS.items():
        command = console.add_command(subcommands, name, summary)
        console.add_target(command, workload=name not in ("inspect", "sensitize"))
    baselines.add_command(subcommands)
    incidents.add_commands(subcommands)
    response = console.add_command(subcommands, "response", "choose how to respond to anomalies")
    response.add_argument(
        "mode",
        type=str.lower,
        choices=[each.value for each in Response],
        help="for all, or for one TARGET; default makes that one follow the setting again",
    )
    console.add_target(response, required=False)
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
        case "inspect":
            show(arguments, commands.INSPECT, profiles.print_profile, **console.target(arguments))
        case "set":
            change(arguments, command, name=arguments.name, value=arguments.value)
        case "log-sequences":
            change(arguments, "set", name="log_sequences", value=arguments.value)
        case "response":
            change(arguments, command, mode=arguments.mode, **console.target(arguments))
        case "release":
            change(arguments, command, all=arguments.all, tid=arguments.tid)
        case _ if command in PROFILE_COMMANDS:
            change(arguments, command, **console.target(arguments))
        case _:
            change(arguments, command)


def main() -> None:
    """Run ebph-admin."""
    console.run(build_parser(), _dispatch)
