"""The folder of incidents, each named by its ID."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NotRequired, TypedDict, cast

from ebph.host.architecture import ARCHITECTURE
from ebph.model.baselines.access import KINDS
from ebph.model.calls import code_of
from ebph.model.incident import SEVERITIES
from ebph.model.pairs import WINDOW_CALLS
from ebph.model.rarity import SLOTS
from ebph.store.folder import Folder, replace_files
from ebph.store.reading import DamagedError, check_length, read_start
from ebph.store.seal import seal, unseal
from ebph.wire.containers import NO_CONTAINER
from ebph.wire.replies import Incident, NamedAccess, Pairs, ProfileName

VERSION = 1
_MAX_BYTES = 16 << 20
_MAX_VALUES = 1_500_000
"""The fullest incident has about 1,100,000: every trigram and 2,048 pairs of 16 profiles."""
_LAST_ID = "last-id"
_ID_DIGITS = 18


class ProgramFindings(ProfileName):
    """The pairs and the slots of the trigrams that one program's profile lacked in an incident."""

    sha256: str | None
    pairs: Pairs
    trigrams: list[int]


class Closure(TypedDict):
    """How an incident was closed, so that it can be undone."""

    lessons: str | None
    """What accepting it added, as model/triage/packing.py has it; None if that is not known."""
    repeats: list[int]
    repeat_of: list[int]


class StoredIncident(Incident):
    """All that the file of an incident holds, such as what `accept` would teach."""

    pairs: Pairs
    trigrams: list[int]
    lead_up: NotRequired[list[str]]
    """The names of the calls before its first finding."""
    marks: NotRequired[list[tuple[int, float]]]
    """The thread and the time of its first findings, by which the evidence shows them as new."""
    others: NotRequired[list[ProgramFindings]]
    """The pairs and trigrams of each further program that it spans."""
    refused: NotRequired[list[NamedAccess]]
    """Those of its accesses that were only attempts, which failed for want of rights."""
    closure: NotRequired[Closure | None]


UNLISTED = StoredIncident.__annotations__.keys() - Incident.__annotations__.keys()
"""The fields that a file has, and lists and events do not."""


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1 << 63


def _is_time(value: Any) -> bool:
    return _is_number(value) and abs(value) < 1 << 37


def _is_pair(value: Any) -> bool:
    call, earlier, distances = value
    known = code_of(call) and code_of(earlier) and len(distances) <= WINDOW_CALLS
    return bool(known) and all(type(it) is int and 1 <= it <= WINDOW_CALLS for it in distances)


def _list_of(is_item: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(is_item, value))


_PROGRAM_CHECKS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("path", "comm"), _is_text),
    "key": lambda value: value.isdecimal() and _is_number(int(value) >> 1),
    "sha256": lambda value: value is None or _is_text(value),
    "pairs": _list_of(_is_pair),
    "trigrams": _list_of(lambda slot: type(slot) is int and 0 <= slot < SLOTS),
}


def _is_program(value: Any) -> bool:
    return all(is_valid(value[name]) for name, is_valid in _PROGRAM_CHECKS.items())


def _is_access(value: Any) -> bool:
    return value["kind"] in KINDS and _is_text(value["object"])


def _is_closure(value: Any) -> bool:
    are_ids = _list_of(lambda number: type(number) is int)
    has_lessons = value["lessons"] is None or _is_text(value["lessons"])
    return has_lessons and are_ids(value["repeats"]) and are_ids(value["repeat_of"])


# The fields that the daemon computes with. It only passes the others on.
_CHECKS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("id", "pid", "uid", "anomalies", "count"), _is_number),
    **dict.fromkeys(("time", "last_time"), _is_time),
    **dict.fromkeys(("reason", "cmdline"), _is_text),
    **dict.fromkeys(("new_calls", "programs", "recordings"), _list_of(_is_text)),
    **_PROGRAM_CHECKS,
    **dict.fromkeys(("workload", *NO_CONTAINER), lambda value: value is None or _is_text(value)),
    **dict.fromkeys(("accesses", "refused"), _list_of(_is_access)),
    "severity": lambda value: value in SEVERITIES,
    "accepted": lambda value: value is None or _is_time(value),
    "closure": lambda value: value is None or _is_closure(value),
    "state": lambda value: value in ("open", "accepted", "dismissed"),
    "others": _list_of(_is_program),
    "lead_up": _list_of(_is_text),
    "marks": _list_of(lambda mark: len(mark) == 2 and all(map(_is_number, mark))),
}


def _checked(fields: dict[str, Any], number: int) -> StoredIncident:
    """An incident's fields, with those that an older file lacks."""
    state = "open" if fields.get("accepted") is None else "accepted"
    fields = {"workload": None, "accesses": [], "refused": [], "count": 1, "state": state} | fields
    fields = {"others": [], "closure": None, "lead_up": [], "marks": [], **NO_CONTAINER} | fields
    for name, is_valid in _CHECKS.items():
        try:
            valid = is_valid(fields[name])
        except (KeyError, ValueError, TypeError, AttributeError):
            valid = False
        if not valid:
            raise DamagedError(f"its field {name} is not valid")
    if fields["id"] != number:
        raise DamagedError(f"it holds incident {fields['id']}")
    return cast(StoredIncident, fields)


def _encode(incident: StoredIncident) -> bytes:
    return seal("incident", VERSION, {"architecture": ARCHITECTURE.name, **incident})


class IncidentStore(Folder):
    """Incidents by ID. An ID is never used twice, even after its incident has expired."""

    def last_id(self) -> int:
        """The highest ID so far."""
        try:
            noted = int(read_start(self.directory / _LAST_ID, _ID_DIGITS))
        except (DamagedError, ValueError):
            noted = 0
        return max([noted, *self.saved_keys()])

    def note_last_id(self, number: int) -> None:
        """Say that no ID so far is above a number. It is written in place, for full disks."""
        self.directory.mkdir(0o700, parents=True, exist_ok=True)
        fd = os.open(self.directory / _LAST_ID, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            os.write(fd, b"%-*d\n" % (_ID_DIGITS, number))
            os.fsync(fd)
        finally:
            os.close(fd)

    def read(self, number: int) -> StoredIncident:
        """One incident; DamagedError says why there is none."""
        content = read_start(self.directory / str(number), _MAX_BYTES)
        check_length(len(content), _MAX_BYTES)
        fields = unseal("incident", VERSION, content, _MAX_VALUES)
        fields.pop("architecture", None)  # its calls are names, which any host can read
        return _checked(fields, number)

    def update(self, changes: Mapping[int, StoredIncident | None], last_id: int) -> None:
        """Write some incidents, and remove those that are None."""
        self.prepare()
        self.note_last_id(last_id)
        replace_files(self.directory, [(n, _encode(each)) for n, each in changes.items() if each])
        self.remove(number for number, each in changes.items() if not each)
