"""The requests and results of triage. docs/formats.md says what their fields mean."""

from typing import TypedDict

from ebph.errors import UsageError
from ebph.wire.replies import Change
from ebph.wire.requests import MAX_NAME_CHARACTERS, Request, whole_number

MAX_IDS = 1000
"""How many incidents or mutes one command can name."""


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
