"""Sending a subcommand's request to the daemon, and printing its result."""

import argparse
from collections.abc import Callable

from ebph import console
from ebph.client import Client
from ebph.wire import replies
from ebph.wire.commands import Command, Result


def show(
    arguments: argparse.Namespace,
    command: Command[Result],
    view: Callable[[Result], None],
    **fields: object,
) -> None:
    """Send a command, and print its result as JSON or through a view."""
    result = Client(arguments.root).ask(command, **fields)
    if arguments.json:
        console.print_json(result)
    else:
        view(result)


def change(arguments: argparse.Namespace, name: str, /, **fields: object) -> None:
    """Send a command that changes something, and print its result as JSON or its message."""
    result = Client(arguments.root).ask(Command[replies.Change](name), **fields)
    console.show(arguments, result, result["message"])
