"""ebph-ps: the watched processes, threads or profiles."""

import argparse
import functools
from collections.abc import Sequence

from ebph import console
from ebph.client import Client
from ebph.text import local_time, printable
from ebph.wire import replies

_COMM_WIDTH = 20


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser(
        "ebph-ps", "List the processes that ebpH watches, with their profiles."
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("-t", "--threads", action="store_true", help="list every thread")
    kind.add_argument(
        "-p", "--profiles", action="store_true", help="list every profile, running or not"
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


def _list(arguments: argparse.Namespace) -> None:
    client = Client(arguments.root)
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
    console.print_table(headings, (_cells(row, columns) for row in rows))


def main() -> None:
    """Run ebph-ps."""
    console.run(build_parser(), _list)
