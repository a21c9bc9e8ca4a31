"""`ebph-admin baseline`: show a workload's baseline, or add or remove an entry."""

import argparse
import os
import textwrap
from typing import Any

from ebph import console
from ebph.client import Client
from ebph.errors import UsageError
from ebph.model.baselines.access import KINDS, Kind
from ebph.text import local_time, printable
from ebph.wire import commands
from ebph.wire.workloads import BaselineEntry, WholeBaseline, status_in_words

_HEADINGS: dict[Kind, tuple[str, str]] = {
    "run": ("Runs", "nothing"),
    "listen": ("Listens on", "nothing"),
    "connect": ("Talks to", "nothing"),
    "write": ("Writes", "nothing"),
    "read": ("Reads", "nothing but what it writes, and the system's public files"),
    "load": ("Loads", "nothing"),
    "privilege": ("Privileges and bursts", "none"),
}
"""For each kind of access, in the order printed: its heading, and the text for no entries."""
_WIDTH = 80
_OBJECT_WIDTH = 44
_FEW_LIBRARIES = 8
_FEW_IN_A_FOLDER = 2


def add_command(subcommands: Any) -> None:
    """Add `baseline` to ebph-admin."""
    command = console.add_command(
        subcommands,
        "baseline",
        "show or change what a workload runs, opens and talks to",
        "A locked baseline can be changed too.",
    )
    command.add_argument(
        "workload",
        metavar="WORKLOAD",
        help="a name from `ebph-ps -w`, its base name, or a unit without .service",
    )
    choice = command.add_mutually_exclusive_group()
    choice.add_argument("--all", action="store_true", help="list every library")
    for flag, summary in (
        ("--add", f"allow an object or pattern; KIND is one of {', '.join(KINDS)}"),
        ("--remove", "remove an entry, spelled as it is listed"),
    ):
        choice.add_argument(
            flag, nargs=2, metavar=("KIND", "OBJECT"), action="append", help=summary
        )
    command.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    client = Client(arguments.root)
    if edits := arguments.add or arguments.remove:
        if len(edits) > 1:
            raise UsageError("baseline changes one entry at a time", "Run it once for each.")
        [(kind, text)] = edits
        command = commands.ADD_ENTRY if arguments.add else commands.REMOVE_ENTRY
        result = client.ask(command, workload=arguments.workload, kind=kind, object=text)
        if arguments.add and result["kind"] != "container" and (real := _resolved(text)):
            result = client.ask(command, workload=arguments.workload, kind=kind, object=real)
            result["message"] += f"; {text} leads there, and was added too"
        console.show(arguments, result, result["message"])
    elif arguments.json:
        console.print_json(client.baseline(arguments.workload))
    else:
        print_baseline(client.baseline(arguments.workload), every_library=arguments.all)


def _resolved(text: str) -> str | None:
    """The path with its links resolved, if that differs. Accesses have resolved paths."""
    if not text.startswith("/") or text.startswith("/proc/"):
        return None
    real = os.path.realpath(text)
    if real == os.path.normpath(text) or real.startswith("/proc/"):
        return None
    return real + "/" if text.endswith("/") else real


def _grouped_by_folder(libraries: list[BaselineEntry]) -> list[BaselineEntry]:
    """The libraries, with a single line for each folder that has three or more."""
    folders: dict[str, list[BaselineEntry]] = {}
    for entry in libraries:
        folders.setdefault(os.path.dirname(entry["object"]), []).append(entry)
    lines: list[BaselineEntry] = []
    for folder, entries in folders.items():
        if len(entries) <= _FEW_IN_A_FOLDER or not folder:
            lines += entries
            continue
        lines.append(
            {
                "kind": "load",
                "object": f"{len(entries)} libraries in {folder}",
                "first_use": min(entry["first_use"] for entry in entries),
                "last_use": max(entry["last_use"] for entry in entries),
            }
        )
    return lines


def _minute(seconds: float) -> str:
    return local_time(seconds).rpartition(":")[0]


def _print_with_times(text: str, first: str, last: str) -> None:
    """Print a line that ends in two times. They get a line of their own after a long text."""
    if len(text) > _OBJECT_WIDTH:
        print(text)
        text = ""
    print(f"{text:<{_OBJECT_WIDTH}}  {first:<16}  {last}")


def _print_entries(baseline: WholeBaseline, *, every_library: bool) -> None:
    has_headings = False
    for kind, (heading, nothing) in _HEADINGS.items():
        entries = [entry for entry in baseline["entries"] if entry["kind"] == kind]
        if kind == "load" and len(entries) > _FEW_LIBRARIES and not every_library:
            entries = _grouped_by_folder(entries)
        if baseline["baseline"][kind] == "open":
            print(f"{heading}: not checked")
        elif not entries:
            print(f"{heading}: {nothing}")
        elif has_headings:
            print(heading)
        else:
            _print_with_times(heading, "FIRST USE", "LAST USE")
            has_headings = True
        for entry in entries:
            times = _minute(entry["first_use"]), _minute(entry["last_use"])
            _print_with_times(f"  {printable(entry['object'])}", *times)


def _print_habits(baseline: WholeBaseline) -> None:
    """Print a login's entries: its classes of sensitive act, and the programs that it may run."""
    if baseline["entries"]:
        _print_with_times("Habits", "FIRST USE", "LAST USE")
    for entry in baseline["entries"]:
        times = _minute(entry["first_use"]), _minute(entry["last_use"])
        _print_with_times(f"  {entry['kind']} {printable(entry['object'])}", *times)
    print("Only sensitive acts are checked. The first of each class that is no habit is reported.")


def _print_waits(baseline: WholeBaseline) -> None:
    alike: dict[tuple[str, str], list[str]] = {}
    for kind, sentence in baseline["waits_for"].items():
        alike.setdefault((baseline["baseline"][kind], sentence), []).append(kind)
    for (status, sentence), kinds in alike.items():
        line = printable(f"{status.capitalize()}: {', '.join(kinds)}. {sentence}")
        print(textwrap.fill(line, _WIDTH, subsequent_indent="  "))


def _print_new_accesses(baseline: WholeBaseline) -> None:
    print("New accesses, which `ebph-admin accept INCIDENT` adds to the baseline:")
    console.print_table(
        ["INCIDENT", "COUNT", "LAST", "KIND", "OBJECT"],
        (
            (
                str(each["incident"] or "-"),
                each["count"],
                _minute(each["last_time"]),
                each["kind"],
                each["object"]
                + (" and others like it" if each["has_others"] else "")
                + (" (refused)" if each["refused"] else ""),
            )
            for each in baseline["departures"]
        ),
    )
    if forgotten := baseline["departures_forgotten"]:
        print(f"{forgotten:,} more were dropped, because the list was full.")


def print_baseline(baseline: WholeBaseline, *, every_library: bool) -> None:
    """Print the result of `baseline`."""
    console.print_fields(
        [
            ("Workload", f"{baseline['name']} ({baseline['kind']})"),
            ("Processes", f"{baseline['processes']:,}"),
            ("Known since", local_time(baseline["created"])),
            ("Baseline", status_in_words(baseline["baseline"])),
            ("Response", baseline["response"]),
        ]
    )
    print()
    if baseline["kind"] == "login":
        _print_habits(baseline)
    else:
        _print_entries(baseline, every_library=every_library)
        print()
        _print_waits(baseline)
    if baseline["departures"]:
        print()
        _print_new_accesses(baseline)
