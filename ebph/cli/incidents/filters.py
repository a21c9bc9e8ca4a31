"""The options that choose incidents."""

import argparse
import os
import shutil

from ebph.cli import times
from ebph.client import Client
from ebph.errors import EbphError
from ebph.model.incident import SEVERITIES
from ebph.text import printable
from ebph.wire import commands


def add_filters(command: argparse.ArgumentParser) -> None:
    """Add the filters to a subcommand. An incident must fit all that are given."""
    command.add_argument(
        "--severity", type=str.lower, choices=SEVERITIES, help="those this grave, or graver"
    )
    command.add_argument(
        "--since",
        metavar="WHEN",
        type=times.since,
        help="those last seen since a duration ago or a local time: 2h, 14:30, 2026-12-25",
    )
    command.add_argument(
        "--program", metavar="PATH", help="those that began in or ran a program, by path or name"
    )
    command.add_argument("--workload", help="those of a workload, by its name in `ebph-ps -w`")
    command.add_argument(
        "--open", action="store_true", help="those that are neither accepted nor dismissed"
    )


def _spellings(program: str) -> dict[str, str]:
    """A program as it was typed, and the file that this leads to here."""
    if "/" in program:
        return {"program": os.path.abspath(program), "real_path": os.path.realpath(program)}
    found = shutil.which(program)
    return {"program": program} | ({"real_path": os.path.realpath(found)} if found else {})


def filters_of(arguments: argparse.Namespace) -> dict[str, object]:
    """The filters of a command line, as a request has them."""
    given = {name: getattr(arguments, name) for name in ("severity", "since", "workload")}
    given |= {"open": True} if arguments.open else {}
    given |= {} if arguments.program is None else _spellings(arguments.program)
    return {name: value for name, value in given.items() if value is not None}


def check_names(arguments: argparse.Namespace) -> None:
    """Refuse a filter by a name that nothing has, since no incidents would pass for good news."""
    client = Client(arguments.root)
    if arguments.workload and not client.ask(commands.INCIDENTS, workload=arguments.workload):
        client.baseline(arguments.workload)
    spellings = _spellings(arguments.program) if arguments.program else {}
    if spellings and not client.ask(commands.INCIDENTS, **spellings):
        paths = [row["path"] for row in client.profiles()]
        names = {printable(name) for path in paths for name in (path, os.path.basename(path))}
        if names.isdisjoint(map(printable, spellings.values())):
            message = f"no profile or incident has the program {arguments.program[:512]!r}"
            raise EbphError(message, "See `ebph-ps -p`.")
