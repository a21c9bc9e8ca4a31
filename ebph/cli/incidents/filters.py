"""The options that filter incidents."""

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
    """Add the filters to a subcommand. An incident must match all that are given."""
    command.add_argument(
        "--severity", type=str.lower, choices=SEVERITIES, help="only this severity or higher"
    )
    command.add_argument(
        "--since",
        metavar="WHEN",
        type=times.since,
        help="only those last seen since then: 2h, 14:30, today, yesterday, 2026-12-25",
    )
    command.add_argument(
        "--program", metavar="PATH", help="only those that began in or ran this program"
    )
    command.add_argument("--workload", help="only those of this workload")
    command.add_argument(
        "--open", action="store_true", help="only those not yet accepted or dismissed"
    )


def _spellings(program: str) -> dict[str, str]:
    """The request's fields for a program: as it was typed, and with its links resolved."""
    if "/" in program:
        return {"program": os.path.abspath(program), "real_path": os.path.realpath(program)}
    found = shutil.which(program)
    return {"program": program} | ({"real_path": os.path.realpath(found)} if found else {})


def filters_of(arguments: argparse.Namespace) -> dict[str, object]:
    """The request's fields for the filters that were given."""
    given = {name: getattr(arguments, name) for name in ("severity", "since", "workload")}
    given |= {"open": True} if arguments.open else {}
    given |= {} if arguments.program is None else _spellings(arguments.program)
    return {name: value for name, value in given.items() if value is not None}


def check_names(arguments: argparse.Namespace) -> None:
    """Refuse an unknown program or workload. With a typo, an empty list would look reassuring."""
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
