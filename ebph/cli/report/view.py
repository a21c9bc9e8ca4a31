"""Printing a report as text. Each list shows its first rows, and `--json` has the rest."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from ebph.cli.status import by_severity, coverage_fields, labelled
from ebph.console import print_fields, print_table
from ebph.text import counted, listing, local_minute, printable, roughly, shortened, shortened_path
from ebph.wire.counters import count_in_words, losses_in_words
from ebph.wire.events import Provenance
from ebph.wire.report import ChangedExecutable, Gap, GapCause, Report, ResponseTotals

MAX_ROWS_SHOWN = 20
_GAPS_SHOWN = 3
_LINE_WIDTH = 100
_NAME_WIDTH = 60
_REASON_WIDTH = 240
_CAUSES: dict[GapCause, str] = {
    "stopped": "the daemon was stopped",
    "died": "at most: the daemon crashed or was killed",
    "off": "monitoring was off",
}
_CHANGES: dict[Provenance, str] = {
    "modified": "changed by hand",
    "unpackaged": "in no package",
    "unverified": "not compared",
    "unknown": "origin unknown",
    "container": "in a container",
    "packaged": "upgraded",
}
_HOW_TO_AUDIT = (
    "To see what enforce would hold or refuse, run `ebph-admin response audit`, and put "
    'response = "audit" in the settings file so that it lasts. It acts on nothing.'
)


def _paragraph(text: str) -> None:
    print(textwrap.fill(printable(text), _LINE_WIDTH, break_on_hyphens=False))


def _heading(title: str, summary: str = "") -> None:
    print(f"\n== {title}{summary and ': '}{summary} ==")


def _name(path: str) -> str:
    return shortened_path(printable(path), _NAME_WIDTH)


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_table(headings, rows[:MAX_ROWS_SHOWN])
    if len(rows) > MAX_ROWS_SHOWN:
        print(f"and {len(rows) - MAX_ROWS_SHOWN:,} more, which --json lists")


def _gaps(gaps: list[Gap]) -> Iterator[str]:
    def length(gap: Gap) -> float:
        return gap["end"] - gap["start"]

    if not gaps:
        yield "none on record"
    if len(gaps) > 1:
        yield f"{len(gaps):,}, of {roughly(sum(map(length, gaps)))} in all; the longest:"
    for gap in sorted(gaps, key=length, reverse=True)[:_GAPS_SHOWN]:
        yield f"{roughly(length(gap))} from {local_minute(gap['start'])} ({_CAUSES[gap['cause']]})"


def _print_coverage(report: Report) -> None:
    _heading("Coverage")
    if protection := report["protection"]:
        fields = [*coverage_fields(protection), *labelled("Problems", protection["problems"])]
    else:
        fields = [("Protected", "nothing, since no daemon is running; `ebphd start` starts one")]
    print_fields([*fields, *labelled("Gaps", list(_gaps(report["gaps"])))])


def _print_incidents(report: Report) -> None:
    rows, older = report["open_incidents"], report["older_open_incidents"]
    _heading("Open incidents", by_severity(Counter(row["severity"] for row in rows)))
    _table(
        ["ID", "LAST", "SEVERITY", "REASON"],
        [
            (
                row["id"],
                local_minute(row["last_time"]),
                row["severity"],
                shortened(printable(row["reason"]), _REASON_WIDTH),
            )
            for row in rows
        ],
    )
    if any(older.values()):
        print(f"Still open from before: {by_severity(older)}.")
    if rows or any(older.values()):
        print("`ebph-admin incident ID` shows one; `ebph-admin incidents` lists them all.")


def _print_changes(report: Report) -> None:
    rows = report["changes"]
    _heading("Changes", f"{len(rows):,}" if rows else "none")
    _table(
        ["LAST", "WORKLOAD", "CHANGE"],
        [
            (
                local_minute(it["time"]),
                _name(it["workload"]),
                f"{shortened(printable(it['deed']), _REASON_WIDTH)}, {printable(it['cause'])}",
            )
            for it in rows
        ],
    )


def _replacements(rows: list[ChangedExecutable]) -> Iterator[tuple[str, str, str, str]]:
    """One line for each file, except that the files of one package version share a line."""
    groups: dict[object, list[ChangedExecutable]] = {}
    for place, row in enumerate(rows):
        key = (row["package"], row["version"]) if row["provenance"] == "packaged" else place
        groups.setdefault(key, []).append(row)
    for first, *others in groups.values():
        package = f"{first['package']} {first['version']}" if first["package"] else "-"
        name = _name(first["path"])
        if others:
            name += f" and {len(others):,} more"
        elif first["count"] > 1:
            name += f" ({first['count']:,} times)"
        yield local_minute(first["last_time"]), _CHANGES[first["provenance"]], package, name


def _print_executables(report: Report) -> None:
    changed, new = report["changed_executables"], report["new_executables"]
    by_hand = sum(row["provenance"] == "modified" for row in changed)
    summary = f"{len(changed):,}" + (f", {by_hand:,} of them by hand" if by_hand else "")
    _heading("Changed executables", summary if changed else "none")
    _table(["LAST", "CHANGE", "PACKAGE", "PATH"], list(_replacements(changed)))
    if new:
        _heading("New executables that no package owns", f"{len(new):,}")
        _table(["LAST", "PATH"], [(local_minute(it["last_time"]), _name(it["path"])) for it in new])


def _print_losses(report: Report) -> None:
    losses, unlogged = report["losses"], report["losses_since_start"]
    _heading("Losses", losses_in_words(Counter(losses) + Counter(unlogged)))
    counts = [(name, count_in_words(name, losses)) for name in losses]
    counts += [(name, f"{count:,} since the daemon started") for name, count in unlogged.items()]
    if counts:
        print_fields((name.replace("_", " ").capitalize(), count) for name, count in counts)


def _response_line(row: ResponseTotals) -> tuple[object, ...]:
    who = _name(row["path"] or "(unknown)")
    if row["workload"]:
        who += f" in {_name(row['workload'])}"
    programs = listing([_name(each) for each in row["programs"]], 2) if row["programs"] else "-"
    incidents = ",".join(map(str, row["incidents"])) or "-"
    held = f"{row['seconds_held']:,.2f} s"
    return who, row["calls_held"], held, row["execs_refused"], programs, incidents


def _print_responses(report: Report) -> None:
    mode, changed = report["response"], report["response_changed"]
    audited = [row for row in report["responses"] if row["mode"] == "audit"]
    enforced = [row for row in report["responses"] if row["mode"] != "audit"]
    headings = ["PROGRAM", "CALLS HELD", "FOR", "EXECS REFUSED", "OF", "INCIDENTS"]
    if audited or mode != "enforce":
        nothing = "nothing" if mode == "audit" else "not known"
        summary = counted(len(audited), "program") if audited else nothing
        _heading("What enforce would have held or refused", summary)
        _table(headings, [_response_line(row) for row in audited])
    if mode in ("off", None):
        _paragraph(f"{'The response is off. ' if mode else ''}{_HOW_TO_AUDIT}")
    if enforced or mode == "enforce":
        summary = counted(len(enforced), "program") if enforced else "nothing"
        _heading("What enforce held or refused", summary)
        _table(headings, [_response_line(row) for row in enforced])
    if mode not in ("off", None):
        _paragraph(
            "This covers only profiles while they were normal or locked, and locked baselines. "
            "It says nothing of a program that was training, so lock that before you audit it."
        )
    if changed:
        print(f"The response was last set at {local_minute(changed)}; while off, it logs nothing.")


def print_report(report: Report) -> None:
    """Print the result of `report`."""
    print(f"ebpH from {local_minute(report['since'])} to {local_minute(report['until'])}")
    for note in report["notes"]:
        _paragraph(f"Note: {note}")
    _print_coverage(report)
    _print_incidents(report)
    _print_changes(report)
    _print_executables(report)
    _print_losses(report)
    _print_responses(report)
