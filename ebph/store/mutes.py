"""The file of the mutes that are in force."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ebph.model.triage.mutes import MAX_MUTES, MUTABLE_KINDS, Mute, Subject
from ebph.store.folder import Folder, replace_files
from ebph.store.reading import DamagedError, check_length, read_start
from ebph.store.seal import seal, unseal

FILE_NAME = "list"
_KIND, _VERSION = "mutes", 1
_MAX_BYTES = 32 << 20
_MAX_NUMBER = 1 << 63
_MAX_TIME = 1 << 37


class SavedMutes(NamedTuple):
    """The mutes of a file, and the highest ID that any mute has had."""

    last_id: int
    mutes: list[Mute]


def encode(last_id: int, mutes: Iterable[Mute]) -> bytes:
    """The content of the file. Names are percent-encoded: a seal takes any comma for a value."""
    rows = [
        [it.id, *(name and quote(name) for name in it.subject), it.since, it.until, it.count]
        for it in mutes
    ]
    return seal(_KIND, _VERSION, {"last_id": last_id, "mutes": rows})


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < _MAX_NUMBER


def _is_time(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _MAX_TIME


def _read_mute(row: Any) -> Mute:
    number, program, workload, kind, since, until, count = row
    names = [program, workload, kind]
    are_names = any(names) and all(it is None or (it and type(it) is str) for it in names)
    are_numbers = all(map(_is_count, (number, count))) and all(map(_is_time, (since, until)))
    if not (are_names and are_numbers and kind in (None, *MUTABLE_KINDS)):
        raise ValueError
    return Mute(number, Subject(*(it and unquote(it) for it in names)), since, until, count)


def decode(content: bytes) -> SavedMutes:
    """The mutes in a file's content; DamagedError says why there are none."""
    check_length(len(content), _MAX_BYTES)
    fields = unseal(_KIND, _VERSION, content)
    try:
        last_id, mutes = fields["last_id"], [_read_mute(row) for row in fields["mutes"]]
    except (KeyError, TypeError, ValueError):
        raise DamagedError("it does not hold a list of mutes") from None
    if len(mutes) > MAX_MUTES:
        raise DamagedError(f"it has more than {MAX_MUTES} mutes")
    if not _is_count(last_id) or any(mute.id > last_id for mute in mutes):
        raise DamagedError("its field last_id is not valid")
    return SavedMutes(last_id, mutes)


def read(folder: Path) -> SavedMutes:
    """The mutes saved in a folder, if any ever were. It may raise DamagedError."""
    path = folder / FILE_NAME
    return decode(read_start(path, _MAX_BYTES)) if os.path.lexists(path) else SavedMutes(0, [])


def write(folder: Path, content: bytes) -> None:
    """Replace the file, making its folder if need be."""
    Folder(folder).prepare()
    replace_files(folder, [(FILE_NAME, content)])
