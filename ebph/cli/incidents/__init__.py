"""The commands of ebph-admin that list, show, close and mute incidents."""

import argparse
from typing import Any

from ebph import console
from ebph.cli.asking import show
from ebph.cli.incidents import closing, mutes, views
from ebph.cli.incidents.filters import add_filters, check_names, filters_of
from ebph.wire import commands


def add_commands(subcommands: Any) -> None:
    """Add the commands for incidents and mutes to ebph-admin."""
    command = console.add_command(
        subcommands, "incidents", "list incidents, oldest first", "All filters must match."
    )
    add_filters(command)
    command.set_defaults(run=_list)
    command = console.add_command(subcommands, "incident", "show one incident, with its evidence")
    command.add_argument("id", metavar="ID", help="from `ebph-admin incidents`")
    command.set_defaults(run=_show)
    closing.add_commands(subcommands)
    mutes.add_commands(subcommands)


def _list(arguments: argparse.Namespace) -> None:
    check_names(arguments)
    show(arguments, commands.INCIDENTS, views.print_incidents, **filters_of(arguments))


def _show(arguments: argparse.Namespace) -> None:
    show(arguments, commands.INCIDENT, views.print_incident, id=arguments.id)
