"""A workload's baseline as a page: what is new first, then what each kind covers."""

import textwrap

from rich.text import Text

from ebph.model.baselines.access import KINDS, Kind
from ebph.text import amount, local_time, printable
from ebph.wire.workloads import Departure, WholeBaseline

MAX_LINES = 200
"""The most new accesses, and the most entries of a kind, that are listed. The rest are counted."""
_INDENT = " " * 11
_MORE = "... and {} more, which `ebph-admin baseline` lists\n"


def _wrapped(text: str, width: int) -> str:
    """Escape and wrap a text. Later lines are indented more, so they cannot pass for entries."""
    room = max(20, width - len(_INDENT) - 2)
    lines = textwrap.wrap(printable(text), room, subsequent_indent="  ", break_on_hyphens=False)
    return f"\n{_INDENT}".join(lines) + "\n"


def _circumstances(departure: Departure) -> str:
    facts = ["refused"] if departure["refused"] else []
    times = "once, at" if departure["count"] == 1 else f"{amount(departure['count'])} times, last"
    facts.append(f"{times} {local_time(departure['last_time'])}")
    if departure["incident"] is not None:
        facts.append(f"incident {departure['incident']}")
    return ", ".join(facts)


def _new_accesses(baseline: WholeBaseline, width: int) -> Text:
    newest_first = baseline["departures"][::-1]
    text = Text().append("\nNew accesses, reported and not accepted\n", "bold")
    for departure in newest_first[:MAX_LINES]:
        text.append(departure["kind"].ljust(len(_INDENT)), "bold red")
        text.append(_wrapped(departure["object"], width))
        text.append(f"{_INDENT}  {_circumstances(departure)}\n", "dim")
    if len(newest_first) > MAX_LINES:
        text.append(_INDENT + _MORE.format(len(newest_first) - MAX_LINES))
    return text


def _entries(baseline: WholeBaseline, kind: Kind, width: int) -> Text:
    status = baseline["baseline"][kind]
    objects = [entry["object"] for entry in baseline["entries"] if entry["kind"] == kind]
    text = Text().append(kind.ljust(len(_INDENT)), "bold")
    if status in ("learning", "open"):
        text.append(_wrapped(f"{status}. {baseline['waits_for'][kind]}", width), "yellow")
    else:
        text.append(f"{status}\n" if objects else f"{status}, with no entries\n", "cyan")
    for each in objects[:MAX_LINES]:
        text.append(_INDENT + _wrapped(each, width))
    if len(objects) > MAX_LINES:
        text.append(_INDENT + _MORE.format(len(objects) - MAX_LINES))
    return text


def baseline_text(baseline: WholeBaseline, width: int) -> Text:
    """The workload, its new accesses, and then each kind with its status and entries."""
    text = Text(no_wrap=True)
    text.append("Workload".ljust(len(_INDENT)) + _wrapped(baseline["name"], width), "bold")
    text.append(
        f"{_INDENT}{baseline['kind']}, {amount(baseline['processes'])} running, "
        f"response {baseline['response']}, known since {local_time(baseline['created'])}\n"
    )
    if baseline["departures"]:
        text.append(_new_accesses(baseline, width))
    text.append("\n")
    for kind in KINDS:
        text.append(_entries(baseline, kind, width))
    return text
