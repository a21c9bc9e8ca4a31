"""The files in which earlier releases kept baselines, incidents, mutes, programs and members.

They are only read here. They stay in place until the database that replaces them is on the disk.
"""

import base64
import contextlib
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypedDict
from urllib.parse import unquote

from ebph.decoding import From
from ebph.store import baselines
from ebph.store.database import Loaded
from ebph.store.folder import numbered_files, remove_partial_files, set_aside, sync
from ebph.store.incidents import Details, PackedIncident, pack_details, unpack_closure
from ebph.store.packing import pack, unpack
from ebph.store.reading import DamagedError, check_length, checked, read_start
from ebph.store.seal import unseal
from ebph.store.state import SavedMembers, SavedMutes, SavedPrograms, State
from ebph.text import valid_unicode
from ebph.wire.containers import NO_CONTAINER
from ebph.wire.replies import Incident

_MAX_BYTES = 32 << 20
_MAX_VALUES = 1_500_000
"""The largest incident has about 1,100,000 values: all trigrams and 2,048 pairs of 16 profiles."""
_LAST_ID = "incidents/last-id"
_ID_DIGITS = 18
_PROGRAM = struct.Struct("<QII")
_ABSENT_AT_FIRST: dict[str, object] = {
    **NO_CONTAINER,
    "workload": None,
    "count": 1,
    "closure": None,
    **{name: [] for name in ("accesses", "refused", "others", "lead_up", "marks")},
}
"""The fields that the first release's incidents lack."""


def _programs_in(text: str) -> list[tuple[int, ...]]:
    packed = base64.b64decode(text, validate=True)
    if len(packed) % _PROGRAM.size:
        raise ValueError
    return list(_PROGRAM.iter_unpack(packed))


_Quoted = Annotated[str, From(str, unquote, "a name")]
_Hex = Annotated[str, From(str, lambda text: bytes.fromhex(text).decode(), "a name")]


class _Closure(TypedDict):
    lessons: Annotated[bytes, From(str, base64.b64decode, "base64")] | None
    repeats: object
    repeat_of: object


class _Mutes(TypedDict):
    last_id: object
    mutes: list[tuple[object, _Quoted | None, _Quoted | None, object, object, object, object]]


class _Programs(TypedDict):
    since: object
    programs: Annotated[object, From(str, _programs_in, "a list of programs")]


class _Members(TypedDict):
    boot: object
    members: list[tuple[object, object, _Hex]]


def _fields(path: Path, kind: str) -> dict[str, Any]:
    content = read_start(path, _MAX_BYTES)
    check_length(len(content), _MAX_BYTES)
    return unseal(kind, 1, content, _MAX_VALUES)


def _read_incident(path: Path, state: State) -> None:
    fields = _fields(path, "incident")
    verdict = "open" if fields.get("accepted") is None else "accepted"
    fields = {**_ABSENT_AT_FIRST, "state": verdict, "deed": fields.get("reason"), **fields}
    row, closure = checked(Incident, fields), None
    if str(row["id"]) != path.name:
        raise DamagedError(f"it holds incident {row['id']}")
    if fields["closure"] is not None:
        old = checked(_Closure, fields["closure"])
        records = None if old["lessons"] is None else unpack(old["lessons"])
        unpack_closure(closure := pack([records, old["repeats"], old["repeat_of"]]))
    state.incidents[row["id"]] = PackedIncident(
        row, pack_details(checked(Details, fields)), closure
    )


def _read_baseline(path: Path, state: State) -> None:
    baseline = baselines.decode(read_start(path, baselines.MAX_BYTES))
    state.baselines[valid_unicode(baseline.name)] = baseline


def _read_mutes(path: Path, state: State) -> None:
    old = checked(_Mutes, _fields(path, "mutes"))
    names = "id", "subject", "since", "until", "count"
    mutes = [dict(zip(names, (it[0], it[1:4], *it[4:]), strict=True)) for it in old["mutes"]]
    state.mutes = checked(SavedMutes, [old["last_id"], mutes])


def _read_programs(path: Path, state: State) -> None:
    old = checked(_Programs, _fields(path, "programs"))
    state.programs = checked(SavedPrograms, [old["since"], old["programs"]])


def _read_members(path: Path, state: State) -> None:
    old = checked(_Members, _fields(path, "members"))
    state.members = checked(SavedMembers, [old["boot"], old["members"]])


def _files(folder: Path) -> dict[Path, Callable[[Path, State], None]]:
    """Each old file that exists, with its reader."""
    files = {
        folder / name / str(number): read
        for name, read in (("incidents", _read_incident), ("baselines", _read_baseline))
        for number in sorted(numbered_files(folder / name))
    }
    lists = {
        folder / "mutes/list": _read_mutes,
        folder / "baselines/programs": _read_programs,
        folder / "baselines/members": _read_members,
    }
    return files | {path: read for path, read in lists.items() if os.path.lexists(path)}


def exist(folder: Path) -> bool:
    """Whether an earlier release has left any state files in a state folder."""
    return bool(_files(folder)) or os.path.lexists(folder / _LAST_ID)


def load(folder: Path, warn: Callable[[str], None]) -> Loaded:
    """Read the old files. A damaged one is set aside, with a warning."""
    state, damaged = State(), []
    ids = [0, *numbered_files(folder / "incidents")]
    with contextlib.suppress(DamagedError, ValueError):
        ids.append(int(read_start(folder / _LAST_ID, _ID_DIGITS)))
    state.last_incident_id = max(ids)
    for path, read in _files(folder).items():
        try:
            read(path, state)
        except DamagedError as error:
            damaged.append(read)
            warn(f"The {set_aside(path, error)}.")
    return Loaded(state, None, damaged.count(_read_baseline), damaged.count(_read_incident))


def write_last_incident_id(folder: Path, number: int) -> None:
    """Change the old file in place, so that IDs stay unique while the disk is full."""
    with open(
        os.open(folder / _LAST_ID, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb", 0
    ) as file:
        file.write(b"%-*d\n" % (_ID_DIGITS, number))
        os.fsync(file.fileno())


def remove(folder: Path) -> None:
    """Delete the old files, and their folders unless those hold something else."""
    for path in (*_files(folder), folder / _LAST_ID):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
    for name in ("incidents", "baselines", "mutes"):
        with contextlib.suppress(OSError):
            remove_partial_files(folder / name)
            sync(folder / name)
            (folder / name).rmdir()
    sync(folder)
