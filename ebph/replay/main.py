"""The command line of ebph-replay."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ebph import console
from ebph.errors import EbphError
from ebph.model.calls import name_of
from ebph.model.pairs import add_distances, count_pairs, named
from ebph.model.profile import Rules, Status
from ebph.model.state import FileId, State
from ebph.paths import Paths
from ebph.replay import engine, rates
from ebph.replay.incidents import IncidentReplay
from ebph.replay.programs import ProgramMatcher
from ebph.replay.recorded import warn_of_caveats
from ebph.replay.sources import FORMATS, Reader
from ebph.replay.streams import explained, open_recording
from ebph.replay.traces import Batch, Vocabulary
from ebph.settings.sources import Sources, parse_assignments
from ebph.store import bundle
from ebph.store.format import Executable, StoredProfile, encode
from ebph.text import counted, listing, local_time, printable, valid_unicode

_NAMES_SHOWN = 12
_TRACES = "a file of traces or a folder tree of them; plain, gzip or xz"


def _share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError("give a fraction from 0 to below 1, such as 0.01")
    return float(text)


def build_parser() -> argparse.ArgumentParser:
    """The command line."""
    parser = console.new_parser("ebph-replay", "Apply ebpH's rules to traces of system calls.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    evaluate = console.add_command(commands, "evaluate", "measure detection on labelled traces")
    for name, role in (("train", "learn from"), ("normal", "pass"), ("attack", "detect")):
        evaluate.add_argument(
            f"--{name}", metavar="PATH", type=Path, required=True, help=f"the traces to {role}"
        )
    evaluate.add_argument(
        "--fpr",
        type=_share,
        default=0.01,
        help="the highest share of normal traces that may be flagged (default: 0.01)",
    )
    evaluate.add_argument("--plot", metavar="FILE", type=Path, help="draw the ROC curve in FILE")
    train = console.add_command(commands, "train", "make a normal profile from traces")
    train.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="the profile to write"
    )
    check = console.add_command(commands, "check", "list the anomalies of traces against a profile")
    incidents = console.add_command(
        commands, "incidents", "list the incidents that a daemon would raise on a recording"
    )
    incidents.add_argument(
        "recording", metavar="FILE", type=Path, help="from `ebph-admin record --every-call`"
    )
    incidents.add_argument(
        "--program",
        action="append",
        default=[],
        help="another name or path that the profile's program was run by; may be repeated",
    )
    console.add_settings_options(incidents)
    for command in (check, incidents):
        command.add_argument(
            "-p",
            "--profile",
            metavar="FILE",
            required=True,
            help="the profile to check against, written by `train` or by the daemon",
        )
    for command in (train, check):
        command.add_argument("traces", nargs="+", metavar="PATH", type=Path, help=_TRACES)
    for command in (evaluate, check):
        command.add_argument(
            "--detector",
            choices=("pairs", "combined"),
            default=Rules.detectors,
            help="score by the LFC alone (the default), or with rare calls too",
        )
    for command in (evaluate, train, check):
        command.add_argument(
            "--format", choices=FORMATS, help="the format of the traces (default: detect it)"
        )
        command.add_argument("--program", help="count only the calls of this executable")
        command.add_argument(
            "--partial",
            action="store_true",
            help="accept strace output that was filtered to only some calls",
        )
    return parser


def _learn(reader: Reader, paths: list[Path]) -> tuple[engine.Learnt, int]:
    learnt, traces = engine.Learnt(), 0
    for _, batch in reader.read(*paths):
        learnt.train(batch)
        traces += int(np.count_nonzero(batch.lengths))
    return learnt, traces


def _evaluate(arguments: argparse.Namespace, reader: Reader) -> None:
    learnt, traces = _learn(reader, [arguments.train])
    normal, attack = (
        Counter(
            score
            for _, batch in reader.read(path)
            for score in engine.trace_scores(learnt, batch, arguments.detector)
        )
        for path in (arguments.normal, arguments.attack)
    )
    result = {
        "detector": arguments.detector,
        "traces": {"train": traces, "normal": normal.total(), "attack": attack.total()},
        "pairs": count_pairs(bytes(learnt.pairs().values())),
        **rates.evaluate(normal, attack, arguments.fpr),
    }
    if arguments.plot:
        rates.plot(result, arguments.plot)
    if arguments.json:
        console.print_json(result)
        return
    precision = result["alarm_precision"]
    console.print_fields(
        [
            ("Detector", arguments.detector),
            ("Traces", ", ".join(f"{n:,} {name}" for name, n in result["traces"].items())),
            ("Pairs learnt", f"{result['pairs']:,}"),
            ("AUC", f"{result['auc']:.4f}"),
            (f"Detected at {arguments.fpr * 100:g}% FPR", f"{result['detection_at_fpr']:.1%}"),
            ("Threshold", f"a score above {result['threshold']}"),
            *((name.upper(), f"{result[name]:.1%}") for name in ("fpr", "fnr", "tpr", "tnr")),
            ("Alarm precision", "no alarms" if precision is None else f"{precision:.1%}"),
        ]
    )


def _train(arguments: argparse.Namespace, reader: Reader) -> None:
    learnt, traces = _learn(reader, arguments.traces)
    table, calls, now = learnt.table(), learnt.calls, time.time_ns()
    state = State(
        Status.NORMAL, calls, calls, normal_at=now, normal_count=calls, trigram_count=calls
    )
    executable = Executable(0, FileId(), arguments.program or arguments.output.name)
    console.write_file(arguments.output, encode(StoredProfile(executable, state, table, now)))
    result = {"traces": traces, "calls": calls, "pairs": count_pairs(table.test)}
    message = "Learnt {pairs:,} pairs from {calls:,} calls in {traces:,} traces".format_map(result)
    console.show(arguments, result, message)


def _anomalies(learnt: engine.Learnt, batch: Batch, detector: str) -> Iterator[dict[str, Any]]:
    if not batch.lengths.any():
        return
    verdicts, ends, done = learnt.judge_all(batch), np.cumsum(batch.lengths), 0
    lfc, score = (engine.call_scores(batch, verdicts, each) for each in ("pairs", detector))
    for columns in engine.windows(batch.stream):
        for at in map(int, np.flatnonzero(verdicts.missing[done : done + len(columns[0])])):
            call, *window = (int(column[at]) for column in columns if column[at])
            place = done + at
            trace, missing = ends.searchsorted(place, "right"), int(verdicts.missing[place])
            yield {
                batch.unit.lower(): int(batch.labels[trace]),
                "call": int(place - ends[trace] + batch.lengths[trace] + 1),
                "sequence": [name_of(code) for code in (*window[::-1], call)],
                "pairs": named(add_distances({}, tuple(window), call, missing)),
                "mismatches": missing.bit_count(),
                "lfc": int(lfc[place]),
                "score": int(score[place]),
            }
        done += len(columns[0])


def _check(arguments: argparse.Namespace, reader: Reader) -> None:
    stored = bundle.read_single_profile(arguments.profile)
    if not stored.state.normal_at:
        message = f"the profile in {arguments.profile} has never been normal"
        raise EbphError(message, "Run `ebph-admin normalize` on it, and save it again.")
    learnt, count = engine.Learnt(stored.pairs), 0
    for source, batch in reader.read(*arguments.traces):
        for row in _anomalies(learnt, batch, arguments.detector):
            label = row[batch.unit.lower()]
            file = batch.files.get(label, source)
            if arguments.json:  # a list, without holding it all
                print("," if count else "[", end="")
                console.print_json({"file": valid_unicode(str(file))} | row)
            else:
                place = f"{file}, {batch.unit} {label}, call {row['call']}"
                sequence = ", ".join(row["sequence"]).upper()
                print(printable(f"{place} (score {row['score']}): {sequence}"))
            count += 1
    print(("]" if count else "[]") if arguments.json else f"{count:,} anomalies")


def _incidents(arguments: argparse.Namespace) -> None:
    overrides = parse_assignments(arguments.set)
    stored = bundle.read_single_profile(arguments.profile)
    settings = Sources.given(Paths(arguments.root), arguments.config, overrides).read()
    if not stored.state.status.testing:
        message = f"the profile in {arguments.profile} is {stored.state.status}, and checks nothing"
        raise EbphError(message, "Run `ebph-admin normalize` on it, and export it again.")
    recording = open_recording(arguments.recording)
    if not recording.about.get("every_call"):
        message = f"{arguments.recording} has only some calls, so its pairs are not real"
        raise EbphError(message, "Record again with --every-call.")
    warn_of_caveats(recording)
    path = valid_unicode(stored.executable.path)
    programs = ProgramMatcher(path, arguments.program)
    replay = IncidentReplay(stored, settings, programs)
    with explained(arguments.recording):
        rows = replay.run(recording)
    others = listing(programs.seen(matching=False) or ["no program"], _NAMES_SHOWN)
    if not replay.calls:
        message = f"{arguments.recording} holds no calls of {path}; it has {others}"
        raise EbphError(message, "If one of them is that program, name it with --program.")
    judged = listing(programs.seen(matching=True), _NAMES_SHOWN)
    print(printable(f"ebph-replay: judged {judged}; passed over {others}"), file=sys.stderr)
    if arguments.json:
        console.print_json(rows)
        return
    if rows:
        console.print_table(
            ["ID", "TIME", "SEVERITY", "PID", "REASON"],
            ((r["id"], local_time(r["time"]), r["severity"], r["pid"], r["reason"]) for r in rows),
        )
    print(f"{counted(len(rows), 'incident')} in {replay.calls:,} calls")


def _dispatch(arguments: argparse.Namespace) -> None:
    if arguments.command == "incidents":
        _incidents(arguments)
        return
    vocabulary = Vocabulary(keep_foreign=arguments.command == "evaluate")
    reader = Reader(vocabulary, arguments.format, arguments.program, arguments.partial)
    {"evaluate": _evaluate, "train": _train, "check": _check}[arguments.command](arguments, reader)
    if vocabulary.foreign and arguments.command != "evaluate":
        names = listing(list(vocabulary.foreign))
        print(f"ebph-replay: as in the kernel, {names} counted as `unknown`", file=sys.stderr)


def main() -> None:
    """Run ebph-replay."""
    console.run(build_parser(), _dispatch)
