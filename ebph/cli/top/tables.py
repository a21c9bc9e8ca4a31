"""What each list shows, and the glance above them. Nothing here depends on colour."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from ebph.cli.views import verdict
from ebph.model.incident import SEVERITIES
from ebph.text import amount, printable
from ebph.wire import replies
from ebph.wire.counters import total_losses

Row = Mapping[str, Any]
_SEVERITIES = "accepted", *SEVERITIES
_BAR = 10


class Column(NamedTuple):
    """A column of a list. One of width 0 takes the room that is left."""

    heading: str
    width: int
    value: Callable[[Row], Any]
    shown: Callable[[Any], str] = str
    right: bool = False

    def cell(self, row: Row, width: int) -> str:
        """A row's value in this column, as harmless text that fits."""
        text = printable(self.shown(self.value(row)))
        if text.startswith("/") and len(text) > width:
            return "…" + text[1 - width :]
        return text.rjust(width) if self.right else text


class Listing(NamedTuple):
    """One list. It starts sorted by the column `first_sort`, highest first."""

    identity: str
    columns: list[Column]
    first_sort: int


def _bar(progress: float) -> str:
    filled = int(progress * _BAR)
    return f"{'━' * filled}{'·' * (_BAR - filled)} {progress:4.0%}"


def _count(heading: str, width: int, field: str) -> Column:
    return Column(heading, width, lambda row: row[field], amount, right=True)


def _clock(seconds: float) -> str:
    return time.strftime("%m-%d %H:%M", time.localtime(seconds))


_PID = Column("PID", 7, lambda row: row["pid"], right=True)
_PROFILE = [
    Column("STATUS", 8, lambda row: "HELD" if row.get("held") else row["status"]),
    Column("TO NORMAL", _BAR + 5, lambda row: row["progress"], _bar),
    _count("CALLS", 7, "count"),
    _count("ANOMALIES", 10, "anomalies"),
]
LISTINGS = {
    "processes": Listing(
        "pid",
        [_PID, Column("PROGRAM", 0, lambda row: row["comm"]), *_PROFILE, _count("LFC", 4, "lfc")],
        5,
    ),
    "profiles": Listing("key", [Column("PATH", 0, lambda row: row["path"]), *_PROFILE], 3),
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
            Column("REASON", 0, lambda row: row["reason"]),
        ],
        0,
    ),
}


def matches(row: Row, search: str) -> bool:
    """Whether each word of a search is somewhere in a row."""
    fields = "pid", "key", "path", "status", "severity", "reason", "cmdline"
    text = " ".join(str(row.get(name, "")) for name in fields).lower()
    return all(word in text for word in search.lower().split())


def glance(status: replies.Status, rate: float | None) -> str:
    """The host in two lines."""
    total, checked = status["processes"], status["processes_checked"]
    calls = "-" if rate is None else amount(round(rate))
    first = (
        f"{calls} calls/s" if status["monitoring"] else "MONITORING IS OFF",
        f"{checked} of {total} processes protected ({checked / (total or 1):.0%})",
        f"{amount(total_losses(status['counters']))} losses",
    )
    second = (
        f"{amount(status['anomalies'])} anomalies",
        f"{amount(status['incidents'])} incidents",
        f"response {status['response']}, {status['held']} held",
    )
    problem = f"PROBLEM: {printable(status['problems'][0])}" if status["problems"] else None
    return f"ebpH  {' | '.join(first)}\n      {problem or ' | '.join(second)}"
