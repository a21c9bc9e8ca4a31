"""The profile file."""

import base64
import contextlib
import dataclasses
import os
import re
import zlib
from typing import Annotated, TypedDict
from urllib.parse import quote, unquote_to_bytes

from ebph.decoding import Count, From, Rule, between
from ebph.host.architecture import ARCHITECTURE
from ebph.model import rarity
from ebph.model.calls import name_of
from ebph.model.pairs import Call, PairTable
from ebph.model.state import FileId, ProfileKey, State
from ebph.model.succession import MAX_ALIASES
from ebph.store.reading import DamagedError, ForeignError, checked
from ebph.store.seal import seal, unseal

VERSION = 1
MAX_BYTES = 4 << 20
"""A larger profile file is treated as damaged."""
_MAX_PATH_ESCAPES = 1 << 16
_OPTIONAL = {
    "trigrams": "",
    "trigram_count": 0,
    "normal_count": 0,
    "response": "default",
    "aliases": [],
    "heir_at": None,
    "run_by": 0,
}


def _unquoted(text: str) -> str:
    if text.count("%") > _MAX_PATH_ESCAPES:  # decoding an escape takes 100 times its size in memory
        raise ValueError
    if b"\0" in (raw := unquote_to_bytes(text)):
        raise ValueError
    return os.fsdecode(raw)


def _file_id(fields: dict[str, int]) -> FileId:
    return FileId(*(fields[name] for name in FileId._fields))


def _latest(aliases: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(aliases[-MAX_ALIASES:]))


_Path = Annotated[str, From(str, _unquoted, "a percent-encoded path")]
_Hash = Annotated[str, Rule("a SHA-256 hash", re.compile("[0-9a-f]{64}").fullmatch)]
_Calls = Annotated[tuple[Call, ...], Rule("free of repeats", lambda it: len(set(it)) == len(it))]


@dataclasses.dataclass(frozen=True)
class Executable:
    """The file that a profile belongs to. Times are wall-clock nanoseconds."""

    key: Annotated[int, From(ProfileKey, int, "a key")]
    file: Annotated[FileId, From(dict[str, int], _file_id, "the identity of a file")]
    path: _Path
    """The path as the program's processes see it."""
    location: _Path | None = None
    """The path as the daemon sees it, or None if the daemon cannot reach the file."""
    sha256: _Hash | None = None
    ctime: int = 0
    seen_at: Count = 0
    """When it was last found at this path."""
    missing_since: Count = 0
    aliases: Annotated[tuple[str, ...], From(tuple[_Path, ...], _latest, "a list of paths")] = ()
    """Other paths that the program was run by, such as links to it. The newest is last."""
    heir_at: _Path | None = None
    """The location of this file's successor, if that differs from its own location."""
    run_by: Annotated[int, between(0, (1 << 32) - 1)] = 0
    """The user who first ran it. Eviction counts the profile against this user."""

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.rpartition("/")[2]


@dataclasses.dataclass(frozen=True)
class StoredProfile:
    """The whole content of a profile file."""

    executable: Executable
    state: State
    pairs: PairTable
    saved_at: int


class _OtherFields(TypedDict):
    """The fields of a profile file that are in neither `Executable` nor `State`."""

    saved_at: Count
    calls: _Calls
    pairs: str
    trigrams: str


def _packed(table: bytes) -> str:
    return base64.b64encode(zlib.compress(table, 1)).decode() if table else ""


def _unpacked(text: str, size: int) -> bytes:
    with contextlib.suppress(ValueError, zlib.error):
        if len(table := zlib.decompressobj().decompress(base64.b64decode(text), size + 1)) == size:
            return table
    raise DamagedError("its table of pairs or trigrams is not valid")


def encode(stored: StoredProfile) -> bytes:
    """Encode a profile as the content of its file."""
    executable, pairs = stored.executable, stored.pairs
    fields = {
        "architecture": ARCHITECTURE.name,
        "saved_at": stored.saved_at,
        **vars(executable),
        "key": str(executable.key),
        "file": executable.file._asdict(),
        "path": quote(os.fsencode(executable.path)),
        "location": executable.location and quote(os.fsencode(executable.location)),
        "aliases": [quote(os.fsencode(alias)) for alias in executable.aliases],
        "heir_at": executable.heir_at and quote(os.fsencode(executable.heir_at)),
        **vars(stored.state),
        "calls": [name_of(call) for call in pairs.calls],
        "pairs": _packed(pairs.train + pairs.test),
        "trigrams": _packed(pairs.trigrams),
    }
    return seal("profile", VERSION, fields)


def decode(content: bytes) -> StoredProfile:
    """Decode the content of a profile file, or raise DamagedError."""
    if len(content) > MAX_BYTES:
        raise DamagedError("it is larger than any profile")
    fields = _OPTIONAL | unseal("profile", VERSION, content)
    if (architecture := fields.get("architecture")) != ARCHITECTURE.name:
        raise ForeignError(f"it is for {architecture!s:.20}, not {ARCHITECTURE.name}")
    rest = checked(_OtherFields, fields)
    size, trigrams = len(rest["calls"]) ** 2, rest["trigrams"]
    tables = _unpacked(rest["pairs"], 2 * size)
    counts = _unpacked(trigrams, rarity.SLOTS // 2 if trigrams else 0)
    pairs = PairTable(rest["calls"], tables[:size], tables[size:], counts)
    return StoredProfile(
        checked(Executable, fields), checked(State, fields), pairs, rest["saved_at"]
    )
