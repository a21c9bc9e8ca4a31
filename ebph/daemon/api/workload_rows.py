"""Formatting baselines for clients: list rows, full details, and messages about changes."""

import time
from typing import NamedTuple, Self

from ebph.model.baselines.access import KINDS, Kind
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.life_cycle import BaselineStatus
from ebph.text import listing, valid_unicode
from ebph.wire import workloads


def subject(baseline: Baseline) -> str:
    """How a message refers to a baseline."""
    return f"the baseline of {valid_unicode(baseline.name)}"


def statuses(baseline: Baseline) -> dict[Kind, BaselineStatus]:
    """The status of each kind of access."""
    return {kind: baseline.status(kind) for kind in KINDS}


def workload_row(baseline: Baseline, processes: int) -> workloads.Workload:
    """A workload as `ebph-ps -w` lists it."""
    return {
        "name": valid_unicode(baseline.name),
        "kind": baseline.workload_kind,
        "processes": processes,
        "baseline": statuses(baseline),
    }


def whole_baseline(
    baseline: Baseline, row: workloads.Workload, response: str, wait: float
) -> workloads.WholeBaseline:
    """A workload's row with the baseline's full contents. `response` is the effective one."""
    now = time.time()
    return {
        **row,
        "created": round(baseline.created, 3),
        "entries": [
            {
                "kind": entry.kind,
                "object": valid_unicode(entry.object),
                "first_use": round(entry.first_use, 3),
                "last_use": round(entry.last_use, 3),
            }
            for entry in baseline.entries()
        ],
        "waits_for": {kind: baseline.waits_for(kind, now, wait) for kind in KINDS},
        "departures": [
            {
                "kind": departure.kind,
                "object": valid_unicode(departure.object),
                "refused": departure.access.refused,
                "count": departure.count,
                "first_time": round(departure.first_time, 3),
                "last_time": round(departure.last_time, 3),
                "incident": departure.incident,
                "has_others": departure.has_others,
            }
            for departure in baseline.departures
        ],
        "departures_forgotten": baseline.departures.evicted,
        "response": response,
        "own_response": baseline.response.value,
    }


class BaselineSummary(NamedTuple):
    """A baseline's statuses, lock and number of entries, to compare before and after a command."""

    statuses: dict[Kind, BaselineStatus]
    locked: bool
    entries: int

    @classmethod
    def of(cls, baseline: Baseline) -> Self:
        """Summarize a baseline's current state."""
        return cls(statuses(baseline), baseline.locked, len(baseline.entries()))


_STATUS_AFTER = {"tolerize": "learning", "reset": "learning", "lock": "locked"}


def outcome(command: str, baseline: Baseline, before: BaselineSummary) -> str:
    """The message for a life cycle command that has just been carried out."""
    after = BaselineSummary.of(baseline)
    parts = [f"After {command}, {subject(baseline)} is {_STATUS_AFTER.get(command, 'watching')}"]
    if command == "reset":
        entries = "1 entry" if before.entries == 1 else f"{before.entries} entries"
        parts.append(f"it forgot {entries}" if before.entries else "it had no entries")
    elif after == before and command == "tolerize":
        parts.append("it already was, and its waits begin again")
    elif after == before:
        parts.append("it already was, so nothing was changed")
    if unchecked := list(map(str, baseline.kinds_that_are("open"))):
        verb = "is" if len(unchecked) == 1 else "are"
        parts.append(f"{listing(unchecked, len(KINDS))} {verb} still open, and not checked")
    if command in ("normalize", "lock") and not after.entries:
        parts.append("it has no entries, so nearly every access will be new")
    return "; ".join(parts)
