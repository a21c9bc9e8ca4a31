"""What each list shows, and the header above them. Nothing here depends on colour."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from ebph.cli.incidents.mutes import time_left
from ebph.cli.incidents.views import verdict
from ebph.model.incident import SEVERITIES
from ebph.text import amount, local_time, printable
from ebph.wire import containers, replies
from ebph.wire.counters import Counters, total_losses, total_missed

Row = Mapping[str, Any]
_SEVERITIES = "dismissed", "accepted", *SEVERITIES
_BAR = 10
_WIDE_SCREEN = 100
_LEAST_WIDTH = 8
_SHORT_PATH = 20
_TIMES = frozenset(("time", "last_time", "normal_time", "accepted", "since", "until"))


class Column(NamedTuple):
    """A column of a list. Those of width 0 divide the room that is left, by their `share`."""

    heading: str
    width: int
    value: Callable[[Row], Any]
    shown: Callable[[Any], str] = str
    right: bool = False
    share: int = 1
    needs_wide_screen: bool = False
    needs_a_value: bool = False
    """Whether the column is hidden while no row has a value for it."""
    brief: Callable[[Row], str] | None = None
    """What to show in place of a value that does not fit."""

    def cell(self, row: Row, width: int) -> str:
        """A row's value in this column, escaped and shortened to fit."""
        text = printable(self.shown(self.value(row)))
        if self.brief and len(text) > width:
            return printable(self.brief(row))
        if text.startswith("/") and len(text) > width:
            return "…" + text[1 - width :]
        return text.rjust(width) if self.right else text


class Listing(NamedTuple):
    """One list. It starts sorted by the column `first_sort`, highest first."""

    identity: str
    columns: list[Column]
    first_sort: int

    def fitted(self, screen: int, rows: Sequence[Row]) -> list[tuple[Column, int]]:
        """The columns to show on a screen `screen` cells wide, each with its width."""
        columns = [it for it in self.columns if screen >= _WIDE_SCREEN or not it.needs_wide_screen]
        columns = [it for it in columns if not it.needs_a_value or any(map(it.value, rows))]
        spare = screen - 1 - sum(column.width + 2 for column in columns)
        shares = sum(column.share for column in columns if not column.width)
        return [(it, it.width or max(_LEAST_WIDTH, spare * it.share // shares)) for it in columns]


def _bar(progress: float) -> str:
    filled = int(progress * _BAR)
    return f"{'━' * filled}{'·' * (_BAR - filled)} {progress:4.0%}"


def _count(heading: str, width: int, field: str) -> Column:
    return Column(heading, width, lambda row: row[field], amount, right=True)


def _clock(seconds: float) -> str:
    return time.strftime("%m-%d %H:%M", time.localtime(seconds))


def is_incident(row: Row) -> bool:
    """Whether a row is an incident."""
    return "severity" in row


def is_about_baseline(row: Row) -> bool:
    """Whether a row is a workload, or an incident of a workload's accesses."""
    return "baseline" in row or bool(row.get("accesses") and workload_of(row))


def workload_of(row: Row) -> str:
    """The name of the workload that a row is, or belongs to; empty if there is none."""
    return row.get("name") or row.get("workload") or ""


def _container(row: Row) -> str:
    """A row's container, after its pod if it has one. Its image is its workload."""
    return "/".join(filter(None, (containers.pod_name(row), containers.short_name(row))))


def _reason(row: Row) -> str:
    """An incident's reason without the workload's name, which has its own column."""
    return str(row["deed"])


def _brief_reason(row: Row) -> str:
    """An incident's reason, with each long path of its accesses cut down to the file's name."""
    text = _reason(row)
    for path in sorted((access["object"] for access in row["accesses"]), key=len, reverse=True):
        if path.startswith("/") and len(path) > _SHORT_PATH:
            text = text.replace(path, f"…/{path.rpartition('/')[2]}")
    return text


def _kinds_with(row: Row, *statuses: str) -> list[str]:
    return [kind for kind, status in row["baseline"].items() if status in statuses]


def _baseline_status(row: Row) -> str:
    """One word for all the kinds of a baseline."""
    return next((it for it in ("locked", "learning", "watching") if _kinds_with(row, it)), "open")


def _unchecked(row: Row) -> str:
    kinds = _kinds_with(row, "learning", "open")
    return "all" if len(kinds) == len(row["baseline"]) else ", ".join(kinds) or "-"


_PID = Column("PID", 7, lambda row: row["pid"], right=True)
_WORKLOAD = Column("WORKLOAD", 0, workload_of, lambda name: name or "-")
_CONTAINER = Column(
    "CONTAINER", 0, _container, lambda name: name or "-", share=3, needs_a_value=True
)
_STATUS = Column("STATUS", 8, lambda row: "HELD" if row.get("held") else row["status"])
_PROGRESS = Column("TO NORMAL", _BAR + 5, lambda row: row["progress"], _bar)
_COUNTS = _count("CALLS", 7, "count"), _count("ANOMALIES", 10, "anomalies")
LISTINGS = {
    "processes": Listing(
        "pid",
        [
            _PID,
            Column("PROGRAM", 0, lambda row: row["comm"], share=3),
            _WORKLOAD._replace(share=4),
            _CONTAINER,
            _STATUS,
            _PROGRESS._replace(needs_wide_screen=True),
            *_COUNTS,
            _count("LFC", 4, "lfc"),
        ],
        7,
    ),
    "profiles": Listing(
        "key", [Column("PATH", 0, lambda row: row["path"]), _STATUS, _PROGRESS, *_COUNTS], 3
    ),
    "incidents": Listing(
        "id",
        [
            Column("ID", 5, lambda row: row["id"], right=True),
            Column("TIME", 11, lambda row: row["time"], _clock),
            Column(
                "SEVERITY",
                9,
                lambda row: _SEVERITIES.index(verdict(cast(replies.Incident, row))),
                lambda rank: _SEVERITIES[rank],
            ),
            _count("COUNT", 6, "count")._replace(needs_wide_screen=True),
            _WORKLOAD._replace(share=3),
            _CONTAINER._replace(share=2, needs_wide_screen=True),
            Column("REASON", 0, _reason, share=7, brief=_brief_reason),
        ],
        0,
    ),
    "workloads": Listing(
        "name",
        [
            _WORKLOAD._replace(share=3),
            Column("KIND", 9, lambda row: row["kind"]),
            _count("PROCESSES", 10, "processes"),
            Column("BASELINE", 9, _baseline_status),
            Column("NOT CHECKED", 0, _unchecked, share=2),
        ],
        2,
    ),
    "mutes": Listing(
        "id",
        [
            Column("ID", 4, lambda row: row["id"], right=True),
            Column("LEFT", 10, lambda row: row["until"], time_left),
            _count("SILENCED", 9, "count"),
            Column("KIND", 9, lambda row: row["kind"] or "any"),
            Column("WORKLOAD", 0, lambda row: row["workload"] or "any"),
            Column("PROGRAM", 0, lambda row: row["program"] or "any"),
        ],
        0,
    ),
    "changes": Listing(
        "time",
        [
            Column("TIME", 11, lambda row: row["time"], _clock),
            _WORKLOAD._replace(share=2),
            Column("CHANGE", 0, lambda row: row["deed"], share=4),
            Column("CAUSE", 0, lambda row: row["cause"], share=4),
        ],
        0,
    ),
}


def _texts(name: str, value: object) -> Iterator[str]:
    """Every value in a field, at any depth, as the text that a person would search for."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from [key] if name == "responses" else _texts(key, each)
    elif isinstance(value, list):
        yield from (text for each in value for text in _texts(name, each))
    elif isinstance(value, bool):
        yield from [name] if value else []
    elif name in _TIMES and isinstance(value, int | float):
        yield local_time(value)
    elif name == "progress":
        yield f"{value:.0%}"
    elif value is not None:
        yield printable(str(value))


def matches(row: Row, search: str) -> bool:
    """Whether each word of a search is in some field of a row, shown or not."""
    if not (words := search.lower().split()):
        return True
    text = " ".join(_texts("", dict(row))).lower()
    return all(word in text for word in words)


def _losses(counters: Counters) -> str:
    if missed := total_missed(counters):
        return f"{amount(missed)} MISSED"
    total = total_losses(counters)
    return f"{amount(total)} losses" + (", harmless" if total else "")


def header_text(status: replies.Status, rate: float | None) -> str:
    """The two lines at the top of the screen, which sum up `status`."""
    total, checked = status["processes"], status["processes_checked"]
    calls = "-" if rate is None else amount(round(rate))
    first = (
        f"{calls} calls/s" if status["monitoring"] else "MONITORING IS OFF",
        f"{checked} of {total} processes protected ({checked / (total or 1):.0%})",
        _losses(status["counters"]),
        *([f"{mutes} MUTED"] if (mutes := status["coverage"]["mutes"]) else []),
    )
    second = (
        f"{amount(status['anomalies'])} anomalies",
        f"{amount(status['new_accesses'])} new accesses",
        f"{amount(status['incidents'])} incidents",
        f"{enforced} enforced, {status['held']} held"
        if (enforced := status["enforced"]["programs"] + status["enforced"]["workloads"])
        else f"response {status['response']}",
    )
    problem = f"PROBLEM: {printable(status['problems'][0])}" if status["problems"] else None
    return f"ebpH  {' | '.join(first)}\n      {problem or ' | '.join(second)}"
