"""`ebph-admin inspect`: the daemon's profile, or a saved copy."""

import argparse
import os
import re
import threading
from contextlib import suppress
from typing import Any

from ebph import console
from ebph.cli.profiles import view
from ebph.client import Client
from ebph.errors import NoDaemonError, UsageError
from ebph.paths import Paths
from ebph.store.reading import DamagedError, read_start
from ebph.wire import commands, replies

_FIRST_WORDS = re.compile(rb"(?:\xef\xbb\xbf)?\s*ebpH [a-z]+ \d")
_FIRST_BYTES = 256
_READ_SECONDS = 1


def add_command(subcommands: Any) -> None:
    """Add `inspect` to ebph-admin."""
    command = console.add_command(
        subcommands,
        "inspect",
        "show a profile, its pairs, and when it could be normal",
        "With no daemon it shows the saved copy.",
    )
    console.add_target(command, required=False, workload=False)
    command.add_argument(
        "--from",
        dest="file",
        metavar="FILE",
        help="look in a saved or exported file, which can also be given as PATH",
    )
    command.set_defaults(run=_inspect)


def _is_profile_file(path: str, paths: Paths) -> bool:
    """Whether a path is a saved or exported file, and not a program.

    If reading it hangs, it is taken for a program, and the daemon then reports the hang.
    """
    is_ours = threading.Event()

    def look() -> None:
        with suppress(DamagedError, OSError):
            start = read_start(path, _FIRST_BYTES)
            if _FIRST_WORDS.match(start) or paths.profiles.samefile(os.path.dirname(path)):
                is_ours.set()

    looking = threading.Thread(target=look, daemon=True)
    looking.start()
    looking.join(_READ_SECONDS)
    return is_ours.is_set()


def _find(arguments: argparse.Namespace) -> tuple[replies.Inspection, replies.SavedCopy | None]:
    """The profile that a command line names, and its file if it was read from one."""
    from ebph.cli.profiles import saved  # no other command needs the store's code

    paths, target = Paths(arguments.root), console.target(arguments)
    if arguments.file is not None:
        copy = saved.in_file(arguments.file, target, paths)
    elif not target:
        raise UsageError("a TARGET is required", "Give a PATH, --key or --tid, or a profile file.")
    elif "path" in target and _is_profile_file(target["path"], paths):
        copy = saved.in_file(target["path"], {}, paths)
    else:
        try:
            return Client(arguments.root).ask(commands.INSPECT, **target), None
        except NoDaemonError as absent:
            copy = saved.in_state_folder(target, paths, absent)
    return copy, copy["saved"]


def _inspect(arguments: argparse.Namespace) -> None:
    profile, source = _find(arguments)
    if arguments.json:
        console.print_json(profile)
    else:
        view.print_profile(profile, source)
