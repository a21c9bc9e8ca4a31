"""`ebph-admin report`: a one-page summary of a period, from the history and the daemon."""

import argparse
import time
from typing import Any

from ebph import console
from ebph.cli import times
from ebph.errors import UsageError
from ebph.paths import Paths
from ebph.text import local_time

_WEEK = 7 * 86400


def add_command(subcommands: Any) -> None:
    """Add `report` to ebph-admin."""
    summary = "sum up the last week on one page"
    command = console.add_command(subcommands, "report", summary)
    command.add_argument(
        "--since",
        metavar="TIME",
        type=times.since,
        help="a duration ago or a local time, such as 1d or 2026-12-25 (default: 1w)",
    )
    command.set_defaults(run=_report)


def _report(arguments: argparse.Namespace) -> None:
    from ebph.cli.report import gathering, view  # imported late, to keep other commands fast

    now = time.time()
    since = now - _WEEK if arguments.since is None else arguments.since
    if since > now:
        raise UsageError(f"--since {local_time(since)} is in the future", "Give an earlier time.")
    report = gathering.gather(Paths(arguments.root), round(since, 3))
    if arguments.json:
        console.print_json(report)
    else:
        view.print_report(report)
