"""The questions that ebph-top asks before it changes something."""

from typing import NamedTuple

from ebph.cli.incidents.fitting import clipped
from ebph.cli.incidents.plans import taught_lines
from ebph.cli.top.tables import Row
from ebph.text import printable
from ebph.wire import triage

ABOUT_PROFILE = {
    "normalize": "Make {path} normal with all that it has learnt, anomalies included?",
    "lock": "Lock {path} with all that it has learnt so far?",
    "tolerize": "Return {path} to training? It is not checked until it is normal again.",
}
ABOUT_BASELINE = {
    "normalize": "Watch {name} with all that its baseline has learnt so far?",
    "lock": "Lock {name} with all that its baseline has learnt so far?",
    "tolerize": "Let the baseline of {name} learn again? What it does meanwhile will join it.",
}
_WIDTH = 70
_MESSAGE_WIDTH = 3 * _WIDTH
_TAUGHT_LINES = 7
_CONSEQUENCES = {
    "accept": "Accept? What is taught will not be reported again; u undoes it.",
    "dismiss": "Dismiss? Nothing is taught, so the same is reported if it comes again.",
}


class MuteLength(NamedTuple):
    """How long a mute lasts, in words and in seconds."""

    words: str
    seconds: int


MUTE_LENGTHS = {
    "h": MuteLength("an hour", 3600),
    "d": MuteLength("a day", 86400),
    "w": MuteLength("a week", 7 * 86400),
}
"""The lengths that are offered, by the key that chooses each."""


def about_closing(command: str, plan: triage.Closed) -> str:
    """The question before an `accept` or a `dismiss`, given its dry run."""
    incidents = plan["incidents"]
    lines = [line for incident in incidents for line in taught_lines(incident)]
    shown = [clipped(printable(line), _WIDTH) for line in lines[:_TAUGHT_LINES]]
    shown += [f"  and {len(lines) - _TAUGHT_LINES} more"] if len(lines) > _TAUGHT_LINES else []
    if high := sum(incident["severity"] == "high" for incident in incidents):
        shown.append(f"HIGH: {high} of them." if incidents[1:] else "This incident is HIGH.")
    message = clipped(printable(plan["message"]), _MESSAGE_WIDTH)
    return "\n".join([message, *shown, "", _CONSEQUENCES[command]])


def about_undoing(incident: Row) -> str:
    """The question before an incident is reopened."""
    taught = ", and take back what it taught" if incident["state"] == "accepted" else ""
    return f"Reopen incident {incident['id']} and its repeats{taught}?"


def about_muting(what: str, name: str) -> str:
    """The question that asks how long to mute a `program` or a `workload`."""
    name = clipped(printable(name), _MESSAGE_WIDTH)
    return f"Mute the {what} {name}?\nNothing of it is reported meanwhile. Learning goes on."
