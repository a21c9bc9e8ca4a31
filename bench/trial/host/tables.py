"""The tables of the trial on a whole host, from what the guest wrote down.

Nothing hostile happens before the stand-ins, so every incident until then is a false one.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from bench.trial.host.records import (
    DRIVER_PROGRAMS,
    DRIVER_UNIT,
    SEVERITIES,
    Outcome,
    RunningProcess,
    Snapshot,
)
from bench.trial.site import Row, Tables
from ebph.wire.counters import LOSSES
from ebph.wire.replies import Incident
from ebph.wire.workloads import status_in_words

_LONG_RUNNING_SECONDS = 60
_UNCOUNTED_UNITS = DRIVER_UNIT, "ebphd.service"
_CHECKING = {"normal", "locked", "watching"}
# Debian's redis-server is a link to redis-check-rdb.
_SERVERS = "/usr/sbin/nginx", "/usr/bin/redis-check-rdb", "/usr/sbin/sshd", "/usr/sbin/cron"

Phase = tuple[Snapshot | None, Snapshot]
"""The snapshots before a phase, unless it is the first, and after it."""


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole}" + (f" ({part / whole:.0%})" if whole else "")


def _name(snapshot: Snapshot) -> str:
    return f"{snapshot['stage']}: {snapshot['phase']}"


def _long_running(snapshot: Snapshot) -> list[RunningProcess]:
    """The processes of each program that its unit has had running for a minute."""
    processes = [it for it in snapshot["processes"] if it["unit"] not in _UNCOUNTED_UNITS]
    old = {
        (it["unit"], it["program"]) for it in processes if it["seconds"] >= _LONG_RUNNING_SECONDS
    }
    return [it for it in processes if (it["unit"], it["program"]) in old]


def _coverage(snapshot: Snapshot) -> list[Row]:
    """For each long-running process, what checks it. One kind of its baseline is enough."""
    baselines = {row["name"]: row["baseline"] for row in snapshot["workloads"]}
    rows = []
    for process in _long_running(snapshot):
        baseline = baselines.get(process["workload"] or "", {})
        kinds = set(baseline.values())
        by_profile = process["profile"] in _CHECKING
        rows.append(
            {
                "long-running, after training": process["program"],
                "unit": process["unit"],
                "profile": process["profile"] or "none",
                "baseline": status_in_words(baseline) if baseline else "none",
                "checked": by_profile or bool(kinds & _CHECKING),
                "by a profile or every kind": by_profile or (bool(kinds) and kinds <= _CHECKING),
            }
        )
    return rows


def _checked(snapshot: Snapshot, column: str = "checked") -> str:
    rows = _coverage(snapshot)
    return _share(sum(row[column] for row in rows), len(rows))


def _calls(before: Snapshot | None, after: Snapshot) -> int:
    """The calls of a phase, less the driver's. Those of a shutdown are not known."""

    def by_driver(snapshot: Snapshot) -> int:
        return sum(row["count"] for row in snapshot["profiles"] if row["path"] in DRIVER_PROGRAMS)

    calls = after["status"]["syscalls"] - by_driver(after)
    if before:
        calls += by_driver(before)
        if before["status"]["started"] == after["status"]["started"]:
            calls -= before["status"]["syscalls"]
    return calls


def _changes(before: Snapshot | None, after: Snapshot) -> list[tuple[str, Incident]]:
    """The incidents that are `new` in a phase, or `graver`, or that came `again`."""
    earlier = {row["id"]: row for row in before["incidents"]} if before else {}
    changes = []
    for row in after["incidents"]:
        if row["id"] not in earlier:
            changes.append(("new", row))
        elif row["severity"] != earlier[row["id"]]["severity"]:
            changes.append(("graver", row))
        elif row["count"] != earlier[row["id"]]["count"]:
            changes.append(("again", row))
    return changes


def _tally(phases: Sequence[Phase]) -> Row:
    """The calls and the host's incidents of some phases that follow each other."""
    changes = _changes(phases[0][0], phases[-1][1])
    own = [(how, row["severity"]) for how, row in changes if row["unit"] != DRIVER_UNIT]
    raised = Counter(severity for how, severity in own if how != "again")
    return {
        "M calls": round(sum(itertools.starmap(_calls, phases)) / 1e6, 2),
        **{severity: raised[severity] for severity in SEVERITIES},
        "earlier ones above low, again": sum(how == "again" and it != "low" for how, it in own),
        "the driver's, not counted": len(changes) - len(own),
    }


def _losses(snapshots: Sequence[Snapshot]) -> str:
    """The counters begin anew with each start of the daemon, so the last of each are added up."""
    last = {it["status"]["started"]: it["status"]["counters"] for it in snapshots}
    sums = {name: sum(counters[name] for counters in last.values()) for name in LOSSES}
    return ", ".join(f"{count} {name}" for name, count in sums.items() if count) or "none"


def _servers(snapshots: Sequence[Snapshot]) -> list[Row]:
    """After each phase, the status and calls of the profile that each server runs with."""
    rows = []
    for snapshot in snapshots:
        row: Row = {"profile after": _name(snapshot)}
        for server in _SERVERS:
            statuses = {
                it["profile"] or "none" for it in snapshot["processes"] if it["program"] == server
            }
            calls = max(
                (it["count"] for it in snapshot["profiles"] if it["path"] == server), default=0
            )
            row[server] = f"{', '.join(sorted(statuses)) or 'not running'}, {calls:,} calls"
        rows.append(row)
    return rows


def _incidents(phases: Sequence[Phase]) -> list[Row]:
    """Each incident in the phase that raised it. A repeat is listed only in the second round."""
    return [
        {
            "phase": _name(after),
            "id": row["id"],
            "how": how,
            "unit": row["unit"],
            "severity": row["severity"],
            "count": row["count"],
            "reason": row["reason"],
        }
        for before, after in phases
        for how, row in _changes(before, after)
        if how != "again" or after["stage"] == "second round"
    ]


def _lows(snapshot: Snapshot) -> list[Row]:
    """The `low` incidents of each program. The whole trial is far shorter than a day."""
    counts = defaultdict(list)
    for row in snapshot["incidents"]:
        if row["severity"] == "low" and row["unit"] != DRIVER_UNIT:
            counts[row["path"]].append(row["count"])
    rows: list[Row] = [
        {"program": path, "low incidents": len(each), "findings in them": sum(each)}
        for path, each in counts.items()
    ]
    return sorted(rows, key=lambda row: -row["low incidents"])


def _is_named(outcome: Outcome) -> bool:
    return outcome["severity"] in ("medium", "high")


def _named(outcomes: Sequence[Outcome]) -> str:
    return _share(sum(map(_is_named, outcomes)), len(outcomes))


def tables(snapshots: Sequence[Snapshot], outcomes: Sequence[Outcome]) -> Tables:
    """Every table, the summary first."""
    phases: list[Phase] = list(zip([None, *snapshots], snapshots, strict=False))
    training = [phase for phase in phases if phase[1]["stage"] == "training"]
    second = [phase for phase in phases if phase[1]["stage"] == "second round"]
    trained, checked = training[-1][1], second[-1][1]
    lows, before, after = _lows(checked), trained["versions"], checked["versions"]
    false = _tally(second)
    summary = {
        "incidents above low in the second round": false["medium"] + false["high"],
        "its medium ones in 10 M calls": round(10 * false["medium"] / false["M calls"], 1),
        "long-running processes checked after training": _checked(trained),
        "the same, by a profile or every kind of access": _checked(
            trained, "by a profile or every kind"
        ),
        "long-running processes checked after the second round": _checked(checked),
        "the most low incidents of one program": lows[0]["low incidents"] if lows else 0,
        "stand-ins named in the quiet round": _named([it for it in outcomes if not it["noisy"]]),
        "stand-ins named in the noisy round": _named([it for it in outcomes if it["noisy"]]),
        "stand-ins named while a low was open": _named([it for it in outcomes if it["low_open"]]),
        "upgrades": "; ".join(f"{name} {before[name]} to {after[name]}" for name in before),
        "failures of the daemon": " ".join(snapshots[-1]["failures"]) or "none",
        "losses": _losses(snapshots),
    }
    return {
        "summary": [{"figure": name, "measured": value} for name, value in summary.items()],
        "false_incidents": [
            {"false in": "training", **_tally(training)},
            {"false in": "second round", **false},
        ],
        "phases": [
            {
                "phase": _name(phase[1]),
                "ends at minute": round(
                    (phase[1]["time"] - snapshots[0]["status"]["started"]) / 60, 1
                ),
                **_tally([phase]),
            }
            for phase in training + second
        ],
        "coverage": _coverage(trained),
        "servers": _servers([after for _, after in training + second]),
        "workloads": [
            {"workload": row["name"], "after training": status_in_words(row["baseline"])}
            for row in trained["workloads"]
        ],
        "incidents": _incidents(training + second),
        "lows": lows,
        "stand_ins": [
            {
                "round": "noisy" if it["noisy"] else "quiet",
                "stand-in": it["act"],
                "low open": "yes" if it["low_open"] else "no",
                "named": "yes" if _is_named(it) else "no",
                "incident": it["severity"] or "none",
                "reason": it["reason"] or f"(nothing names {it['object']})",
            }
            for it in outcomes
        ],
    }
