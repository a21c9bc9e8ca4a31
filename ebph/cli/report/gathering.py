"""Putting a report together: the present from the daemon, and the past from its log."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from ebph.cli.report.gaps import MAX_GAPS, Gaps
from ebph.cli.report.history import MAX_ROWS, History
from ebph.cli.report.logs import EventLog
from ebph.client import Client
from ebph.errors import NoDaemonError, reason
from ebph.model.incident import SEVERITIES
from ebph.paths import Paths
from ebph.settings.sources import settings_if_readable
from ebph.store.incidents import IncidentStore
from ebph.store.reading import DamagedError
from ebph.text import counted, local_minute
from ebph.wire import replies
from ebph.wire.counters import CONSEQUENCES, LOSSES
from ebph.wire.masking import Masker
from ebph.wire.report import OpenIncident, Protection, Report

_NEVER_LOGGED: list[str] = [name for name, warning in LOSSES.items() if not warning]
_UNLOGGED_EVENTS = {
    "notices_limited": "{} rate-limited (see event_burst and event_rate)",
    "notices_lost": "{} lost before the daemon read them",
    "log_lines_lost": "{} not written to a log",
}
"""The losses that take away events which a report counts."""


def gather(paths: Paths, since: float) -> Report:
    """The report of the time since then. With neither a daemon nor a log, NoDaemonError."""
    client, notes = Client(paths.root), list[str]()
    try:
        status, incidents = client.status(), client.incidents()
    except NoDaemonError:
        status, incidents = None, list(_saved_incidents(paths, notes))
        if not incidents and not EventLog(paths.logs).exists():
            raise
    started = status["started"] if status else None
    log, history, gaps = EventLog(paths.logs), History(since, started), Gaps(since)
    oldest = None
    for event in log.events(since):
        oldest = event["time"] if oldest is None else min(oldest, event["time"])
        gaps.add(event)
        log.damaged_lines += not history.add(event)
    now = round(time.time(), 3)

    counters: dict[str, int] = {name: status["counters"][name] for name in LOSSES} if status else {}
    is_recent = started is not None and started >= since
    losses = _shown(history.losses(counters if is_recent else {}))
    unlogged = {} if is_recent else {name: counters.get(name, 0) for name in _NEVER_LOGGED}
    still_open = [_open_incident(row) for row in incidents if row["state"] == "open"]
    recent = [row for row in still_open if row["last_time"] >= since]
    older = Counter(row["severity"] for row in still_open if row["last_time"] < since)
    return {
        "since": since,
        "until": now,
        "history_since": None if oldest is None else max(oldest, since),
        "protection": _protection(status) if status else None,
        "gaps": gaps.until(now, started=started, monitoring=bool(status and status["monitoring"])),
        "open_incidents": sorted(
            recent, key=lambda row: (SEVERITIES.index(row["severity"]), row["id"]), reverse=True
        ),
        "older_open_incidents": {severity: older[severity] for severity in SEVERITIES},
        "changed_executables": [
            row
            for rows in history.changed.values()
            for row in sorted(rows.values(), key=lambda row: -row["last_time"])
        ],
        "new_executables": sorted(history.new.values(), key=lambda row: -row["last_time"]),
        "losses": losses,
        "losses_since_start": _shown(unlogged),
        "response": status["response"] if status else None,
        "response_changed": history.response_changed,
        "responses": sorted(
            history.responses.values(),
            key=lambda row: (-row["execs_refused"], -row["seconds_held"]),
        ),
        "notes": [
            *_about_length(oldest, since, paths),
            *_about_losses(losses),
            *_about_reading(log, history, gaps),
            *notes,
        ],
    }


def _shown(losses: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in losses.items() if count and name not in CONSEQUENCES}


def _protection(status: replies.Status) -> Protection:
    return {
        "monitoring": status["monitoring"],
        "problems": status["problems"],
        "processes": status["processes"],
        "processes_checked": status["processes_checked"],
        "coverage": status["coverage"],
    }


def _open_incident(row: replies.Incident) -> OpenIncident:
    return {
        "id": row["id"],
        "time": row["time"],
        "last_time": row["last_time"],
        "severity": row["severity"],
        "reason": row["reason"],
        "path": row["path"],
        "workload": row["workload"],
        "count": row["count"],
    }


def _saved_incidents(paths: Paths, notes: list[str]) -> Iterator[replies.Incident]:
    """The incidents on disk. Their files keep secrets, which are masked as the daemon would."""
    store, mask = IncidentStore(paths.incidents), Masker(settings_if_readable(paths).redact).text
    try:
        numbers, damaged = store.saved_keys(), 0
    except OSError as error:
        notes.append(f"The incidents in {paths.incidents} cannot be read: {reason(error)}.")
        return
    for number in numbers:
        try:
            row = store.read(number)
        except DamagedError:
            damaged += 1
            continue
        row["reason"], row["path"] = mask(row["reason"]), mask(row["path"])
        row["workload"] = row["workload"] and mask(row["workload"])
        yield row
    if damaged:
        notes.append(f"{counted(damaged, 'file')} of incidents could not be read.")


def _about_length(oldest: float | None, since: float, paths: Paths) -> Iterable[str]:
    if oldest is None:
        yield f"There is no event in {paths.logs}, so nothing is known of the past."
    elif oldest > since:
        yield (
            f"The history is shorter than was asked for: the log begins at {local_minute(oldest)}."
        )


def _about_losses(losses: Mapping[str, int]) -> Iterable[str]:
    parts = [words.format(f"{losses[n]:,}") for n, words in _UNLOGGED_EVENTS.items() if n in losses]
    if parts:
        yield (
            f"Events are missing: {'; '.join(parts)}. "
            "There may have been more changed executables and responses than are shown."
        )
    if limited := losses.get("anomalies_limited"):
        yield f"Of the anomalies, {limited:,} were rate-limited, and are in no incident's count."


def _about_reading(log: EventLog, history: History, gaps: Gaps) -> Iterable[str]:
    yield from log.notes
    if log.damaged_lines:
        yield f"The log has {counted(log.damaged_lines, 'damaged line')}."
    if history.left_out:
        events = counted(history.left_out, "event")
        yield f"A list has reached its {MAX_ROWS:,} rows, and leaves out {events}."
    if gaps.left_out:
        yield f"Only the last {MAX_GAPS:,} gaps in monitoring are counted."
