"""The commands of ebph-admin that list, show and close incidents."""

import argparse
from typing import Any

from ebph import console
from ebph.cli.asking import change, show
from ebph.cli.incidents import mutes, views
from ebph.wire import commands


def add_commands(subcommands: Any) -> None:
    """Add the commands of triage to ebph-admin."""
    summary = "list the incidents that are kept, oldest first"
    console.add_command(subcommands, "incidents", summary).set_defaults(run=_list)
    command = console.add_command(subcommands, "incident", "show one incident, with its evidence")
    command.add_argument("id", metavar="ID", help="from `ebph-admin incidents`")
    command.set_defaults(run=_show)
    summary = "teach the pairs or accesses of an incident that was harmless"
    command = console.add_command(subcommands, "accept", summary)
    command.add_argument("id", metavar="ID", help="from `ebph-admin incidents`")
    command.set_defaults(run=_accept)
    mutes.add_commands(subcommands)


def _list(arguments: argparse.Namespace) -> None:
    show(arguments, commands.INCIDENTS, views.print_incidents)


def _show(arguments: argparse.Namespace) -> None:
    show(arguments, commands.INCIDENT, views.print_incident, id=arguments.id)


def _accept(arguments: argparse.Namespace) -> None:
    change(arguments, "accept", id=arguments.id)
