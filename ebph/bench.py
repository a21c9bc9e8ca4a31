"""ebph-bench: what a workload's system calls cost. It needs no daemon."""

import argparse
import signal
import subprocess
import sys
import time

from ebph import console
from ebph.errors import EbphError, reason
from ebph.kernel.loader import host
from ebph.kernel.timing import CallTimer
from ebph.model.calls import name_of


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser(
        "ebph-bench", "Measure a workload, to compare it with and without ebpH."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    calls = console.add_command(
        commands, "syscalls", "count and time the calls of a command and its descendants"
    )
    calls.add_argument(
        "words", nargs="+", metavar="COMMAND", help="the command and its arguments, after --"
    )
    return parser


def _measure(arguments: argparse.Namespace) -> int:
    host.check_host()
    timer = CallTimer()
    # Ctrl-C ends the command, but the report is still printed.
    signal.signal(signal.SIGINT, lambda *_: None)
    began = time.monotonic()
    try:
        status = subprocess.call(arguments.words, stdout=sys.stderr if arguments.json else None)
    except OSError as error:
        raise EbphError(
            f"cannot run {arguments.words[0]}: {reason(error)}", "Check its path."
        ) from None
    seconds = round(time.monotonic() - began, 3)
    totals = list(enumerate(timer.totals()))
    missed = totals.pop(0)[1][0]
    rows = [
        {"call": name_of(code), "count": count, "total_ns": spent, "mean_ns": spent // count}
        for code, (count, spent) in sorted(totals, key=lambda each: each[1], reverse=True)
        if count
    ]
    skipped = timer.hooks.skipped_runs()
    if arguments.json:
        losses = {"threads_missed": missed, "hook_runs_skipped": skipped}
        console.print_json({"exit_status": status, "seconds": seconds, **losses, "calls": rows})
    else:
        console.print_table(
            ["CALL", "COUNT", "TOTAL NS", "MEAN NS"], [list(row.values()) for row in rows]
        )
        print(f"\nThe command took {seconds} s and ended with status {status}.")
        if missed:
            print(f"{missed} threads were not timed: there were too many at once.")
        if skipped:
            print(f"Up to {skipped} calls were missed: the kernel skipped its hooks for them.")
    return int(status != 0)


def main() -> None:
    """Run ebph-bench."""
    console.run(build_parser(), _measure)
