"""`ebph-admin mute`, `mutes` and `unmute`."""

import argparse
import time
from typing import Any

from ebph import console
from ebph.cli import times
from ebph.cli.asking import change, show
from ebph.model.triage.mutes import MAX_SECONDS, MUTABLE_KINDS
from ebph.text import duration, local_time
from ebph.wire import commands, triage


def add_commands(subcommands: Any) -> None:
    """Add `mute`, `mutes` and `unmute` to ebph-admin."""
    command = console.add_command(
        subcommands,
        "mute",
        "stop reporting a program or a workload for a while",
        "It silences findings of any severity that match all its options. "
        "Learning and responses go on, and a mute survives a restart.",
    )
    command.add_argument(
        "--program", metavar="PATH", help="an executable, or a name on PATH or in ebph-ps"
    )
    command.add_argument("--workload", help="a workload, by its name in `ebph-ps -w`")
    command.add_argument(
        "--kind",
        type=str.lower,
        choices=MUTABLE_KINDS,
        help="only one kind of access, or only anomalies and rare calls",
    )
    command.add_argument(
        "--for",
        dest="seconds",
        metavar="DURATION",
        type=lambda text: times.length(text, MAX_SECONDS),
        help="how long, up to 30d (default: 1h)",
    )
    command.set_defaults(run=_mute)
    summary = "list the mutes, and how much each has silenced"
    console.add_command(subcommands, "mutes", summary).set_defaults(run=_list)
    command = console.add_command(subcommands, "unmute", "end mutes early")
    command.add_argument("ids", nargs="*", metavar="ID", help="from `ebph-admin mutes`")
    command.add_argument("--all", action="store_true", help="every mute")
    command.set_defaults(run=_unmute)


def time_left(until: float) -> str:
    """How long a mute still lasts: to the minute, unless it is about to end."""
    seconds = max(round(until - time.time()), 0)
    return duration(round(seconds / 60) * 60 if seconds > 120 else seconds)


def print_mutes(rows: list[triage.Mute]) -> None:
    """Print the result of `mutes`."""
    console.print_table(
        ["ID", "UNTIL", "LEFT", "SILENCED", "KIND", "WORKLOAD", "PROGRAM"],
        (
            (
                *(row["id"], local_time(row["until"]), time_left(row["until"]), row["count"]),
                *(name or "any" for name in (row["kind"], row["workload"], row["program"])),
            )
            for row in rows
        ),
    )


def _mute(arguments: argparse.Namespace) -> None:
    name = arguments.program
    change(
        arguments,
        commands.MUTE.name,
        program=name and console.executable_path(name),
        comm=name if name and "/" not in name else None,
        workload=arguments.workload,
        kind=arguments.kind,
        seconds=arguments.seconds,
    )


def _list(arguments: argparse.Namespace) -> None:
    show(arguments, commands.MUTES, print_mutes)


def _unmute(arguments: argparse.Namespace) -> None:
    named = {"ids": arguments.ids} if arguments.ids else {}
    change(arguments, commands.UNMUTE.name, all=arguments.all, **named)
