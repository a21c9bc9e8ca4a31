"""Adding up the history of a period."""

import json
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import TypeVar, get_args

from ebph.decoding import decode
from ebph.store import history
from ebph.store.history import Entry
from ebph.text import valid_unicode
from ebph.wire.events import Provenance
from ebph.wire.report import Change, ChangedExecutable, NewProgram, ResponseTotals

MAX_ROWS = 10_000
"""The most rows in each list: changes, responses, and each kind of executable.

Past that, a note says how many events were left out.
"""
MAX_EXAMPLES = 8
"""A row of responses lists only the first this many programs and incidents."""

_Row = TypeVar("_Row")


def _shown(name: str | None) -> str | None:
    return name and valid_unicode(name)


def _add_example(examples: list[_Row], example: _Row | None) -> None:
    if example is not None and example not in examples and len(examples) < MAX_EXAMPLES:
        examples.append(example)


class Totals:
    """Totals of history entries. `started` is the running daemon's start time, or None."""

    def __init__(self, started: float | None) -> None:
        self._started = started
        self.changed: dict[Provenance, dict[Hashable, ChangedExecutable]] = {
            provenance: {} for provenance in get_args(Provenance)
        }
        self.new: dict[Hashable, NewProgram] = {}
        self.changes: dict[Hashable, Change] = {}
        self.responses: dict[Hashable, ResponseTotals] = {}
        self.response_changed: float | None = None
        self.trimmed_until: float | None = None
        self._earlier_losses: Counter[str] = Counter()
        self._running_losses: Counter[str] = Counter()
        self.left_out = 0
        """How many events were left out because their list was full."""

    def add(self, entry: Entry) -> None:
        """Add an entry, in order of first time. Raises ValueError if it is damaged."""
        subject = json.loads(entry.subject)
        match entry.topic.partition(" ")[0]:
            case "executable_replaced":
                self._add_replacement(entry, decode(history.Replacement, subject))
            case "new_executable":
                path = valid_unicode(decode(history.NewExecutable, subject)["path"])
                row = self._row(self.new, path, NewProgram(path=path, count=0, last_time=0), entry)
                row["count"] += entry.events
                row["last_time"] = max(row["last_time"], entry.last_time)
            case "change":
                change: Change = {"time": entry.last_time, **decode(history.Change, subject)}
                self._row(self.changes, entry.subject, change, entry)
            case "response":
                self._add_response(entry, decode(history.Response, subject))
            case "loss":
                is_running = self._started is not None and entry.last_time >= self._started
                losses = self._running_losses if is_running else self._earlier_losses
                losses[decode(history.Loss, subject)["counter"]] += int(entry.amount)
            case "response_set":
                self.response_changed = max(self.response_changed or 0, entry.last_time)
            case "trimmed":
                self.trimmed_until = max(self.trimmed_until or 0, entry.last_time)

    def losses(self, counted: Mapping[str, int]) -> Counter[str]:
        """The period's losses.

        `counted` has the counters of a daemon that started in the period. Those counters are more
        current than the history, which has only warnings. A warning comes at most once a minute,
        and some losses have none.
        """
        return self._earlier_losses + (self._running_losses | Counter(counted))

    def _row(self, rows: dict[Hashable, _Row], key: Hashable, empty: _Row, entry: Entry) -> _Row:
        """Find or add the row for a key. If the list is full, return a row that is discarded."""
        if key in rows or len(rows) < MAX_ROWS:
            return rows.setdefault(key, empty)
        self.left_out += entry.events
        return empty

    def _add_replacement(self, entry: Entry, subject: history.Replacement) -> None:
        latest: ChangedExecutable = {
            "path": valid_unicode(subject["path"]),
            "provenance": subject.get("provenance", "unknown"),
            "package": _shown(subject.get("package")),
            "version": _shown(subject.get("version")),
            "count": 0,
            "last_time": entry.last_time,
        }
        row = self._row(self.changed[latest["provenance"]], latest["path"], latest, entry)
        count = row["count"] + entry.events
        row.update(latest if entry.last_time > row["last_time"] else row)
        row["count"] = count

    def _add_response(self, entry: Entry, subject: history.Response) -> None:
        path, workload = _shown(subject["path"]), _shown(subject.get("workload"))
        empty: ResponseTotals = {
            "path": path,
            "workload": workload,
            "mode": subject["mode"],
            "calls_held": 0,
            "seconds_held": 0,
            "execs_refused": 0,
            "programs": [],
            "incidents": [],
            "last_time": 0,
        }
        row = self._row(self.responses, (path, workload, subject["mode"]), empty, entry)
        if subject["action"] == "delay":
            row["calls_held"] += entry.events
            row["seconds_held"] = round(row["seconds_held"] + entry.amount, 3)
        else:
            row["execs_refused"] += entry.events
        _add_example(row["programs"], _shown(subject.get("program")))
        _add_example(row["incidents"], subject.get("incident"))
        row["last_time"] = max(row["last_time"], entry.last_time)
