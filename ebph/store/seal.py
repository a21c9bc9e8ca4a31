"""The frame of a file's record: a line with its kind, version and checksum, then a line of JSON."""

import hashlib
import itertools
import re
from collections.abc import Mapping
from typing import Any

import ujson

from ebph.store.reading import DamagedError

_FIRST_LINE = re.compile(rb"ebpH ([a-z]+) (\d{1,9}) ([0-9a-f]{64})\r?\n")
_VALUE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{]|[\w.+-]+')
_MAX_VALUES = 100_000
"""Several times the JSON values of a profile. Parsing takes about thirty times a value's size."""


def to_json(fields: Mapping[str, object]) -> bytes:
    """Encode fields as the second line of a record."""
    return ujson.dumps(fields, escape_forward_slashes=False).encode()


def framed(kind: str, version: int, body: bytes) -> bytes:
    """Build a record by putting the header line before a line of JSON."""
    checksum = hashlib.sha256(body).hexdigest()
    return f"ebpH {kind} {version} {checksum}\n".encode() + body + b"\n"


def seal(kind: str, version: int, fields: Mapping[str, object]) -> bytes:
    """Encode fields as a whole record."""
    return framed(kind, version, to_json(fields))


def unframed(kind: str, version: int, content: bytes, most_values: int = _MAX_VALUES) -> bytes:
    """The line of JSON in a record. If the record is not intact, raise DamagedError."""
    content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    first = _FIRST_LINE.match(content)
    if not first or first[1] != kind.encode():
        raise DamagedError(f"it is not an ebpH {kind}" if content else "it is empty")
    if int(first[2]) != version:
        raise DamagedError(f"it has format {int(first[2])}, and this ebpH reads only {version}")
    body = content[first.end() :].strip()
    if hashlib.sha256(body).hexdigest().encode() != first[3]:
        raise DamagedError("its checksum does not match")
    if len(body) > most_values and any(itertools.islice(_VALUE.finditer(body), most_values, None)):
        raise DamagedError(f"it has more values than any {kind}")
    return body


def from_json(body: bytes) -> dict[str, Any]:
    """The fields in the second line of a record. If there are none, raise DamagedError."""
    try:
        fields = ujson.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise DamagedError("it does not hold a JSON object")
    return fields


def unseal(
    kind: str, version: int, content: bytes, most_values: int = _MAX_VALUES
) -> dict[str, Any]:
    """The fields of a record. If the record is not intact, raise DamagedError."""
    return from_json(unframed(kind, version, content, most_values))
