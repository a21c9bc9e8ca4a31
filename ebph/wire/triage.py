"""The requests and results of triage. docs/formats.md says what their fields mean."""

from typing import TypedDict

from ebph.errors import UsageError
from ebph.model.incident import SEVERITIES, Severity
from ebph.model.triage.selection import Filters, Listed
from ebph.text import printable
from ebph.wire.replies import Change, Incident, NamedAccess, Pairs, ProfileName
from ebph.wire.requests import MAX_NAME_CHARACTERS, Request, whole_number

MAX_IDS = 1000
"""How many incidents or mutes one command can name."""
_MAX_TIME = 1 << 38


class TaughtProfile(ProfileName):
    """The pairs that were new to a profile's testing set, and how many trigrams were rare."""

    pairs: Pairs
    trigrams: int


class ClosedIncident(Change):
    """An incident that was accepted or dismissed, what it taught, and the IDs of its repeats."""

    id: int
    severity: Severity
    reason: str
    workload: str | None
    profiles: list[TaughtProfile]
    accesses: list[NamedAccess]
    entries: list[NamedAccess]
    """The objects and patterns that are new in the baseline."""
    repeats: list[int]


class Skipped(Change):
    """An incident that fits the filters and stays open. The message says why."""

    id: int


class Closed(Change):
    """The result of `accept` and `dismiss`; in a dry run, what it would be."""

    incidents: list[ClosedIncident]
    repeats: list[int]
    skipped: list[Skipped]
    dry_run: bool
    digest: str
    """A request that has this is refused if its incidents have changed since."""


class Reopened(Change):
    """The result of `undo`: the incidents that are open again, and what was not taken back."""

    reopened: list[int]
    notes: list[str]


class Mute(TypedDict):
    """A row of `ebph-admin mutes`. A null stands for any program, workload or kind."""

    id: int
    program: str | None
    workload: str | None
    kind: str | None
    since: float
    until: float
    count: int


class ChangedMutes(Change):
    """The result of `mute` and `unmute`: the mutes that began, were renewed or ended."""

    mutes: list[Mute]


def ids(request: Request, listed_by: str) -> list[int]:
    """The `ids` of a request, each once and in order. An error points to `listed_by`."""
    given = request.get("ids")
    if not isinstance(given, list) or not 0 < len(given) <= MAX_IDS:
        raise UsageError(f"1 to {MAX_IDS:,} IDs are needed", f"See `{listed_by}`.")
    return sorted({whole_number({"id": each}, "id", listed_by) for each in given})


def name(request: Request, argument: str) -> str | None:
    """An optional argument that names a program or a workload."""
    if (value := request.get(argument)) is None:
        return None
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME_CHARACTERS or "\0" in value:
        hint = f"Give 1 to {MAX_NAME_CHARACTERS:,} characters."
        raise UsageError(f"the {argument} is not a name", hint)
    return value


def switch(request: Request, argument: str) -> bool:
    """An optional argument that is true or false."""
    if not isinstance(value := request.get(argument), bool | None):
        raise UsageError(f"{argument} is neither true nor false", "Give one of those.")
    return bool(value)


def number(request: Request, argument: str, least: float, most: float) -> float | None:
    """An optional argument that is a number in a range."""
    if (value := request.get(argument)) is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        raise UsageError(f"{argument} is not a number from {least:,} to {most:,}", "Give seconds.")
    return value


def filters(request: Request) -> Filters:
    """The filters of a request. `real_path` is `program` with its symbolic links resolved."""
    if (severity := request.get("severity")) is not None and severity not in SEVERITIES:
        message = f"{str(severity)[:80]!r} is not a severity"
        raise UsageError(message, f"Give {' or '.join(SEVERITIES)}.")
    program, workload = name(request, "program"), name(request, "workload")
    spellings = (program, name(request, "real_path")) if program else ()
    return Filters(
        only_open=switch(request, "open"),
        severity=severity,
        since=number(request, "since", 0, _MAX_TIME),
        program=tuple(printable(each) for each in spellings if each),
        workload=workload and printable(workload),
    )


def listed(row: Incident) -> Listed:
    """An incident as filters see it. Names are compared as lists show them, with escapes."""
    runs = [access["object"] for access in row["accesses"] if access["kind"] == "run"]
    return Listed(
        is_open=row["state"] == "open",
        severity=row["severity"],
        last_time=row["last_time"],
        programs=[printable(path) for path in (row["path"], *row["programs"], *runs)],
        workload=row["workload"] and printable(row["workload"]),
    )
