"""The folder of baselines, each named by a hash of its workload's name."""

import hashlib
import re
from collections.abc import Callable, Iterable
from typing import Any

from ebph.host.architecture import ARCHITECTURE
from ebph.model.baselines.baseline import Baseline
from ebph.model.calls.architectures import X86_64
from ebph.store.folder import Folder, replace_files
from ebph.store.reading import DamagedError, check_length, read_start
from ebph.store.seal import seal, unseal

VERSION = 1
MAX_BYTES = 64 << 20
_MAX_VALUES = 150_000
"""The fullest baseline has about 112,000."""
_MAX_DEPTH = 6
# A seal counts commas and brackets as values, even in text, and JSON cannot hold every surrogate.
_AWKWARD = re.compile("[%,\\[{\ud800-\udfff]")
_QUOTED = re.compile(r"%(u[0-9a-f]{4}|[0-9a-f]{2})")


def _quote(text: str) -> str:
    return _AWKWARD.sub(lambda it: f"%{'' if it[0].isascii() else 'u'}{ord(it[0]):02x}", text)


def _unquote(text: str) -> str:
    return _QUOTED.sub(lambda it: chr(int(it[1].removeprefix("u"), 16)), text)


def _with_texts(value: Any, change: Callable[[str], str], depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise DamagedError("it is nested more deeply than any baseline")
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_with_texts(it, change, depth + 1) for it in value]
    if isinstance(value, dict):
        return {name: _with_texts(it, change, depth + 1) for name, it in value.items()}
    return value


def encode(baseline: Baseline, architecture: str = ARCHITECTURE.name) -> bytes:
    """A baseline as the content of its file."""
    fields = {"architecture": architecture, **baseline.to_fields()}
    return seal("baseline", VERSION, _with_texts(fields, _quote))


def decode_with_architecture(content: bytes) -> tuple[Baseline, str]:
    """The baseline in a file's content, and where it was learnt: on x86-64 if it does not say."""
    check_length(len(content), MAX_BYTES)
    try:
        fields = _with_texts(unseal("baseline", VERSION, content, _MAX_VALUES), _unquote)
        return Baseline.from_fields(fields), f"{fields.get('architecture', X86_64.name)!s:.20}"
    except ValueError as error:
        raise DamagedError(str(error)) from None


def decode(content: bytes) -> Baseline:
    """The baseline in a file's content; DamagedError says why there is none."""
    return decode_with_architecture(content)[0]


def key_of(name: str) -> int:
    """The number of the file that holds a workload's baseline."""
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) >> 1


class BaselineStore(Folder):
    """Baselines by key."""

    def read(self, key: int) -> Baseline:
        """The baseline with a key; DamagedError says why there is none."""
        baseline = decode(read_start(self.directory / str(key), MAX_BYTES))
        if key_of(baseline.name) != key:
            raise DamagedError(f"it holds the baseline with key {key_of(baseline.name)}")
        return baseline

    def write(self, files: Iterable[tuple[int, bytes]]) -> None:
        """Replace some files, each given as its key and its encoded baseline."""
        replace_files(self.directory, files)
