"""Adding up the events of a period."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, TypeVar, get_args

from ebph.cli.report.logs import Event
from ebph.text import valid_unicode
from ebph.wire.counters import LOSSES
from ebph.wire.events import Provenance
from ebph.wire.report import ChangedExecutable, NewProgram, ResponseTotals

MAX_ROWS = 10_000
"""For each provenance of changed executables, for new ones, and for responses."""
MAX_EXAMPLES = 8
PROVENANCES: tuple[Provenance, ...] = get_args(Provenance)
_MAX_NUMBER = 1 << 63

_Row = TypeVar("_Row")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return valid_unicode(value)


def _text_if_any(value: object) -> str | None:
    return None if value is None else _text(value)


def _number(value: Any) -> Any:
    if not 0 <= value < _MAX_NUMBER:
        raise ValueError
    return value


def _add_example(examples: list[_Row], example: _Row | None) -> None:
    if example is not None and example not in examples and len(examples) < MAX_EXAMPLES:
        examples.append(example)


class History:
    """The totals of the events since a time. `started` is when the running daemon did, if any."""

    def __init__(self, since: float, started: float | None) -> None:
        self._since = since
        self._started = started
        self.changed: dict[Provenance, dict[Hashable, ChangedExecutable]] = {
            provenance: {} for provenance in PROVENANCES
        }
        self.new: dict[Hashable, NewProgram] = {}
        self.responses: dict[Hashable, ResponseTotals] = {}
        self.response_changed: float | None = None
        self._earlier_losses: Counter[str] = Counter()
        self._running_losses: Counter[str] = Counter()
        self.left_out = 0
        """How many events found no room for their row."""

    def add(self, event: Event) -> bool:
        """Take in an event of any type and time, and tell whether its fields made sense."""
        if event["time"] < self._since:
            return True
        try:
            match event["type"]:
                case "executable_replaced":
                    self._replaced(event)
                case "new_executable":
                    self._new_program(event)
                case "response":
                    self._response(event)
                case "warning" if event.get("counter") in LOSSES:
                    is_running = self._started is not None and event["time"] >= self._started
                    losses = self._running_losses if is_running else self._earlier_losses
                    losses[event["counter"]] += int(_number(event["count"]))
                case "command" if event.get("name") == "response":
                    if "key" not in event and not event.get("workload"):
                        self.response_changed = event["time"]
        except (KeyError, TypeError, ValueError):
            return False
        return True

    def losses(self, counted: Mapping[str, int]) -> Counter[str]:
        """The period's losses. `counted` has those of a daemon that started within the period.

        Its counters are ahead of its warnings, which come once a minute, and for some losses never.
        """
        return self._earlier_losses + (self._running_losses | Counter(counted))

    def _row(self, rows: dict[Hashable, _Row], key: Hashable, empty: _Row) -> _Row:
        """The row with a key. If it is new and there is no room, one that is not kept."""
        if key in rows or len(rows) < MAX_ROWS:
            return rows.setdefault(key, empty)
        self.left_out += 1
        return empty

    def _replaced(self, event: Event) -> None:
        path, logged = _text(event["path"]), event.get("provenance")  # an earlier ebpH has none
        provenance: Provenance = next((it for it in PROVENANCES if it == logged), "unknown")
        latest: ChangedExecutable = {
            "path": path,
            "provenance": provenance,
            "package": _text_if_any(event.get("package")),
            "version": _text_if_any(event.get("version")),
            "count": 0,
            "last_time": event["time"],
        }
        row = self._row(self.changed[provenance], path, latest)
        row.update({**latest, "count": row["count"] + 1})

    def _new_program(self, event: Event) -> None:
        path = _text(event["path"])
        row = self._row(self.new, path, NewProgram(path=path, count=0, last_time=0))
        row["count"] += 1
        row["last_time"] = event["time"]

    def _response(self, event: Event) -> None:
        path, workload = _text_if_any(event["path"]), _text_if_any(event.get("workload"))
        mode, program = _text(event["mode"]), _text_if_any(event.get("program"))
        delay = _number(event["delay"]) if event["action"] == "delay" else None
        incident = None if event.get("incident") is None else int(_number(event["incident"]))
        empty: ResponseTotals = {
            "path": path,
            "workload": workload,
            "mode": mode,
            "calls_held": 0,
            "seconds_held": 0,
            "execs_refused": 0,
            "programs": [],
            "incidents": [],
            "last_time": 0,
        }
        row = self._row(self.responses, (path, workload, mode), empty)
        if delay is None:
            row["execs_refused"] += 1
        else:
            row["calls_held"] += 1
            row["seconds_held"] = round(row["seconds_held"] + delay, 3)
        _add_example(row["programs"], program)
        _add_example(row["incidents"], incident)
        row["last_time"] = event["time"]
