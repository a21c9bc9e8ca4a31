"""Printing incidents as text."""

import shutil
import sys
from collections.abc import Iterator

from ebph.cli.incidents.fitting import Fitted, Row, fit, labelled
from ebph.cli.incidents.news import items_of, marked, split_calls
from ebph.cli.recordings import SUMMARY_HEADINGS, ListName, call_line, remarks
from ebph.console import print_table
from ebph.model.findings import techniques
from ebph.text import CUT, local_time, printable, roughly
from ebph.wire import containers, replies

WIDTH = 80
SUMMARY_LINES = 22
"""With the command above and the prompt below, a summary then fits a 24-line screen."""
_NO_PROFILE = "0"
_LISTED_LINES = 4
_SHORT_HEADINGS: dict[ListName, str] = {
    "programs": "Ran",
    "changed": "Changed",
    "addresses": "Contacted",
    "listening": "Bound",
    "opened": "Opened",
}
_REASON, _CALLS = "Reason", "Calls"
_FOLLOWS_ANYWAY = frozenset((*_SHORT_HEADINGS.values(), _CALLS))


def print_incidents(rows: list[replies.Incident]) -> None:
    """Print the result of `incidents`."""
    print_table(
        ["ID", "TIME", "SEVERITY", "STATE", "COUNT", "PID", "REASON"],
        (
            (
                *(row["id"], local_time(row["time"]), row["severity"], row["state"]),
                *(row["count"], row["pid"], containers.placed(row["reason"], row)),
            )
            for row in rows
        ),
    )


def verdict(incident: replies.Incident) -> str:
    """An open incident's severity, or a closed incident's state."""
    return incident["severity"] if incident["state"] == "open" else incident["state"]


def _time(incident: replies.Incident) -> str:
    """When an incident began. If findings recurred, also their count and the last time."""
    first, count = local_time(incident["time"]), incident["count"]
    if count <= max(1, len(incident["accesses"])):
        return first
    last = local_time(incident["last_time"]).removeprefix(first[: len("2026-12-25 ")])
    return f"{first}; {count:,} {'accesses' if incident['accesses'] else 'times'}, until {last}"


def _findings(incident: replies.Incident) -> str:
    if incident["accesses"] and not (incident["anomalies"] or incident["rare_calls"]):
        return ""
    findings = f"{incident['anomalies']:,} anomalies, LFC up to {incident['lfc']}"
    return findings + (f", {incident['rare_calls']:,} rare calls" if incident["rare_calls"] else "")


def _before(incident: replies.Incident, time: float) -> str:
    return f"{roughly(max(incident['time'] - time, 0))} before"


def _text(label: str, text: str | None, most_lines: int = 1) -> Row:
    return Row(label, [text] if text else [], most_lines)


def _list(label: str, items: list[str], most_lines: int = _LISTED_LINES) -> Row:
    return Row(label, items, most_lines, is_list=True)


def _process(incident: replies.Incident) -> str:
    """An incident's process and where it runs. A container's own unit would only repeat its ID."""
    number, unit, parts = incident["container"], incident["unit"], []
    if number:
        parts.append(f"container {containers.in_words(incident)}")
    if number and incident["container_name"] not in (None, number):
        parts.append(f"ID {number[: containers.SHORT_ID]}")
    if unit and not (number and number in unit):
        parts.append(f"unit {unit}")
    return ", ".join([f"PID {incident['pid']}", f"user {incident['user']}", *parts])


def _who_rows(incident: replies.WholeIncident) -> list[Row]:
    """The rows that identify an incident and its process."""
    ancestry = " < ".join(f"{each['comm']} ({each['pid']})" for each in incident["ancestry"])
    ancestry += f" < {CUT}" if "ancestry" in incident.get("cut", ()) else ""
    key = f" (key {incident['key']})" if incident["key"] != _NO_PROFILE else ""
    return [
        _text("Incident", f"{incident['id']} ({incident['severity']}, {incident['state']})"),
        Row(_REASON, [incident["reason"]], most_lines=5, urgent_lines=5),
        _text("Time", _time(incident)),
        _text("Workload", incident["workload"]),
        _text("Program", incident["path"] + key),
        _text("Command", incident["cmdline"], 2),
        _text("Process", _process(incident), 2),
        _text("Ancestry", ancestry, 2),
    ]


def _what_rows(incident: replies.WholeIncident) -> list[Row]:
    """The rows for an incident's findings and what came before it."""
    responses = ", ".join(f"{count:,} {name}" for name, count in incident["responses"].items())
    findings = "; ".join(
        filter(None, (_findings(incident), responses and f"response: {responses}"))
    )
    upgrades = [
        f"{each['package']} to {each['version']}, {_before(incident, each['time'])}"
        for each in incident.get("upgrades", ())
    ]
    earlier = [
        f"{each['id']} ({each['severity']}), {_before(incident, each['time'])}: {each['deed']}"
        for each in incident.get("earlier", ())
    ]
    accesses = [f"{each['kind']} {each['object']}" for each in incident["accesses"]]
    lead_up = incident["evidence"].get("lead_up", []) if incident["evidence"] else []
    return [
        _text("Findings", findings, 2),
        Row("Accesses", accesses, most_lines=8, is_list=True, urgent_lines=3),
        _text("ATT&CK", ", ".join(techniques.in_words(incident.get("techniques", [])))),
        _text("Cut short", ", ".join(incident.get("cut", ()))),
        _list("Upgraded", upgrades, 2),
        _list("Earlier", earlier, 3),
        _text("Lead-up", ", ".join(lead_up), 2)._replace(urgent_lines=2),
    ]


def _evidence_rows(incident: replies.WholeIncident) -> list[Row]:
    """A row for each list of the evidence, with new items first."""
    calls = split_calls(incident)[1]
    new_calls = [marked(call["text"], is_new=True) for call in calls if call.get("new")]
    rows = [_list(_CALLS, new_calls or [marked(it["text"], is_new=False) for it in calls[:1]], 3)]
    for name, heading in _SHORT_HEADINGS.items():
        items = sorted(items_of(incident, name), key=lambda item: not item.is_new)
        row = _list(heading, [marked(it.text, is_new=it.is_new) for it in items])
        rows.append(row._replace(urgent_lines=sum(item.is_new for item in items)))
    return rows


def _rows(incident: replies.WholeIncident) -> list[Row]:
    rows = _who_rows(incident) + _what_rows(incident) + _evidence_rows(incident)
    return [row for row in rows if row.items]


def summary(incident: replies.WholeIncident, width: int) -> list[Fitted]:
    """An incident in at most SUMMARY_LINES lines of some width."""
    return fit(_rows(incident), width, SUMMARY_LINES)


def _in_full(incident: replies.WholeIncident, shown: list[Fitted]) -> Iterator[str]:
    cut = {row.label for row in shown if not row.is_whole} - _FOLLOWS_ANYWAY
    if cut:
        yield from ("", "In full:")
    for row in _rows(incident):
        if row.label in cut:
            yield from labelled(row.label, [printable(item) for item in row.items])


def _whole_lists(incident: replies.WholeIncident, evidence: replies.Evidence) -> Iterator[str]:
    for name, heading in SUMMARY_HEADINGS.items():
        if items := items_of(incident, name):
            yield f"{heading}:"
            has_news = any(item.is_new for item in items)
            for text, is_new in items:
                line = marked(printable(text), is_new=is_new)
                yield line if has_news else line.removeprefix("  ")
    yield from remarks(evidence["summary"], evidence["notes"])


def details(
    incident: replies.WholeIncident, shown: list[Fitted], most_calls: int | None = None
) -> Iterator[str]:
    """The lines after a summary: the rows that it shortened, the full lists, and the calls."""
    yield from _in_full(incident, shown)
    if not (evidence := incident["evidence"]):
        yield from ("", "No evidence was recorded.")
        return
    if lists := list(_whole_lists(incident, evidence)):
        yield from ("", *lists)
    headings = "What led up to it:", "From its first finding on:"
    for heading, calls in zip(headings, split_calls(incident), strict=True):
        if calls:
            yield from ("", heading)
        for call in calls[:most_calls]:
            yield marked(printable(call_line(call)), is_new=call.get("new", False))
        if most_calls and len(calls) > most_calls:
            yield f"For more, run `ebph-admin incident {incident['id']}`."


def _is_wrapped_reason(row: Fitted) -> bool:
    return row.label == _REASON and len(row.lines) > 1


def print_incident(incident: replies.WholeIncident) -> None:
    """Print the result of `incident`."""
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDTH
    shown = summary(incident, max(columns, WIDTH))
    for row in shown:
        print("\n".join(labelled(row.label, row.lines)))
    if not sys.stdout.isatty():  # repeat a wrapped reason on one line, for grep
        shown = [it._replace(is_whole=False) if _is_wrapped_reason(it) else it for it in shown]
    sys.stdout.writelines(f"{line}\n" for line in details(incident, shown))
