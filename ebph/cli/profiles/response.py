"""`ebph-admin response` and `release`, and the question that is asked before enforcing."""

import argparse
import sys
from typing import Any

from ebph import console
from ebph.cli.asking import change, show
from ebph.cli.profiles import several
from ebph.client import Client
from ebph.errors import EbphError, UsageError
from ebph.model.state import Response
from ebph.text import printable
from ebph.wire import commands
from ebph.wire.response import Responding

_WARNINGS_SHOWN = 20


def add_commands(subcommands: Any) -> None:
    """Add `response` and `release` to ebph-admin."""
    command = console.add_command(
        subcommands,
        "response",
        "set the response, or list what is enforced",
        "With targets, each gets its own response. Without, this changes the setting `response`.",
    )
    command.add_argument(
        "mode",
        nargs="?",
        type=str.lower,
        choices=[each.value for each in Response],
        help="default makes the targets follow the setting again",
    )
    several.add_targets(command)
    command.add_argument(
        "--all", action="store_true", help="with off or audit: end every target's own enforce too"
    )
    add_yes(command)
    command.set_defaults(run=_respond)
    command = console.add_command(
        subcommands, "release", "let held processes run, and forget their recent anomalies"
    )
    whom = command.add_mutually_exclusive_group(required=True)
    whom.add_argument("--tid", help="the process that has this thread")
    whom.add_argument("--all", action="store_true", help="every process")
    command.set_defaults(run=_release)


def _release(arguments: argparse.Namespace) -> None:
    change(arguments, "release", all=arguments.all, tid=arguments.tid)


def add_yes(command: argparse.ArgumentParser) -> None:
    """Add the option that skips `confirm`."""
    summary = "do not ask, even if enforcing would be risky"
    command.add_argument("-y", "--yes", action="store_true", help=summary)


def confirm(arguments: argparse.Namespace) -> None:
    """On a terminal, show the daemon's warnings about enforcing these targets, and ask."""
    if arguments.yes or not console.has_terminal():
        return
    client, warnings = Client(arguments.root), []
    targets = [target.fields for target in several.targets_of(arguments)]
    for fields in targets or ([{}] if arguments.command == "response" else []):
        warnings += client.ask(commands.REHEARSAL, of=arguments.command, **fields)["warnings"]
    if not warnings:
        return
    lines = [f"{warning}." for warning in warnings[:_WARNINGS_SHOWN]]
    if more := len(warnings[_WARNINGS_SHOWN:]):
        lines.append(f"There are {more:,} more warnings.")
    if not console.agrees(arguments, lines, "Enforce all the same?"):
        raise EbphError("nothing was changed", "To rehearse, lock it while its response is audit.")


def _respond(arguments: argparse.Namespace) -> None:
    targets = several.targets_of(arguments)
    if not arguments.mode:
        if targets or arguments.all:
            raise UsageError("a mode is needed", f"Give {' or '.join(Response)}.")
        show(arguments, commands.RESPONSES, _print_responses)
    elif arguments.all:
        first = targets[0].fields if targets else {}
        change(arguments, "response", mode=arguments.mode, all=True, **first)
    else:
        if arguments.mode == Response.ENFORCE:
            confirm(arguments)
        if targets:
            several.change_each(arguments, mode=arguments.mode)
        else:
            change(arguments, "response", mode=arguments.mode)


def _in_words(row: Responding) -> str:
    if row["response"] == "enforce" and not row["is_enforced"]:
        awaited = "monitoring is on" if row["is_ready"] else "checked" if row["key"] else "locked"
        return f"enforce, once {awaited}"
    return row["response"]


def _print_responses(rows: list[Responding]) -> None:
    if not rows:
        print("Nothing is enforced, and nothing has a response of its own.")
        return
    console.print_table(
        ["KIND", "RESPONSE", "OWN", "KEY", "NAME"],
        (
            (row["kind"], _in_words(row), row["own_response"], row["key"] or "-", row["name"])
            for row in rows
        ),
    )
    if warnings := [warning for row in rows for warning in row["warnings"]]:
        print()
        sys.stdout.writelines(f"{printable(warning)}.\n" for warning in warnings)
