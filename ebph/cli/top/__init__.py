"""ebph-top: the host at a glance, and triage, in a terminal."""

import argparse

from ebph import console
from ebph.client import Client
from ebph.errors import EbphError, UsageError


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    return console.new_parser(
        "ebph-top", "Browse and manage processes, profiles, incidents, workloads and mutes."
    )


def _run(arguments: argparse.Namespace) -> None:
    client = Client(arguments.root)
    status = client.status()
    if arguments.json:
        names = "processes", "profiles", "incidents", "workloads", "mutes"
        lists = {name: client.request(name) for name in names}
        console.print_json({"status": status, **lists})
        return
    if not console.has_terminal():
        raise UsageError("this needs a terminal", "Over ssh give -t; in a script, --json.")
    try:
        from ebph.cli.top.app import Top
    except ImportError as error:
        hint = "In a checkout run `make setup`; otherwise install ebpH again."
        raise EbphError(f"a recent Textual is needed ({error})", hint) from None
    Top(client).run()


def main() -> None:
    """Run ebph-top."""
    console.run(build_parser(), _run)
