"""The requests and results of triage. docs/formats.md says what their fields mean."""

import re
from typing import Annotated, TypedDict

from ebph.decoding import length
from ebph.model.incident import Severity
from ebph.wire.replies import Change, NamedAccess, Pairs, ProfileName
from ebph.wire.requests import Request, argument, whole_number

MAX_IDS = 1000
"""How many incidents or mutes one command can name."""
_Ids = Annotated[list[object], length(1, MAX_IDS, "IDs")]
_PLACEHOLDERS = {
    "{user}": "the same for any user",
    "{n}": "any other number",
    "{public}": "any public address",
}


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
    """An incident that matches the filters but stays open. The message says why."""

    id: int


class Closed(Change):
    """The result of `accept` and `dismiss`; in a dry run, what it would be."""

    incidents: list[ClosedIncident]
    repeats: list[int]
    skipped: list[Skipped]
    dry_run: bool
    digest: str
    """A hash of the incidents. A request that passes it back is refused if they have changed."""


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
    given = argument(request, "ids", _Ids, f"See `{listed_by}`.")
    return sorted({whole_number({"id": each}, "id", listed_by) for each in given})


def also_covered(entry: str) -> str:
    """What a baseline's pattern covers beyond one object, in words. Empty if it is no pattern."""
    path = entry.removesuffix(" {private}").removesuffix(" {guarded}").removesuffix(" {refused}")
    parts = [words for mark, words in _PLACEHOLDERS.items() if mark in path]
    if re.search(r"\{\d+\}", path):
        parts.append("other random letters")
    if not path.startswith("/"):
        return " and ".join([*parts, *["any port"] * path.endswith(":*")])
    folder, star, extension = path.rpartition("*")
    if not star:
        return " and ".join(parts)
    what = (
        "folder"
        if extension == "/"
        else f"{extension} file"
        if extension
        else "file with no extension"
    )
    where = "at any depth there" if "**" in folder else "in that folder"
    private = ", even a private one" if " {private}" in entry else ""
    return " and ".join([f"any {what} {where}{private}", *parts])
