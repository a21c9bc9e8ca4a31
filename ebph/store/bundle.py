"""A file of profiles for another host: one as it is stored, or a count and then several.

A profile can be a hundred times larger in memory than in its file. So many are held as *records*,
the bytes that `encode` gives, and decoded one at a time.
"""

import dataclasses
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ebph.errors import EbphError
from ebph.model.merger import Merger
from ebph.store import format
from ebph.store.format import Stored, decode, encode
from ebph.store.reading import DamagedError, check_length, open_input, unreadable_as_damaged
from ebph.store.seal import seal, unseal

_KIND, _VERSION = "bundle", 1
MAX_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 16


def heading(profiles: int) -> bytes:
    """What stands before the records in a file of so many profiles."""
    return seal(_KIND, _VERSION, {"profiles": profiles}) if profiles != 1 else b""


def pack(profiles: list[Stored]) -> bytes:
    """Profiles as a file's content."""
    return heading(len(profiles)) + b"".join(map(encode, profiles))


def _lines(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """The lines that are not blank, however they end."""
    unended, length = bytearray(), 0
    while block := stream.read(_BLOCK_BYTES):
        check_length(length := length + len(block), MAX_BYTES)
        ended, line_end, rest = block.replace(b"\r", b"\n").rpartition(b"\n")
        if line_end:
            yield from filter(None, map(bytes.strip, bytes(unended + ended).strip().split(b"\n")))
            unended.clear()
        unended += rest if unended else rest.lstrip()
        if len(unended) > format.MAX_BYTES:
            if unended[format.MAX_BYTES :].strip():
                raise DamagedError("it has a line that is larger than any profile")
            del unended[format.MAX_BYTES :]
    if last := bytes(unended).strip():
        yield last


def _profiles(stream: io.BufferedIOBase) -> Iterator[tuple[Stored, bytes]]:
    """Each profile with its record. Reading stops at the first fault, with a DamagedError."""
    lines = _lines(stream)
    records = (line + b"\n" + next(lines, b"") for line in lines)
    first = next(records, b"")
    if b"ebpH bundle " not in first[:20]:
        yield decode(first), first
        yield from ((decode(record), record) for record in records)
        return
    promised, found = unseal(_KIND, _VERSION, first).get("profiles"), 0
    if not isinstance(promised, int | float):
        raise DamagedError("it does not say how many profiles it has")
    for record in records:
        yield decode(record), record
        found += 1
    if found != promised:
        raise DamagedError(f"it has {found} of its {promised!s:.20} profiles")


def unpack(content: bytes) -> list[Stored]:
    """The profiles in a file's content; DamagedError says why it is not whole."""
    return [stored for stored, _ in _profiles(io.BytesIO(content))]


@contextmanager
def _explained(path: str | Path) -> Iterator[None]:
    """Turn what goes wrong with a file that a user named into an EbphError."""
    try:
        with unreadable_as_damaged():
            yield
    except DamagedError as error:
        hint = "Nothing was changed. Make the file again with `ebph-admin export`."
        if os.path.exists(path) and not os.access(path, os.R_OK):
            hint = "Try sudo."
        raise EbphError(f"cannot use {path}: {error}", hint) from None


def _profiles_in(path: str | Path) -> Iterator[tuple[Stored, bytes]]:
    with _explained(path), open_input(path) as stream:
        check_length(os.fstat(stream.fileno()).st_size, MAX_BYTES)
        yield from _profiles(stream)


def read(path: str | Path) -> list[Stored]:
    """The profiles in a file that a user named, all in memory at once."""
    return [stored for stored, _ in _profiles_in(path)]


def read_only_profile(path: str | Path) -> Stored:
    """The profile in a file that a user named, and that must hold exactly one."""
    profiles = _profiles_in(path)
    first = next(profiles, None)
    count = bool(first) + sum(1 for _ in profiles)
    if not first or count != 1:
        raise EbphError(f"{path} holds {count} profiles", "Export one program's alone.")
    return first[0]


def _distinct(paths: Iterable[str | Path]) -> Iterable[list[str | Path]]:
    """For each file, the paths that name it."""
    names: dict[tuple[int, int], list[str | Path]] = {}
    for path in paths:
        with _explained(path), open_input(path) as stream:
            status = os.fstat(stream.fileno())
        names.setdefault((status.st_dev, status.st_ino), []).append(path)
    return names.values()


def _joined(parts: list[tuple[bytes, int]]) -> bytes:
    """One record from some, each with the number of times that it counts."""
    first, times = parts[0]
    if len(parts) == times == 1:
        return first + b"\n"
    merger = Merger()
    for record, times in parts:
        stored = decode(record)
        merger.add(stored.state, stored.pairs, times)
    state, pairs = merger.result()
    return encode(dataclasses.replace(decode(first), state=state, pairs=pairs))


def merge_files(paths: Iterable[str | Path], *, as_one: bool = False) -> tuple[list[bytes], int]:
    """A record for each content hash, or with `as_one` a single one; and how many went in.

    A file that is named several times counts that often, and is read once.
    """
    groups: dict[object, list[tuple[bytes, int]]] = {}
    count = 0
    for names in _distinct(paths):
        for stored, record in _profiles_in(names[0]):
            key = as_one or stored.executable.sha256 or stored.executable.path
            groups.setdefault(key, []).append((record.removeprefix(b"\xef\xbb\xbf"), len(names)))
            count += len(names)
    return [_joined(groups.pop(key)) for key in list(groups)], count
