"""The history that `report` sums up: which events it keeps, for how long, and its queries.

Each entry belongs to a *topic*. Every topic has its own size limit, so that a flood of one kind of
event erases no other kind. Entries hold what the logs hold, so their secrets are already masked.
"""

import contextlib
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

from ebph.decoding import Count, InvalidError, Seconds, between, decode
from ebph.model.workloads import logins
from ebph.wire.counters import LOSSES
from ebph.wire.events import Provenance

MAX_DAYS = 400
MAX_TOPIC_BYTES = 16 << 20
"""Past this, a topic loses its oldest entries, and a report on that time says so."""
_ENTRY_BYTES = 64
"""The estimated size of an entry without its subject."""
_DAY = 86400

SCHEMA = """
CREATE TABLE history (topic TEXT, period REAL, subject TEXT, first_time REAL NOT NULL,
                      last_time REAL NOT NULL, count INTEGER NOT NULL, amount REAL NOT NULL,
                      PRIMARY KEY (topic, period, subject)) WITHOUT ROWID;
"""
MonitoringState = Literal["started", "alive", "off", "on", "stopped"]


class Entry(NamedTuple):
    """One or more events that have the same topic, period and subject."""

    topic: str
    period: Seconds
    """The time of the event; or the start of its minute or day, where repeats share an entry."""
    subject: str
    """A JSON object, of the type that is named for its topic below."""
    first_time: Seconds
    last_time: Seconds
    events: Count = 1
    amount: float = 0
    """The seconds for which calls were held, or the number of things that were lost."""

    def plus(self, other: "Entry") -> "Entry":
        """This entry merged with another that has the same key."""
        times = min(self.first_time, other.first_time), max(self.last_time, other.last_time)
        return Entry(*self[:3], *times, self.events + other.events, self.amount + other.amount)


class NewExecutable(TypedDict):
    """The subject of the topic `new_executable`."""

    path: str


class Replacement(NewExecutable):
    """The subject of the topics `executable_replaced PROVENANCE`. Old logs have only the path."""

    provenance: NotRequired[Provenance]
    package: NotRequired[str | None]
    version: NotRequired[str | None]


class Change(TypedDict):
    """The subject of the topics `change access`, `change baseline` and `change login`."""

    workload: str
    deed: str
    cause: str
    learnt: Count


class Response(TypedDict):
    """The subject of the topics `response MODE`."""

    path: str | None
    mode: Literal["audit", "enforce"]
    action: str
    workload: NotRequired[str | None]
    program: NotRequired[str | None]
    incident: NotRequired[Count | None]


class Loss(TypedDict):
    """The subject of the topic `loss`."""

    counter: str


class Monitoring(TypedDict):
    """The subject of the topic `monitoring`."""

    state: MonitoringState


_Amount = Annotated[float, between(0, 1 << 62)]


def _entry(topic: str, when: float, subject: Mapping[str, object], amount: float = 0) -> Entry:
    return Entry(topic, when, json.dumps(subject, separators=(",", ":")), when, when, 1, amount)


def of_event(event: Mapping[str, Any]) -> Entry | None:
    """The entry for an event, if history keeps it. Fields that are not valid raise InvalidError."""
    when = event["time"]
    match event["type"]:
        case "executable_replaced":
            replacement = decode(Replacement, event)
            provenance = replacement.get("provenance", "unknown")
            return _entry(f"executable_replaced {provenance}", when, replacement)
        case "new_executable":
            return _entry("new_executable", when, decode(NewExecutable, event))
        case "new_access" if (
            event.get("cause") and event.get("kind") != "load"
        ):  # that is no one's change
            deed = f"{decode(str, event.get('kind'))} {decode(str, event.get('object'))}"
            return _entry(
                "change access", when, decode(Change, {**event, "deed": deed, "learnt": 0})
            )
        case "change":
            change = decode(Change, event)
            of_login = change["workload"].startswith(logins.PREFIX)
            return _entry("change login" if of_login else "change baseline", when, change)
        case "response":
            response = decode(Response, event)
            held = decode(_Amount, event.get("delay")) if response["action"] == "delay" else 0
            entry = _entry(f"response {response['mode']}", when, response, held)
            return entry._replace(period=when - when % 60)
        case "warning" if str(event.get("counter")) in LOSSES:
            return _entry("loss", when, decode(Loss, event), decode(_Amount, event.get("count")))
        case "command" if event.get("command") in ("off", "on"):
            return of_monitoring(event["command"], when)
        case "command" if event.get("name") == "response":
            is_setting = "key" not in event and not event.get("workload")
            return _entry("response_set", when, {}) if is_setting else None
    return None


def of_monitoring(state: MonitoringState, when: float) -> Entry:
    """The entry that says that monitoring began or ended."""
    return _entry("monitoring", when, Monitoring(state=state))


def of_alive(started: float, when: float) -> Entry:
    """The daily entry that says a daemon is still running. After a crash it shows when it died."""
    return of_monitoring("alive", when)._replace(period=when - (when - started) % _DAY)


def of_beginning(when: float) -> Entry:
    """The entry that says how far back the history goes."""
    return _entry("beginning", when, {})


def of_trimming(when: float) -> Entry:
    """The entry that says that events up to some time were lost, for lack of room or to damage."""
    return _entry("trimmed", when, {})._replace(period=0)


def size_of(entry: Entry) -> int:
    """About how many bytes an entry takes."""
    return len(entry.subject) + _ENTRY_BYTES


def add(connection: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    """Add entries. An entry whose key already exists is merged with the existing one."""
    connection.executemany(
        "INSERT INTO history VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
        " ON CONFLICT (topic, period, subject) DO UPDATE"
        " SET first_time = min(first_time, ?4), last_time = max(last_time, ?5),"
        " count = count + ?6, amount = amount + ?7",
        entries,
    )


def restore(connection: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    """Copy in the entries of another database, in place of any with the same keys."""
    connection.executemany("REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?, ?)", entries)


def _valid(rows: Iterable[object]) -> Iterator[Entry]:
    for row in rows:
        with contextlib.suppress(InvalidError):
            yield decode(Entry, row)


def everything(connection: sqlite3.Connection) -> Iterator[Entry]:
    """Every entry that is intact."""
    return _valid(connection.execute("SELECT * FROM history"))


def since(connection: sqlite3.Connection, start: float) -> list[Entry]:
    """The history since `start` that a report needs.

    That is the totals of each subject, each loss, the time at which the history begins, and each
    change of monitoring since the last daemon start before `start`.
    """
    rows = connection.execute(
        """
        SELECT topic, min(period), subject, min(first_time), max(last_time), sum(count), sum(amount)
            FROM history
            WHERE last_time >= ?1 AND topic NOT IN ('loss', 'monitoring') GROUP BY topic, subject
        UNION ALL SELECT * FROM history WHERE topic = 'loss' AND last_time >= ?1
        UNION ALL SELECT * FROM history WHERE topic = 'monitoring' AND last_time >= (
            SELECT coalesce(max(last_time), 0) FROM history
                WHERE topic = 'monitoring' AND subject = ?2 AND last_time < ?1)
        """,
        (start, of_monitoring("started", 0).subject),
    )
    entries = list(_valid(rows))
    [first] = connection.execute("SELECT min(first_time) FROM history").fetchone()
    return [*entries, of_beginning(first)] if isinstance(first, float) else entries


def last_time(connection: sqlite3.Connection) -> float:
    """The time of the latest event, or 0."""
    [latest] = connection.execute("SELECT max(last_time) FROM history").fetchone()
    return latest if isinstance(latest, float) else 0


def trim(connection: sqlite3.Connection) -> None:
    """Drop the entries that are too old, and the oldest of each topic that is too large."""
    oldest_kept = time.time() - MAX_DAYS * _DAY
    connection.execute("DELETE FROM history WHERE last_time < ?", (oldest_kept,))
    size = f"sum(length(subject) + {_ENTRY_BYTES})"
    too_large = f"SELECT topic FROM history GROUP BY topic HAVING {size} > {MAX_TOPIC_BYTES}"
    for [topic] in connection.execute(too_large).fetchall():
        period, last_time = _newest_past_the_limit(connection, topic)
        connection.execute("DELETE FROM history WHERE topic = ? AND period <= ?", (topic, period))
        add(connection, [of_trimming(last_time)])


def _newest_past_the_limit(connection: sqlite3.Connection, topic: str) -> tuple[float, float]:
    """The period and time of the newest entry that does not fit in a topic's size limit."""
    newest_first = (
        "SELECT period, last_time, length(subject) FROM history"
        " WHERE topic = ? ORDER BY period DESC"
    )
    room = MAX_TOPIC_BYTES
    with contextlib.closing(connection.execute(newest_first, (topic,))) as rows:
        for period, last_time, length in rows:
            if (room := room - length - _ENTRY_BYTES) < 0:
                return period, last_time
    return 0, 0
