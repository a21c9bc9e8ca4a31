"""Incidents, laid out for people."""

from ebph.cli.recordings import print_evidence
from ebph.console import print_fields, print_table
from ebph.text import CUT, local_time
from ebph.wire import replies

_NO_PROFILE = "0"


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
