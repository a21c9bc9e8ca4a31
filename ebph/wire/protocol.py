"""The socket's protocol: one JSON object per line, in each direction."""

from collections.abc import Iterator
from dataclasses import dataclass

import ujson

from ebph.errors import EbphError, UsageError

VERSION = 1
_ITEMS_AT_ONCE = 256


@dataclass(frozen=True)
class LongText:
    """A string in a result, kept in parts because joining and encoding it would block too long."""

    parts: list[str]


def encode(value: object) -> bytes:
    """One line of JSON, in printable ASCII."""
    text = ujson.dumps(value, ensure_ascii=True, escape_forward_slashes=False)
    return text.replace("\x7f", "\\u007f").encode() + b"\n"


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, LongText):
        yield b'"'
        yield from (encode(part)[1:-2] for part in value.parts)
        yield b'"'
    elif isinstance(value, list) and len(value) > _ITEMS_AT_ONCE:
        for start in range(0, len(value), _ITEMS_AT_ONCE):
            yield (b"," if start else b"[") + encode(value[start : start + _ITEMS_AT_ONCE])[1:-2]
        yield b"]"
    elif isinstance(value, dict) and value:
        for place, (name, item) in enumerate(list(value.items())):
            yield (b"," if place else b"{") + encode(str(name))[:-1] + b":"
            yield from _pieces(item)
        yield b"}"
    else:
        yield encode(value)[:-1]


def encode_result_in_pieces(result: object) -> Iterator[bytes]:
    """The reply to a request that succeeded, in pieces that are each quick to make."""
    yield from _pieces({"version": VERSION, "ok": True, "result": result})
    yield b"\n"


def encode_failure(error: EbphError) -> bytes:
    """The reply to a request that failed."""
    failure = {"error": error.message, "hint": error.hint, "usage": isinstance(error, UsageError)}
    return encode({"version": VERSION, "ok": False, **failure})


def decode_reply(line: bytes) -> object:
    """The result in a reply. Raises EbphError for a failure, and ValueError for invalid JSON."""
    reply = ujson.loads(line)
    if not reply["ok"]:
        raise (UsageError if reply["usage"] else EbphError)(reply["error"], reply["hint"])
    return reply["result"]
