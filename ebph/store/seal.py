"""The frame of a stored record: a line with its kind, version and checksum, then a line of JSON."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import ujson

from ebph.store.reading import DamagedError

_FIRST_LINE = re.compile(rb"ebpH ([a-z]+) (\d{1,9}) ([0-9a-f]{64})\r?\n")
_MAX_VALUES = 100_000
"""Several times what a profile has. Parsed, a value takes some thirty times its bytes."""


def seal(kind: str, version: int, fields: Mapping[str, object]) -> bytes:
    """Some fields as the two lines of a stored record."""
    body = ujson.dumps(fields, escape_forward_slashes=False).encode()
    checksum = hashlib.sha256(body).hexdigest()
    return f"ebpH {kind} {version} {checksum}\n".encode() + body + b"\n"


def unseal(kind: str, version: int, content: bytes, most: int = _MAX_VALUES) -> dict[str, Any]:
    """The fields of a stored record; DamagedError says why there are none."""
    content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    first = _FIRST_LINE.match(content)
    if not first or first[1] != kind.encode():
        raise DamagedError(f"it is not an ebpH {kind}" if content else "it is empty")
    if int(first[2]) != version:
        raise DamagedError(f"it has format {int(first[2])}, and this ebpH reads only {version}")
    body = content[first.end() :].strip()
    if hashlib.sha256(body).hexdigest().encode() != first[3]:
        raise DamagedError("its checksum does not match")
    if sum(map(body.count, (b",", b"[", b"{"))) > most:
        raise DamagedError(f"it has more values than any {kind}")
    try:
        fields = ujson.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise DamagedError("it does not hold a JSON object")
    return fields
