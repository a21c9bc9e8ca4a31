"""The daemon's longer answers, laid out for people."""

import textwrap

from ebph.cli.recordings import print_evidence
from ebph.console import print_fields, print_table
from ebph.text import CUT, local_time
from ebph.wire import replies
from ebph.wire.counters import LOSSES, total_losses

_ACTIVITY = (
    *("rare_calls", "runs_of_drift", "profiles_expired"),
    *("delays", "delays_audited", "execs_refused", "execs_audited"),
)
"""The counters that `status` prints beside the losses."""
_NO_PROFILE = "0"
_EXEC_REFUSALS = {"lsm": "EPERM, through BPF LSM", "kill": "SIGKILL, for lack of BPF LSM"}


def _scope(scope: replies.Scope) -> str:
    parts = [f"descendants of PID {scope['under']}"] if scope["under"] else []
    parts += [f"cgroup {scope['cgroup']}"] if scope["cgroup"] else []
    return ", within ".join(parts) or "the whole host"


def _workloads(status: replies.Status) -> str:
    if not status["settings"]["baselines"]:
        return f"{status['workloads']:,}, but baselines are off"
    parts = [f"{count:,} {name}" for name, count in status["workloads_by_status"].items() if count]
    return f"{status['workloads']:,}" + (f" ({', '.join(parts)})" if parts else "")


def print_status(status: replies.Status) -> None:
    """Print the result of `status`."""
    settings = status["settings"]
    counted = [
        (name.replace("_", " ").capitalize(), f"{count:,}")
        for name, count in status["counters"].items()
        if count and (name in LOSSES or name in _ACTIVITY)
    ]
    print_fields(
        [
            ("Monitoring", "on" if status["monitoring"] else "off"),
            ("Health", "degraded" if status["degraded"] else "good"),
            *(("Problem", problem) for problem in status["problems"]),
            ("Daemon", f"ebpH {status['version']}, PID {status['pid']}"),
            ("Started", local_time(status["started"])),
            ("Scope", _scope(status["scope"])),
            ("Hooks", f"{status['hooks']} ({', '.join(status['attached'])})"),
            ("Response", f"{status['response']}, with {status['held']} processes held"),
            ("Exec refusal", _EXEC_REFUSALS[status["exec_refusal"]]),
            ("System calls", f"{status['syscalls']:,}"),
            ("Processes", f"{status['processes']:,}"),
            ("Threads", f"{status['threads']:,} of {settings['max_threads']:,}"),
            ("Profiles", f"{status['profiles']:,} of {settings['max_profiles']:,}"),
            ("Workloads", _workloads(status)),
            ("Last save", local_time(status["last_save"]) if status["last_save"] else "none yet"),
            ("Anomalies", f"{status['anomalies']:,}"),
            ("New accesses", f"{status['new_accesses']:,}"),
            ("Incidents", f"{status['incidents']:,}"),
            ("Losses", f"{total_losses(status['counters']):,}"),
            ("Lost events", f"{status['lost_events']:,}"),
            *counted,
        ]
    )


def _by_pair(pairs: replies.Pairs) -> dict[tuple[str, str], str]:
    return {(call, earlier): ",".join(map(str, found)) for call, earlier, found in pairs}


def print_profile(profile: replies.Inspection) -> None:
    """Print the result of `inspect`."""
    train, test = _by_pair(profile["train"]), _by_pair(profile["test"])
    sizes = [sum(len(pair[2]) for pair in pairs) for pairs in (profile["train"], profile["test"])]
    fields = [
        ("Path", profile["path"] + (" (since replaced)" if profile["superseded"] else "")),
        ("Key", profile["key"]),
        ("SHA-256", profile["sha256"] or "unknown"),
        ("Status", profile["status"]),
        ("Response", profile["response"]),
        ("Calls", f"{profile['count']:,} seen, {profile['train_count']:,} trained on"),
        ("Last new pair", f"{profile['last_mod']:,} calls ago"),
        ("Anomalies", f"{profile['anomalies']:,}"),
        ("Pairs", f"{sizes[0]:,} in training, {sizes[1]:,} in testing"),
    ]
    if profile["missing_since"]:
        fields.append(("File gone since", local_time(profile["missing_since"])))
    print_fields(fields)
    print(f"\n{textwrap.fill(profile['outlook'], 80)}")
    if pairs := sorted(train.keys() | test.keys()):
        print()
        print_table(
            ["CALL", "EARLIER CALL", "DISTANCES IN TRAINING", "IN TESTING"],
            ((*pair, train.get(pair, "-"), test.get(pair, "-")) for pair in pairs),
        )


def _count(incident: replies.Incident) -> str:
    """An incident's count in words, if it says more than the incident's reason and accesses."""
    if incident["count"] <= max(1, len(incident["accesses"])):
        return ""
    return f"{incident['count']:,} {'accesses' if incident['accesses'] else 'times'}"


def _reason(incident: replies.Incident) -> str:
    return f"{incident['reason']} ({count})" if (count := _count(incident)) else incident["reason"]


def print_incidents(rows: list[replies.Incident]) -> None:
    """Print the result of `incidents`."""
    print_table(
        ["ID", "TIME", "SEVERITY", "PID", "REASON"],
        (
            (row["id"], local_time(row["time"]), verdict(row), row["pid"], _reason(row))
            for row in rows
        ),
    )


def verdict(incident: replies.Incident) -> str:
    """An incident's severity, until it is accepted or dismissed."""
    return incident["severity"] if incident["state"] == "open" else incident["state"]


def incident_fields(incident: replies.Incident) -> list[tuple[str, object]]:
    """Who did what, as labels and values."""
    ancestry = " < ".join(f"{each['comm']} ({each['pid']})" for each in incident["ancestry"])
    ancestry += f" < {CUT}" if "ancestry" in incident.get("cut", ()) else ""
    findings = f"{incident['anomalies']:,} anomalies, LFC up to {incident['lfc']}"
    findings += f", {incident['rare_calls']:,} rare calls" if incident["rare_calls"] else ""
    count, last = _count(incident), local_time(incident["last_time"])
    has_calls = incident["anomalies"] or incident["rare_calls"] or not incident["accesses"]
    key = f" (key {incident['key']})" if incident["key"] != _NO_PROFILE else ""
    fields = [
        ("Incident", f"{incident['id']} ({verdict(incident)})"),
        ("Reason", incident["reason"]),
        ("Time", local_time(incident["time"])),
        ("Count", f"{count}, the last at {last}" if count else ""),
        ("Workload", incident["workload"]),
        *(("Access", f"{each['kind']} {each['object']}") for each in incident["accesses"]),
        ("Program", incident["path"] + key),
        ("Command", incident["cmdline"]),
        ("Process", f"PID {incident['pid']}, user {incident['user']}"),
        ("Ancestry", ancestry),
        ("Unit", incident["unit"]),
        ("Container", incident["container"]),
        ("Findings", findings if has_calls else ""),
        ("Responses", ", ".join(f"{n:,} {name}" for name, n in incident["responses"].items())),
        ("Cut short", ", ".join(incident.get("cut", ()))),
    ]
    return [(label, value) for label, value in fields if value]


def print_incident(incident: replies.WholeIncident) -> None:
    """Print the result of `incident`."""
    print_fields(incident_fields(incident))
    print()
    if evidence := incident["evidence"]:
        print_evidence(evidence["summary"], evidence["notes"], evidence["calls"])
    else:
        print("No evidence was recorded.")
