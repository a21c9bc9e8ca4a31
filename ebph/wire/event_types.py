"""Every type of event, with its level and its line in ebph.log. events.py has their fields."""

from typing import Any, NamedTuple

from ebph.text import local_time, printable
from ebph.wire import containers
from ebph.wire.events import Event


class EventType(NamedTuple):
    """How one type of event is logged. The template names the event's fields."""

    level: str
    template: str
    frequent: bool = False
    """Whether it is too frequent to be forwarded by default."""
    limited: bool = False
    """Whether any user can cause it at will, so that the daemon limits it by `event_rate`."""


_WHO = "({comm} {key})"

TYPES = {
    "profile_created": EventType(
        "INFO", "Created a profile for {path} " + _WHO, frequent=True, limited=True
    ),
    "profile_expired": EventType(
        "INFO", "Dropped the profile of {path} " + _WHO + ": {reason}", frequent=True, limited=True
    ),
    "executable_replaced": EventType(
        "WARNING",
        "{path} has new content " + _WHO + ", and its profile is {status}{source}",
        limited=True,
    ),
    "start_normal": EventType("INFO", "{path} is now normal " + _WHO),
    "pairs_absorbed": EventType(
        "INFO", "{path} has absorbed its recent harmless pairs " + _WHO, frequent=True
    ),
    "anomaly": EventType(
        "WARNING", "Anomalies in PID {pid} " + _WHO + ": {sequence}", frequent=True
    ),
    "rare_call": EventType(
        "WARNING", "Rare calls in PID {pid} " + _WHO + ": {sequence}", frequent=True
    ),
    "new_access": EventType(
        "WARNING",
        "New access in PID {pid} of {workload}: {kind} {object}{refusal}{why}",
        limited=True,
    ),
    "change": EventType("INFO", "{workload} {deed}, {cause}", limited=True),
    "new_executable": EventType(
        "WARNING", "New executable {path} in PID {pid}, run by {user}: {cmdline}", limited=True
    ),
    "start_watching": EventType("INFO", "{workload} is now watched for {kinds}"),
    "baseline_open": EventType("INFO", "{workload} never settles on {kinds}, which is not checked"),
    "incident": EventType("WARNING", "Incident {id} ({severity}) in PID {pid}: {reason}"),
    "incident_update": EventType("WARNING", "Incident {id} ({severity}) has grown: {reason}"),
    "response": EventType(
        "WARNING",
        "Response ({mode}) to incident {incident} in PID {pid} " + _WHO + ": {deed}",
        limited=True,
    ),
    "anomaly_limit": EventType(
        "WARNING", "Anomaly limit passed in PID {pid} " + _WHO + ": back to training"
    ),
    "tolerize_limit": EventType(
        "WARNING", "Tolerize limit passed in PID {pid} " + _WHO + ": recent training is undone"
    ),
    "new_sequence": EventType(
        "INFO", "New sequence in PID {pid} " + _WHO + ": {sequence}", frequent=True, limited=True
    ),
    "command": EventType("INFO", "{message}, by PID {caller_pid} (login UID {login_uid})"),
    "daemon": EventType("INFO", "{message}"),
    "warning": EventType("WARNING", "{message}"),
    "error": EventType("ERROR", "{message}"),
}
_DEEDS = {
    "delay": "hold for {delay} s",
    "refuse_exec": "refuse the exec of {program}",
    "kill_at_exec": "kill at the exec of {program}",
}
_SOURCES = {
    "packaged": "; it is what the package {package} {version} shipped",
    "modified": "; it was changed by hand, and is not what the package {package} {version} shipped",
    "unverified": "; it is in the package {package} {version}, but could not be compared with it",
    "unpackaged": "; no package owns it",
    "container": "; it is a container's file, which the host's packages do not cover",
}


def describe(event: Event) -> str:
    """An event as one line, with control characters escaped."""
    fields: dict[str, Any] = {
        name: "unset" if value is None else value for name, value in event.items()
    }
    fields["sequence"] = ", ".join(fields.get("sequence", ())).upper()
    fields["kinds"] = ", ".join(fields.get("kinds", ()))
    fields["refusal"] = " (refused)" if fields.get("refused") else ""
    fields["workload"] = event.get("workload") or "a login"
    fields["why"] = f", {cause}" if (cause := event.get("cause")) else ""
    fields.setdefault("deed", _DEEDS.get(fields.get("action", ""), "").format_map(fields))
    fields["source"] = _SOURCES.get(fields.get("provenance", ""), "").format_map(fields)
    return printable(containers.placed(TYPES[event["type"]].template.format_map(fields), event))


def log_line(event: Event) -> str:
    """An event's line in ebph.log."""
    return f"{local_time(event['time'])} {TYPES[event['type']].level}: {describe(event)}"
