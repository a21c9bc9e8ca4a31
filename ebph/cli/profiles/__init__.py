"""The commands of ebph-admin that show and change profiles and baselines."""

import argparse
from typing import Any

from ebph import console
from ebph.cli.profiles import inspecting, response, several

PROFILE_COMMANDS = {
    "normalize": (
        "end learning now, and start checking",
        "If one of several targets is not found, nothing changes. If one refuses, the others are "
        "still done.",
    ),
    "tolerize": ("go back to learning, and keep what was learnt", ""),
    "sensitize": ("forget what a profile has learnt since it became normal", ""),
    "reset": ("empty a profile or a baseline", ""),
    "delete": ("remove a profile or a baseline", "A process that still runs starts a new one."),
    "lock": (
        "start checking, and never learn automatically",
        "A locked profile or baseline refuses normalize, tolerize, reset and delete.",
    ),
    "unlock": ("unlock a profile or a baseline, and go on checking", ""),
}
"""The summary and the details of each command that changes profiles and baselines."""


def add_commands(subcommands: Any) -> None:
    """Add `inspect` and the PROFILE_COMMANDS to ebph-admin."""
    inspecting.add_command(subcommands)
    for name, (summary, details) in PROFILE_COMMANDS.items():
        command = console.add_command(subcommands, name, summary, details)
        several.add_targets(command, workload=name != "sensitize")
        command.set_defaults(run=several.change_each)
        if name in ("normalize", "lock"):
            response.add_yes(command)
            command.set_defaults(run=_begin_checking)


def _begin_checking(arguments: argparse.Namespace) -> None:
    response.confirm(arguments)
    several.change_each(arguments)
