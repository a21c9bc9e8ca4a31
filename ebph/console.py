"""What the commands share: options, and ways to print."""

import argparse
import contextlib
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ebph import __version__
from ebph.errors import EbphError, reason, run_command
from ebph.store.folder import replace_files
from ebph.text import printable
from ebph.wire import protocol

_MAX_PADDED_WIDTH = 256
"""Columns are padded to this width at most, so that one long path does not lengthen every row."""

DAEMON_COMMANDS = {
    "start": ("start the daemon, and wait until it is monitoring", ""),
    "stop": ("save what was learnt, and stop the daemon", ""),
    "restart": (
        "stop the daemon and start it again",
        "Options that are not given again are kept. Bad settings leave the old daemon running.",
    ),
    "doctor": ("check that the daemon can run on this host", "Each failure comes with a remedy."),
}
"""The summary and the details of each command that both ebphd and ebph-admin offer."""
TARGET_HELP = {
    "key": "a profile's key, from `ebph-ps -p`",
    "tid": "a thread or process that uses the profile",
    "workload": "a workload's baseline, by its name in `ebph-ps -w`",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}. See `{self.prog} --help`.\n")


def _add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--root",
        metavar="DIR",
        help="use the instance whose files are under DIR (default: $EBPH_ROOT, or /)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def new_parser(name: str, description: str) -> argparse.ArgumentParser:
    """A parser with the options that every command has."""
    epilog = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 no daemon."
    parser = _Parser(prog=name, description=description, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"ebpH {__version__}")
    _add_common_options(parser)
    return parser


def add_command(
    commands: Any, name: str, summary: str, details: str = ""
) -> argparse.ArgumentParser:
    """Add a subcommand. The common options may be given before or after its name.

    `summary` is its line in the list of commands. Its own help and the manual add `details`.
    """
    description = f"{summary[0].upper()}{summary[1:]}. {details}".rstrip()
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=description, argument_default=argparse.SUPPRESS
    )
    _add_common_options(parser)
    parser.argument_default = None
    return parser


def add_target(
    parser: argparse.ArgumentParser, *, required: bool = True, workload: bool = True
) -> Any:
    """Add the options that name one profile or baseline, and return their exclusive group.

    With `workload=False`, --workload is hidden but accepted, so the daemon can say why it fails.
    """
    group = parser.add_mutually_exclusive_group(required=required)
    group.add_argument(
        "path", nargs="?", metavar="PATH", help="an executable, or a name on PATH or in ebph-ps"
    )
    group.add_argument("--key", help=TARGET_HELP["key"])
    group.add_argument("--tid", help=TARGET_HELP["tid"])
    group.add_argument(
        "--workload", help=TARGET_HELP["workload"] if workload else argparse.SUPPRESS
    )
    return group


def executable_path(name: str) -> str:
    """The absolute path of a program that was given by its path, or by a name on PATH."""
    if "/" not in name and not os.path.isfile(name):
        name = shutil.which(name) or name
    return name if os.path.isabs(name) else os.path.realpath(name)


def path_target(name: str) -> dict[str, str]:
    """The fields of a request for a PATH argument."""
    return {"path": executable_path(name)} | ({} if "/" in name else {"comm": name})


def target(arguments: argparse.Namespace) -> dict[str, str]:
    """The fields of a request for the PATH, --key, --tid or --workload that was given."""
    if arguments.path is not None:
        return path_target(arguments.path)
    given = {"key": arguments.key, "tid": arguments.tid, "workload": arguments.workload}
    return {name: value for name, value in given.items() if value is not None}


def add_settings_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say where settings come from."""
    parser.add_argument(
        "--config", metavar="FILE", help="read settings from FILE, not /etc/ebpH/ebph.toml"
    )
    parser.add_argument(
        "--set",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="override one setting, as in normal_wait=3s or protect+=/bin/x; may be repeated",
    )


def add_daemon_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of a daemon that is about to start."""
    add_settings_options(parser)
    parser.add_argument(
        "--under", metavar="PID", type=int, help="watch only the descendants of this process"
    )
    parser.add_argument("--cgroup", metavar="PATH", help="watch only this cgroup v2 subtree")


def add_daemon_commands(commands: Any) -> None:
    """Add start, stop, restart and doctor. ebph-admin runs ebphd for these."""
    for name, (summary, details) in DAEMON_COMMANDS.items():
        command = add_command(commands, name, summary, details)
        if name in ("start", "restart"):
            add_daemon_options(command)


def json_line(value: object) -> str:
    """One line of JSON."""
    return protocol.encode(value).decode()


def print_json(value: object) -> None:
    """Print one line of JSON."""
    sys.stdout.write(json_line(value))


def show(arguments: argparse.Namespace, value: object, text: str) -> None:
    """Print a value under --json, and otherwise a line of text."""
    if arguments.json:
        print_json(value)
    else:
        print(printable(text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Columns of numbers are aligned to the right."""
    body = list(rows)
    numeric = [isinstance(cell, int) for cell in (body[0] if body else headings)]
    lines = [headings, *([printable(str(cell)) for cell in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    widths = [min(width, _MAX_PADDED_WIDTH) for width in widths]
    form = "  ".join(
        f"{{:{'>' if right else '<'}{width}}}" for right, width in zip(numeric, widths, strict=True)
    )
    sys.stdout.writelines(form.format(*line).rstrip() + "\n" for line in lines)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print a value after each label. A value with no label continues the one above it."""
    rows = list(fields)
    width = max(len(label) for label, _ in rows) + 2
    for label, value in rows:
        print(f"{label and label + ':':<{width}}{printable(str(value))}")


def has_terminal() -> bool:
    """Whether a person can be asked a question: both input and output are a terminal."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def agrees(arguments: argparse.Namespace, lines: Iterable[str], question: str) -> bool:
    """Print some lines and a question, and read a yes or a no. With --json they go to stderr."""
    screen = sys.stderr if arguments.json else sys.stdout
    screen.writelines(f"{printable(line)}\n" for line in lines)
    print(f"{question} [y/N] ", end="", file=screen, flush=True)
    return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")


def write_file(path: Path, *pieces: bytes) -> None:
    """Write a file atomically, with mode 600. A device or a pipe is written to directly."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                stream.writelines(pieces)
        else:
            real = path.resolve()
            replace_files(real.parent, [(real.name, list(pieces))])
    except OSError as error:
        raise EbphError(f"cannot write {path}: {reason(error)}", "Check its folder.") from None


def exec_ebphd(arguments: Sequence[str]) -> NoReturn:
    """Exec the ebphd in this command's folder, so that ebph-admin need not import bcc."""
    ebphd = Path(sys.argv[0]).resolve().with_name("ebphd")
    try:
        os.execv(ebphd, [str(ebphd), *arguments])
    except OSError as error:
        raise EbphError(f"cannot run {ebphd}: {reason(error)}", "Install ebpH again.") from None


def run(
    parser: argparse.ArgumentParser, body: Callable[[argparse.Namespace], int | None]
) -> NoReturn:
    """Parse the command line, do the work, and exit."""
    arguments = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    def work() -> int | None:
        with contextlib.suppress(MemoryError):  # leave the handler first, to free the memory
            return body(arguments)
        raise EbphError("there is not enough memory", "Free some, or use smaller input files.")

    sys.exit(run_command(parser.prog, work))
