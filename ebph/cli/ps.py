"""ebph-ps: the watched processes, threads, profiles or workloads."""

import argparse
import functools
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ebph import console
from ebph.client import Client
from ebph.text import CUT, local_time, printable
from ebph.wire import containers, replies
from ebph.wire.workloads import Workload, status_in_words

_COMM_WIDTH = 20
_LINE_WIDTH = 80
_BASELINE_WIDTH = 30
_ABOUT_CONTAINERS: dict[str, Callable[[Mapping[str, Any]], str]] = {
    "CONTAINER": containers.short_name,
    "IMAGE": lambda row: row.get("image") or "",
    "POD": containers.pod_name,
}
"""Extra columns. Each is shown only if some row has a value for it."""


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser(
        "ebph-ps", "List the watched processes, and when their profiles turn normal."
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("-t", "--threads", action="store_true", help="list every thread")
    kind.add_argument(
        "-p", "--profiles", action="store_true", help="list every profile, running or not"
    )
    kind.add_argument(
        "-w", "--workloads", action="store_true", help="list every workload, running or not"
    )
    return parser


@functools.cache
def _when(seconds: float | None) -> str:
    return "-" if seconds is None else local_time(seconds)


def _cells(row: replies.Profile, columns: list[str]) -> list[object]:
    comm = printable(row["comm"])
    shown = {
        **row,
        "comm": comm if len(comm) <= _COMM_WIDTH else comm[: _COMM_WIDTH - 3] + "...",
        "status": "Held" if row.get("held") else row["status"].capitalize(),
        "normal_time": _when(row["normal_time"]),
    }
    return [shown[column] for column in columns]


def _baseline_cell(row: Workload) -> str:
    """A baseline's statuses with their kinds, or if that is too long, with their counts."""
    words = status_in_words(row["baseline"])
    counts = Counter(row["baseline"].values()).most_common()
    return words if len(words) <= _BASELINE_WIDTH else ", ".join(f"{n} {it}" for it, n in counts)


def print_workloads(rows: list[Workload]) -> None:
    """Print the result of `workloads`. A name that is too long is cut at its start."""
    headings = ["NAME", "KIND", "PROCESSES", "BASELINE"]
    rest = [(row["kind"], row["processes"], _baseline_cell(row)) for row in rows]
    columns = zip(headings[1:], *rest, strict=True)
    taken = sum(2 + max(len(str(cell)) for cell in column) for column in columns)
    room = max(shutil.get_terminal_size().columns, _LINE_WIDTH) - taken
    names = [printable(row["name"]) for row in rows]
    names = [name if len(name) <= room else CUT + name[len(CUT) - room :] for name in names]
    console.print_table(headings, ((name, *cells) for name, cells in zip(names, rest, strict=True)))


def _list(arguments: argparse.Namespace) -> None:
    client = Client(arguments.root)
    if arguments.workloads:
        (console.print_json if arguments.json else print_workloads)(client.workloads())
        return
    rows: Sequence[replies.Profile]
    if arguments.profiles:
        rows, columns = client.profiles(), ["key", "comm", "status", "train_count"]
    elif arguments.threads:
        rows, columns = client.processes(threads=True), ["pid", "tid", "comm", "status", "count"]
    else:
        rows, columns = client.processes(), ["pid", "comm", "status", "count"]
    if arguments.json:
        console.print_json(rows)
        return
    columns += ["last_mod", "anomalies", "normal_time"]
    headings = [*(column.upper() for column in columns[:-1]), "NORMAL TIME"]
    about = {name: cell for name, cell in _ABOUT_CONTAINERS.items() if any(map(cell, rows))}
    console.print_table(
        [*headings, *about],
        ([*_cells(row, columns), *(cell(row) or "-" for cell in about.values())] for row in rows),
    )


def main() -> None:
    """Run ebph-ps."""
    console.run(build_parser(), _list)
