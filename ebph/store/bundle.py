"""A file of profiles for another host: one as it is stored, or a count and then several."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

from ebph.errors import EbphError
from ebph.model.merge import merge
from ebph.store.folder import DamagedError, read_start
from ebph.store.format import Stored, decode, encode
from ebph.store.seal import seal, unseal

_KIND, _VERSION = "bundle", 1
MAX_BYTES = 256 << 20


def pack(profiles: list[Stored]) -> bytes:
    """Profiles as a file's content."""
    count = seal(_KIND, _VERSION, {"profiles": len(profiles)}) if len(profiles) != 1 else b""
    return count + b"".join(map(encode, profiles))


def unpack(content: bytes) -> list[Stored]:
    """The profiles in a file's content; DamagedError says why it is not whole."""
    if len(content) > MAX_BYTES:
        raise DamagedError("it is larger than 256 MiB")
    lines = [line.strip() for line in content.splitlines() if line.strip()]
    parts = [b"\n".join(lines[at : at + 2]) for at in range(0, len(lines) or 1, 2)]
    if b"ebpH bundle " in parts[0][:20]:
        count = unseal(_KIND, _VERSION, parts.pop(0)).get("profiles")
        if count != len(parts):
            raise DamagedError(f"it has {len(parts)} of its {count!s:.20} profiles")
    return [decode(part) for part in parts]


def read(path: str | Path) -> list[Stored]:
    """The profiles in a file that a user named."""
    try:
        return unpack(read_start(path, MAX_BYTES))
    except DamagedError as error:
        hint = "Nothing was changed. Make the file again with `ebph-admin export`."
        if os.path.exists(path) and not os.access(path, os.R_OK):
            hint = "Try sudo."
        raise EbphError(f"cannot use {path}: {error}", hint) from None


def merged(profiles: Iterable[Stored], *, as_one: bool = False) -> list[Stored]:
    """Join profiles into one for each content hash, or with `as_one` into a single one."""
    groups: dict[object, list[Stored]] = {}
    for stored in profiles:
        executable = stored.executable
        groups.setdefault(as_one or executable.sha256 or executable.path, []).append(stored)
    results = []
    for first, *others in groups.values():
        if others:
            state, pairs = merge([(each.state, each.pairs) for each in (first, *others)])
            first = dataclasses.replace(first, state=state, pairs=pairs)
        results.append(first)
    return results
