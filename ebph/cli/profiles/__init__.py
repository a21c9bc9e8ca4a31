"""The commands of ebph-admin that show and change profiles and baselines."""

import argparse
from typing import Any

from ebph import console
from ebph.cli.profiles import inspecting, response, several

PROFILE_COMMANDS = {
    "normalize": "make a profile normal, or a baseline watching, with all it has learnt",
    "tolerize": "return a profile to training, or a baseline to learning",
    "sensitize": "forget what a profile has learnt since it became normal",
    "reset": "empty a profile or a baseline",
    "delete": "remove a profile or a baseline, and its file",
    "lock": "keep a profile normal, or a baseline watching: it learns nothing",
    "unlock": "return a locked profile to normal, or a baseline to watching",
}


def add_commands(subcommands: Any) -> None:
    """Add `inspect`, `lock` and its like, and `response` to ebph-admin."""
    inspecting.add_command(subcommands)
    for name, summary in PROFILE_COMMANDS.items():
        command = console.add_command(subcommands, name, summary)
        several.add_targets(command, workload=name != "sensitize")
        command.set_defaults(run=several.change_each)
        if name in ("normalize", "lock"):
            response.add_yes(command)
            command.set_defaults(run=_begin_checking)
    response.add_command(subcommands)


def _begin_checking(arguments: argparse.Namespace) -> None:
    response.confirm(arguments)
    several.change_each(arguments)
