"""The export file: a single profile or baseline, or a header with counts and then several.

A profile can be a hundred times larger in memory than in its file. So profiles are kept as records
(the bytes from `encode`), and decoded one at a time.

Bundles are written in version 2. Version 1, which has no count of baselines, is still read.
"""

import codecs
import dataclasses
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypedDict

from ebph.errors import EbphError
from ebph.host.architecture import ARCHITECTURE
from ebph.model.baselines.baseline import Baseline
from ebph.model.merger import Merger
from ebph.model.state import Response
from ebph.store import baselines, format
from ebph.store.format import StoredProfile, decode, encode
from ebph.store.reading import (
    DamagedError,
    ForeignError,
    check_length,
    checked,
    open_input,
    unreadable_as_damaged,
)
from ebph.store.seal import seal, unseal

_KIND = "bundle"
_VERSION = 2
MAX_BYTES = 256 << 20
"""`import`, `merge` and `diff` refuse a larger file."""
_BLOCK_BYTES = 1 << 16


class Merged(NamedTuple):
    """The merged records of some files, and how many profiles and baselines were read."""

    profiles: list[bytes]
    baselines: list[bytes]
    profiles_read: int
    baselines_read: int


class _Counts(TypedDict):
    profiles: int
    baselines: int


def heading(profiles: int, baselines: int = 0) -> bytes:
    """The header for a file with these numbers of records. A single record has no header."""
    if profiles + baselines == 1:
        return b""
    return seal(_KIND, _VERSION, {"profiles": profiles, "baselines": baselines})


def pack(profiles: list[StoredProfile]) -> bytes:
    """Encode profiles as an export file."""
    return heading(len(profiles)) + b"".join(map(encode, profiles))


def _begins(record: bytes, words: str) -> bool:
    return f"ebpH {words} ".encode() in record[:20]


def _lines(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """The lines that are not blank. A line may end in LF, CR or CRLF."""
    unended, length, sort = bytearray(), 0, "profile"
    while block := stream.read(_BLOCK_BYTES):
        check_length(length := length + len(block), MAX_BYTES)
        ended, line_end, rest = block.replace(b"\r", b"\n").rpartition(b"\n")
        if line_end:
            for line in filter(None, map(bytes.strip, bytes(unended + ended).strip().split(b"\n"))):
                sort = "baseline" if _begins(line, "baseline") else "profile"
                yield line
            unended.clear()
        unended += rest if unended else rest.lstrip()
        most = baselines.MAX_BYTES if sort == "baseline" else format.MAX_BYTES
        if len(unended) > most:
            if unended[most:].strip():
                raise DamagedError(f"it has a line that is larger than any {sort}")
            del unended[most:]
    if last := bytes(unended).strip():
        yield last


def _decoded(record: bytes) -> StoredProfile | Baseline:
    return baselines.decode(record) if _begins(record, "baseline") else decode(record)


def _declared_counts(first: bytes) -> dict[str, int]:
    """How many profiles and baselines a header declares."""
    is_old = _begins(first, f"{_KIND} 1")
    fields = unseal(_KIND, 1 if is_old else _VERSION, first)
    counts = checked(_Counts, {**fields, "baselines": 0} if is_old else fields)
    return {"profiles": counts["profiles"], "baselines": counts["baselines"]}


def _contents(stream: io.BufferedIOBase) -> Iterator[tuple[StoredProfile | Baseline, bytes]]:
    """Each profile or baseline with its record. Raises DamagedError at the first bad one."""
    lines = _lines(stream)
    records = (line + b"\n" + next(lines, b"") for line in lines)
    first = next(records, b"")
    if not _begins(first, _KIND):
        yield _decoded(first), first
        yield from ((_decoded(record), record) for record in records)
        return
    declared, found = _declared_counts(first), {"profiles": 0, "baselines": 0}
    for record in records:
        item = _decoded(record)
        yield item, record
        found["baselines" if isinstance(item, Baseline) else "profiles"] += 1
    for sort, count in found.items():
        if count != declared[sort]:
            raise DamagedError(f"it has {count} of its {declared[sort]} {sort}")


def unpack(content: bytes) -> list[StoredProfile]:
    """Decode the profiles in an export file, or raise DamagedError."""
    return [item for item, _ in _contents(io.BytesIO(content)) if isinstance(item, StoredProfile)]


@contextmanager
def _explained(path: str | Path) -> Iterator[None]:
    """Turn errors in reading a user's file into an EbphError with a hint."""
    try:
        with unreadable_as_damaged():
            yield
    except DamagedError as error:
        hint = "Nothing was changed. Make the file again with `ebph-admin export`."
        if isinstance(error, ForeignError):
            hint = "Nothing was changed. Only baselines cross architectures: `export --workload`."
        elif os.path.exists(path) and not os.access(path, os.R_OK):
            hint = "Try sudo."
        raise EbphError(f"cannot use {path}: {error}", hint) from None


def _contents_of(path: str | Path) -> Iterator[tuple[StoredProfile | Baseline, bytes]]:
    with _explained(path), open_input(path) as stream:
        check_length(os.fstat(stream.fileno()).st_size, MAX_BYTES)
        yield from _contents(stream)


def _profiles_in(path: str | Path) -> Iterator[StoredProfile]:
    return (item for item, _ in _contents_of(path) if isinstance(item, StoredProfile))


def read(path: str | Path) -> list[StoredProfile]:
    """The profiles in a file that a user named, all in memory at once."""
    return list(_profiles_in(path))


def read_single_profile(path: str | Path) -> StoredProfile:
    """The profile in a user's file. Raises EbphError unless there is exactly one."""
    profiles = _profiles_in(path)
    first = next(profiles, None)
    count = bool(first) + sum(1 for _ in profiles)
    if not first or count != 1:
        raise EbphError(f"{path} holds {count} profiles", "Export a single program's profile.")
    return first


def _distinct(paths: Iterable[str | Path]) -> Iterable[list[str | Path]]:
    """Group the paths that lead to the same file."""
    names: dict[tuple[int, int], list[str | Path]] = {}
    for path in paths:
        with _explained(path), open_input(path) as stream:
            status = os.fstat(stream.fileno())
        names.setdefault((status.st_dev, status.st_ino), []).append(path)
    return names.values()


def _joined(parts: list[tuple[bytes, int]]) -> bytes:
    """Merge profile records, each given with the number of times to count it."""
    first, times = parts[0]
    if len(parts) == times == 1:
        return first + b"\n"
    merger = Merger()
    for record, times in parts:
        stored = decode(record)
        merger.add(stored.state, stored.pairs, times)
    state, pairs = merger.result()
    return encode(dataclasses.replace(decode(first), state=state, pairs=pairs))


def portable(baseline: Baseline, name: str) -> Baseline:
    """A copy without the host-specific parts: reported accesses, lock and response."""
    copy = baseline.copy_as(name)
    copy.locked, copy.response = False, Response.DEFAULT
    return copy


def _joined_baselines(records: list[bytes]) -> bytes:
    """Merge baseline records into one, which takes the name of the first.

    The result is marked with this machine's architecture only if every input is.
    """
    if len(records) == 1:
        return records[0] + b"\n"
    decoded = map(baselines.decode_with_architecture, records)
    first, architecture = next(decoded)
    joined, architectures = portable(first, first.name), {architecture}
    for baseline, architecture in decoded:
        try:
            joined.merge(baseline)
        except ValueError as error:
            message = f"cannot join the baselines of {first.name}: {error}"
            raise EbphError(message, "Nothing was changed. Merge fewer baselines.") from None
        architectures.add(architecture)
    foreign = architectures - {ARCHITECTURE.name}
    return baselines.encode(joined, min(foreign, default=ARCHITECTURE.name))


def merge_files(paths: Iterable[str | Path], *, as_one: bool = False) -> Merged:
    """Merge files into one profile per content hash, and one baseline per workload.

    With `as_one`, all profiles become one, and all baselines become one. A file that is named
    several times is read once, but counted each time.
    """
    programs: dict[object, list[tuple[bytes, int]]] = {}
    workloads: dict[object, list[bytes]] = {}
    profiles_read = baselines_read = 0
    for names in _distinct(paths):
        for item, marked in _contents_of(names[0]):
            record = marked.removeprefix(codecs.BOM_UTF8)
            if isinstance(item, Baseline):
                workloads.setdefault(as_one or item.name, []).append(record)
                baselines_read += len(names)
            else:
                key = as_one or item.executable.sha256 or item.executable.path
                programs.setdefault(key, []).append((record, len(names)))
                profiles_read += len(names)
    return Merged(
        [_joined(programs.pop(key)) for key in list(programs)],
        [_joined_baselines(workloads.pop(key)) for key in list(workloads)],
        profiles_read,
        baselines_read,
    )
