"""`ebph-admin record` and `show`, and the evidence of an incident."""

import argparse
import contextlib
import os
import signal
import stat
import sys
import time
from collections.abc import Iterable
from typing import Any, Literal

from ebph import console
from ebph.client import Client
from ebph.errors import EbphError, reason
from ebph.text import printable
from ebph.wire.replies import RecordedCall, RecordingSummary

ListName = Literal["programs", "changed", "addresses", "listening", "opened"]
SUMMARY_HEADINGS: dict[ListName, str] = {
    "programs": "Programs run",
    "changed": "Files changed",
    "addresses": "Addresses contacted",
    "listening": "Addresses bound",
    "opened": "Files opened",
}


def _positive(text: str) -> float:
    if not 0 < float(text) < 10**9:
        raise argparse.ArgumentTypeError("give a number above 0 and below 10^9")
    return float(text)


def add_commands(commands: Any) -> None:
    """Add `record` and `show` to ebph-admin."""
    command = console.add_command(
        commands, "record", "record calls and their arguments until interrupted"
    )
    scope = command.add_mutually_exclusive_group(required=True)
    scope.add_argument("--under", metavar="PID", help="a process and its descendants")
    scope.add_argument("--cgroup", metavar="PATH", help="a cgroup v2 subtree")
    scope.add_argument("--all", action="store_true", help="every process that the daemon watches")
    command.add_argument("-o", "--output", metavar="FILE", required=True, help="the file to write")
    command.add_argument(
        "--every-call", action="store_true", help="also name every other call, as ebph-replay needs"
    )
    command.add_argument("--seconds", type=_positive, default=10**9, help="end after this long")
    command.add_argument(
        "--max-mib", type=_positive, default=1024, help="end at this size (default: 1024)"
    )
    command.set_defaults(run=_record)
    command = console.add_command(commands, "show", "print a recording; needs no daemon")
    command.add_argument("file", metavar="FILE", help="from `record`, or an incident's evidence")
    command.set_defaults(run=_show)


def _record(arguments: argparse.Namespace) -> None:
    from ebph.recording import format

    cgroup = arguments.cgroup
    request = {
        "under": arguments.under,
        "cgroup": os.path.abspath(cgroup) if cgroup and os.path.isdir(cgroup) else cgroup,
        "all": arguments.all,
        "every_call": arguments.every_call,
        "max_bytes": int(arguments.max_mib * 2**20),
        "milliseconds": int(arguments.seconds * 1000),
    }
    tail, size, end_size = b"", 0, format.FRAME.size + format.CHUNK.size
    with Client(arguments.root).record(**request) as (stream, finish):

        def interrupted(*_: object) -> None:
            with contextlib.suppress(OSError):
                finish()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, interrupted)
        try:
            fd = os.open(arguments.output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with open(fd, "wb") as output:
                if stat.S_ISREG(os.fstat(fd).st_mode):
                    os.fchmod(fd, 0o600)
                print("ebph-admin: recording; Ctrl-C ends it", file=sys.stderr, flush=True)
                while content := stream.read1(1 << 20):
                    output.write(content)
                    output.flush()
                    tail, size = (tail + content[-end_size:])[-end_size:], size + len(content)
        except OSError as error:
            message = f"cannot write {arguments.output}: {reason(error)}"
            raise EbphError(message, "What was written can still be read.") from None
    if not tail.startswith(format.END_MARK):
        raise EbphError("the daemon stopped during the recording", "What it sent can be read.")
    last = format.chunk_at(tail, format.FRAME.size)
    result = {"calls": last.records, "lost": last.lost, "bytes": size}
    message = "Recorded {calls:,} calls in {bytes:,} bytes, and lost {lost:,}".format_map(result)
    ending = format.ENDINGS[last.tag]
    console.show(arguments, result | {"ending": ending}, f"{message} ({ending})")


def _summary_lines(summary: RecordingSummary, notes: list[str]) -> Iterable[str]:
    """The summary of a recording, escaped for a terminal."""
    for name, heading in SUMMARY_HEADINGS.items():
        if summary[name]:
            yield f"{heading}:"
            yield from (f"  {printable(each)}" for each in summary[name])
    yield from remarks(summary, notes)


def remarks(summary: RecordingSummary, notes: list[str]) -> Iterable[str]:
    """Notes on what is missing from a recording or its summary, escaped for a terminal."""
    if summary["cut"]:
        yield "These lists are cut."
    yield from map(printable, notes)


def call_line(call: RecordedCall) -> str:
    """A recorded call as a line, with its thread and its time."""
    seconds, fraction = divmod(round(call["time"] * 1e6), 10**6)
    clock = time.strftime("%H:%M:%S", time.localtime(seconds))
    return f"{call['tid']:<7} {clock}.{fraction:06} {call['text']}"


def _show(arguments: argparse.Namespace) -> None:
    from ebph.recording.reader import Recording
    from ebph.recording.timeline import Summary, caveats, timeline
    from ebph.store.folder import DamagedError

    try:
        recording = Recording.open(arguments.file, pipes=True)
    except DamagedError as error:
        message = f"cannot show {arguments.file}: {error}"
        raise EbphError(message, "Make one with `ebph-admin record`.") from None
    summary = Summary()
    if arguments.json:  # print call by call, to save memory
        print('{"calls":[', end="")
        for place, call in enumerate(timeline(recording)):
            summary.add(call)
            print("," if place else "", end="")
            console.print_json(call)
        rest = {"summary": summary.result(), "lost": recording.lost, "notes": caveats(recording)}
        print("],", console.json_line(rest)[1:], end="")
    else:
        for call in timeline(recording):
            summary.add(call)
        if lines := list(_summary_lines(summary.result(), caveats(recording))):
            print("\n".join(lines), end="\n\n")
        for call in timeline(recording):
            print(call_line(call))
