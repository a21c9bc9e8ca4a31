"""Building a report: the current state from the daemon, and the past from the history."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ebph.cli.report.changes import in_order
from ebph.cli.report.gaps import MAX_GAPS, Gaps
from ebph.cli.report.totals import MAX_ROWS, Totals
from ebph.client import Client
from ebph.decoding import decode
from ebph.errors import EbphError, NoDaemonError
from ebph.masking import Masker
from ebph.model.incident import SEVERITIES
from ebph.paths import Paths
from ebph.settings.sources import settings_if_readable
from ebph.store import history
from ebph.store.database import Database
from ebph.store.history import Entry
from ebph.store.reading import DamagedError
from ebph.text import counted, local_minute
from ebph.wire import commands, replies
from ebph.wire.counters import CONSEQUENCES, LOSSES
from ebph.wire.report import Change, OpenIncident, Protection, Report

_NEVER_LOGGED: list[str] = [name for name, warning in LOSSES.items() if not warning]
_UNLOGGED_EVENTS = {
    "notices_limited": "{} rate-limited (see event_burst and event_rate)",
    "notices_lost": "{} lost before the daemon read them",
    "log_lines_lost": "{} not written to a log or to the history",
}
"""The loss counters which mean that a report may lack events."""


def gather(paths: Paths, since: float) -> Report:
    """The report from `since` until now. Raises NoDaemonError with no daemon and no database."""
    client, notes = Client(paths.root), list[str]()
    try:
        status, incidents = client.status(), client.incidents()
        entries = _daemons_history(client, since, notes)
    except NoDaemonError:
        if not Database(paths.database).exists():
            raise
        status, incidents = None, _stored_incidents(paths, notes)
        entries = _stored_history(paths, since, notes)
    started = status["started"] if status else None
    totals, gaps, damaged = Totals(started), Gaps(since), 0
    for entry in sorted(entries, key=_order):
        try:
            if entry.topic == "monitoring":
                state = decode(history.Monitoring, json.loads(entry.subject))["state"]
                gaps.add(state, entry.last_time)
            elif entry.last_time >= since:
                totals.add(entry)
        except ValueError:
            damaged += 1
    oldest = min((entry.first_time for entry in entries), default=None)
    now = round(time.time(), 3)

    counters: dict[str, int] = {name: status["counters"][name] for name in LOSSES} if status else {}
    is_recent = started is not None and started >= since
    losses = _shown(totals.losses(counters if is_recent else {}))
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
        "changes": in_order(totals.changes.values()),
        "changed_executables": [
            row
            for rows in totals.changed.values()
            for row in sorted(rows.values(), key=lambda row: -row["last_time"])
        ],
        "new_executables": sorted(totals.new.values(), key=lambda row: -row["last_time"]),
        "losses": losses,
        "losses_since_start": _shown(unlogged),
        "response": status["response"] if status else None,
        "response_changed": totals.response_changed,
        "responses": sorted(
            totals.responses.values(),
            key=lambda row: (-row["execs_refused"], -row["seconds_held"]),
        ),
        "notes": [
            *_about_length(oldest, since),
            *_about_losses(losses),
            *_about_reading(totals, gaps, damaged),
            *notes,
        ],
    }


def changes_since(client: Client, since: float) -> list[Change]:
    """Just the changes of a report."""
    totals = Totals(None)
    for entry in decode(list[Entry], client.ask(commands.HISTORY, since=since)["rows"]):
        with suppress(ValueError):  # `report` counts the damaged entries
            if entry.topic.startswith("change"):
                totals.add(entry)
    return in_order(totals.changes.values())


def _order(entry: Entry) -> float:
    """Sort key: the last time of a `monitoring` entry, and the first time of any other."""
    return entry.last_time if entry.topic == "monitoring" else entry.first_time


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


def _daemons_history(client: Client, since: float, notes: list[str]) -> list[Entry]:
    try:
        result = client.ask(commands.HISTORY, since=since)
    except NoDaemonError:
        raise
    except EbphError as error:
        notes.append(f"The history cannot be read: {error.message}.")
        return []
    if not result["is_complete"]:
        notes.append("The database is still being made, so earlier history may be missing.")
    return decode(list[Entry], result["rows"])


def _stored_history(paths: Paths, since: float, notes: list[str]) -> list[Entry]:
    try:
        return Database(paths.database).read_history(lambda it: history.since(it, since))
    except DamagedError as error:
        notes.append(f"The history cannot be read: {error}.")
        return []


def _stored_incidents(paths: Paths, notes: list[str]) -> list[replies.Incident]:
    """The incidents in the database, with their secrets masked as the daemon would mask them."""
    loaded, mask = Database(paths.database).load(), Masker(settings_if_readable(paths).redact).text
    if loaded.damage:
        notes.append(f"The database is damaged, so the latest may be missing: {loaded.damage}.")
    rows = [incident.row for incident in loaded.state.incidents.values()]
    for row in rows:
        row["reason"], row["path"] = mask(row["reason"]), mask(row["path"])
        row["workload"] = row["workload"] and mask(row["workload"])
    return rows


def _about_length(oldest: float | None, since: float) -> Iterable[str]:
    if oldest is None:
        yield "There is no history, so nothing is known of the past."
    elif oldest > since:
        yield f"The history is shorter than was asked for: it begins at {local_minute(oldest)}."


def _about_losses(losses: Mapping[str, int]) -> Iterable[str]:
    parts = [words.format(f"{losses[n]:,}") for n, words in _UNLOGGED_EVENTS.items() if n in losses]
    if parts:
        yield (
            f"Events are missing: {'; '.join(parts)}. "
            "There may have been more changed executables and responses than are shown."
        )
    if limited := losses.get("anomalies_limited"):
        yield f"Of the anomalies, {limited:,} were rate-limited, and are in no incident's count."


def _about_reading(totals: Totals, gaps: Gaps, damaged: int) -> Iterable[str]:
    if totals.trimmed_until:
        until = local_minute(totals.trimmed_until)
        yield f"The history may lack events up to {until}, because it was full or damaged."
    if damaged:
        yield f"The history has {counted(damaged, 'damaged entry', 'damaged entries')}."
    if totals.left_out:
        events = counted(totals.left_out, "event")
        yield f"A list has reached its {MAX_ROWS:,} rows, and leaves out {events}."
    if gaps.left_out:
        yield f"Only the last {MAX_GAPS:,} gaps in monitoring are counted."
