"""The parts of a baseline as values that JSON can hold, and the checks on reading them back."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple, TypeVar, get_args

from ebph.model.baselines.access import KINDS, Access, Kind, WorkloadKind
from ebph.model.baselines.departures import MAX_DEPARTURES, Departure
from ebph.model.baselines.patterns import MAX_ENTRIES, MAX_OBJECT, Use, room_for
from ebph.model.baselines.patterns.entries import Entries
from ebph.model.baselines.progress import Phase, Progress
from ebph.model.baselines.signs import RULES
from ebph.model.state import Response

MAX_TEXT = 8 * MAX_OBJECT
"""Of an entry, in which one character of its object may take seven."""
_MAX_SECONDS = 1 << 37
_MAX_COUNT = 1 << 63
_SAMPLES = re.compile(r"(?:[0-9a-f]{8}){0,9}")
_FLAGS = tuple(name for name, default in Access._field_defaults.items() if default is False)

_T = TypeVar("_T")


class Header(NamedTuple):
    """What a baseline has besides its kinds and departures."""

    name: str
    workload_kind: WorkloadKind
    created: float
    locked: bool
    response: Response


def most_entries(kind: Kind) -> int:
    """How many entries a kind may come to by accepting and merging."""
    return 2 * MAX_ENTRIES[kind]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, TypeError, AttributeError):
        raise ValueError(f"its field {name} is not valid") from None


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _typed(value: object, kind: type[_T]) -> _T:
    if type(value) is not kind:
        raise TypeError
    return value


def _text(value: object, limit: int) -> str:
    text = _typed(value, str)
    _require(len(text) <= limit)
    return text


def _seconds(value: Any) -> float:
    _require(type(value) in (int, float) and abs(value) < _MAX_SECONDS)
    return float(value)


def _count(value: object) -> int:
    count = _typed(value, int)
    _require(0 <= count < _MAX_COUNT)
    return count


def _one_of(value: Any, choices: tuple[_T, ...]) -> _T:
    return choices[choices.index(value)]


def read_header(fields: Mapping[str, Any]) -> Header:
    """The header among a baseline's fields."""
    with _reading("name"):
        name = _text(fields["name"], MAX_TEXT)
        _require(name)
    with _reading("workload_kind"):
        workload_kind = _one_of(fields["workload_kind"], get_args(WorkloadKind))
    with _reading("created"):
        created = _seconds(fields["created"])
    with _reading("locked"):
        locked = _typed(fields["locked"], bool)
    with _reading("response"):
        response = Response(fields["response"])
    return Header(name, workload_kind, created, locked, response)


def of_kind(progress: Progress, patterns: Entries) -> dict[str, Any]:
    """The fields of one kind. An entry is its text, times, and then any samples and grants."""
    entries = []
    for text, use in sorted(patterns.uses().items()):
        row = [text, use.first, use.last]
        if use.samples or use.grants:
            row += ["".join(f"{it:08x}" for it in use.samples), " ".join(use.grants)]
        entries.append(row)
    return {**asdict(progress), "entries": entries}


def _read_use(first: object, last: object, samples: Any = "", grants: Any = "") -> Use:
    _require(_SAMPLES.fullmatch(samples) and RULES.keys() >= set(grants.split()))
    numbers = tuple(int(samples[at : at + 8], 16) for at in range(0, len(samples), 8))
    return Use(_seconds(first), _seconds(last), numbers, tuple(sorted(set(grants.split()))))


def read_kind(fields: Mapping[str, Any], kind: Kind, patterns: Entries) -> Progress:
    """The progress of one kind. Its entries are put into `patterns`."""
    with _reading(f"kinds.{kind}"):
        own = fields["kinds"][kind]
        counts = ("starts", "news", "earlier_news", "missed", "rounds", "steady_rounds")
        times = ("since", "last_new", "alive", "age", "round_age")
        numbers: dict[str, Any] = {name: _count(own[name]) for name in counts}
        numbers |= {name: _seconds(own[name]) for name in times}
        for text, *use in _typed(own["entries"], list):
            _require(patterns.size < most_entries(kind) + 2 * room_for("x" * MAX_TEXT))
            patterns.put(_text(text, MAX_TEXT), _read_use(*use))
        return Progress(
            phase=_one_of(own["phase"], get_args(Phase)),
            why_open=_text(own["why_open"], 100),
            is_fresh=_typed(own["is_fresh"], bool),
            **numbers,
        )


def of_departure(departure: Departure) -> list[Any]:
    """A departure as one row."""
    access = departure.access
    flags = " ".join(name for name in _FLAGS if getattr(access, name))
    facts = [access.kind, access.object, access.mode, access.owner, access.user, flags]
    row = [*facts, departure.first_time, departure.last_time, departure.count, departure.incident]
    return [*row, True] if departure.has_others else row


def _read_departure(row: Any) -> Departure:
    kind, text, mode, owner, user, flags, first, last, count, incident, *has_others = row
    _require(_count(mode) <= 0xFFFF)
    access = Access(_one_of(kind, KINDS), _text(text, MAX_OBJECT), mode=mode)
    raised: dict[str, Any] = {_one_of(name, _FLAGS): True for name in flags.split()}
    access = access._replace(owner=_count(owner), user=_count(user), **raised)
    number = None if incident is None else _count(incident)
    times = _seconds(first), _seconds(last)
    return Departure(access, *times, _count(count), number, has_others == [True])


def read_departures(fields: Mapping[str, Any]) -> list[Departure]:
    """The departures among a baseline's fields."""
    with _reading("departures"):
        rows = _typed(fields["departures"], list)
        _require(len(rows) <= len(KINDS) * MAX_DEPARTURES)
        return [_read_departure(row) for row in rows]
