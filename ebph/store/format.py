"""The profile file."""

import base64
import dataclasses
import os
import re
import zlib
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from ebph.host.architecture import ARCHITECTURE
from ebph.model import rarity
from ebph.model.calls import code_of, name_of
from ebph.model.pairs import PairTable
from ebph.model.profile import Status
from ebph.model.state import FileId, Response, State
from ebph.model.succession import MAX_ALIASES
from ebph.store.reading import DamagedError, ForeignError
from ebph.store.seal import seal, unseal

VERSION = 1
MAX_BYTES = 4 << 20
_MAX_PATH_ESCAPES = 1 << 16
_INVALID = (
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    zlib.error,
)
_COUNTERS = [field.name for field in dataclasses.fields(State) if field.type is int]
_OPTIONAL = {
    "trigrams": "",
    "trigram_count": 0,
    "normal_count": 0,
    "response": "default",
    "aliases": [],
    "heir_at": None,
    "run_by": 0,
}


@dataclasses.dataclass(frozen=True)
class Executable:
    """The file that a profile belongs to. Times are wall-clock nanoseconds."""

    key: int
    file: FileId
    path: str
    """As its processes see it."""
    location: str | None = None
    """As the daemon sees it, if it can."""
    sha256: str | None = None
    ctime: int = 0
    seen_at: int = 0
    """When it was last found at this path."""
    missing_since: int = 0
    aliases: tuple[str, ...] = ()
    """Other paths that the program has gone by, such as links to it. The newest is last."""
    heir_at: str | None = None
    """The location of the file that has followed it, if that is not its own."""
    run_by: int = 0
    """The user who first ran it, and whose share of the table it takes."""

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.rpartition("/")[2]


@dataclasses.dataclass(frozen=True)
class Stored:
    """The whole content of a profile file."""

    executable: Executable
    state: State
    pairs: PairTable
    saved_at: int


def _packed(table: bytes) -> str:
    return base64.b64encode(zlib.compress(table, 1)).decode() if table else ""


def _unpacked(text: str, size: int) -> bytes:
    table = zlib.decompressobj().decompress(base64.b64decode(text), size + 1)
    if len(table) != size:
        raise ValueError("a table has the wrong size")
    return table


def encode(stored: Stored) -> bytes:
    """A profile as a file's content."""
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


def decode(content: bytes) -> Stored:
    """The profile in a file's content; DamagedError says why there is none."""
    if len(content) > MAX_BYTES:
        raise DamagedError("it is larger than any profile")
    try:
        return _from_fields(_OPTIONAL | unseal("profile", VERSION, content))
    except _INVALID as error:
        cause = f"{type(error).__name__}: {error!s:.80}"
        raise DamagedError(f"its content is not valid ({cause})") from None


def _number(value: object, bits: int = 63) -> int:
    if type(value) is not int or not 0 <= value < 1 << bits:
        raise ValueError(f"{value!r:.40} is out of range")
    return value


def _path(text: str) -> str:
    if text.count("%") > _MAX_PATH_ESCAPES:  # undoing one takes a hundred times its size
        raise ValueError("a path is longer than any can be")
    raw = unquote_to_bytes(text)
    if b"\0" in raw:
        raise ValueError("a path holds NUL")
    return os.fsdecode(raw)


def _pairs(names: list[str], packed: str, trigrams: str) -> PairTable:
    calls = tuple(map(code_of, names))
    if len(set(calls)) != len(calls):
        raise ValueError("a call is listed twice")
    size = len(calls) ** 2
    tables = _unpacked(packed, 2 * size)
    counts = _unpacked(trigrams, rarity.SLOTS // 2 if trigrams else 0)
    return PairTable(calls, tables[:size], tables[size:], counts)


def _from_fields(fields: dict[str, Any]) -> Stored:
    if fields["architecture"] != ARCHITECTURE.name:
        raise ForeignError(f"it is for {fields['architecture']!s:.20}, not {ARCHITECTURE.name}")
    if fields["sha256"] is not None and not re.fullmatch("[0-9a-f]{64}", fields["sha256"]):
        raise ValueError("sha256 is not a hash")
    executable = Executable(
        key=_number(int(fields["key"]), 64),
        file=FileId(*(_number(fields["file"][name], 64) for name in FileId._fields)),
        path=_path(fields["path"]),
        location=None if fields["location"] is None else _path(fields["location"]),
        sha256=fields["sha256"],
        ctime=_number(fields["ctime"], 64),
        seen_at=_number(fields["seen_at"]),
        missing_since=_number(fields["missing_since"]),
        aliases=tuple(dict.fromkeys(map(_path, fields["aliases"][-MAX_ALIASES:]))),
        heir_at=None if fields["heir_at"] is None else _path(fields["heir_at"]),
        run_by=_number(fields["run_by"], 32),
    )
    counters = {name: _number(fields[name]) for name in _COUNTERS}
    state = State(Status(fields["status"]), **counters, response=Response(fields["response"]))
    pairs = _pairs(fields["calls"], fields["pairs"], fields["trigrams"])
    return Stored(executable, state, pairs, _number(fields["saved_at"]))
