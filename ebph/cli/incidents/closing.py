"""`ebph-admin accept`, `dismiss` and `undo`."""

import argparse
import sys
from typing import Any

from ebph import console
from ebph.cli.asking import change, show
from ebph.cli.incidents.filters import add_filters, check_names, filters_of
from ebph.cli.incidents.plans import lines_of
from ebph.client import Client
from ebph.errors import EbphError
from ebph.text import listing, printable
from ebph.wire import commands, triage


def add_commands(subcommands: Any) -> None:
    """Add the commands that close and reopen incidents to ebph-admin."""
    summary = "close harmless incidents, and learn what they did"
    command = _add_closing(subcommands, "accept", summary)
    command.add_argument(
        "-y", "--yes", action="store_true", help="do not ask before accepting a high incident"
    )
    command.add_argument(
        "--exact",
        action="store_true",
        help="learn only these files, and no pattern for their folder",
    )
    command.epilog = "`ebph-admin undo` takes an accept back."
    command.set_defaults(run=_accept)
    summary = "close incidents, and learn nothing from them"
    _add_closing(subcommands, "dismiss", summary).set_defaults(run=_dismiss)
    summary = "reopen incidents, and take back what accepting them added"
    command = console.add_command(subcommands, "undo", summary)
    command.add_argument("ids", nargs="*", metavar="ID", help="from `ebph-admin incidents`")
    command.add_argument(
        "--last", action="store_true", help="every incident that the latest accept closed"
    )
    command.set_defaults(run=_undo)


def _add_closing(subcommands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    details = "Open incidents that only repeat them are closed too."
    command = console.add_command(subcommands, name, summary, details)
    command.add_argument(
        "ids", nargs="*", metavar="ID", help="from `ebph-admin incidents`; or give filters"
    )
    add_filters(command)
    command.add_argument(
        "-n", "--dry-run", action="store_true", help="show what would be done, and change nothing"
    )
    return command


def _request(arguments: argparse.Namespace) -> dict[str, object]:
    if not arguments.ids:
        check_names(arguments)
    named = {"ids": arguments.ids} if arguments.ids else {}
    return {**named, **filters_of(arguments), "dry_run": arguments.dry_run}


def _print_closed(result: triage.Closed) -> None:
    sys.stdout.writelines(f"{printable(line)}\n" for line in lines_of(result))


def _includes_high_incident(client: Client, arguments: argparse.Namespace) -> bool:
    if arguments.ids:
        high = {str(row["id"]) for row in client.ask(commands.INCIDENTS, severity="high")}
        return any(number.lstrip("0") in high for number in arguments.ids)
    filters = filters_of(arguments) | {"severity": "high", "open": True}
    return bool(client.ask(commands.INCIDENTS, **filters))


def _confirmed(arguments: argparse.Namespace, request: dict[str, object]) -> dict[str, object]:
    """Ask before a high incident is accepted. Returns a request for just what was shown."""
    client = Client(arguments.root)
    if not _includes_high_incident(client, arguments):
        return request
    plan = client.ask(commands.ACCEPT, **request | {"dry_run": True})
    if not (high := [str(it["id"]) for it in plan["incidents"] if it["severity"] == "high"]):
        return request
    which = f"Incidents {listing(high)} are" if high[1:] else f"Incident {high[0]} is"
    if not console.agrees(arguments, lines_of(plan), f"{which} high. Accept?"):
        raise EbphError("nothing was accepted")
    shown = request if arguments.ids else {"ids": [it["id"] for it in plan["incidents"]]}
    return {**shown, "exact": arguments.exact, "digest": plan["digest"]}


def _accept(arguments: argparse.Namespace) -> None:
    request = _request(arguments) | {"exact": arguments.exact}
    if console.has_terminal() and not (arguments.yes or arguments.dry_run):
        request = _confirmed(arguments, request)
    show(arguments, commands.ACCEPT, _print_closed, **request)


def _dismiss(arguments: argparse.Namespace) -> None:
    show(arguments, commands.DISMISS, _print_closed, **_request(arguments))


def _undo(arguments: argparse.Namespace) -> None:
    named = {"ids": arguments.ids} if arguments.ids else {}
    change(arguments, commands.UNDO.name, last=arguments.last, **named)
