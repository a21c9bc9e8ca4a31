"""What travels on the socket: one JSON object a line, each way."""

import ujson

from ebph.errors import EbphError, UsageError

VERSION = 1


def encode(value: object) -> bytes:
    """One line of JSON, in printable ASCII."""
    text = ujson.dumps(value, ensure_ascii=True, escape_forward_slashes=False)
    return text.replace("\x7f", "\\u007f").encode() + b"\n"


def encode_result(result: object) -> bytes:
    """The reply to a request that succeeded."""
    return encode({"version": VERSION, "ok": True, "result": result})


def encode_failure(error: EbphError) -> bytes:
    """The reply to a request that failed."""
    failure = {"error": error.message, "hint": error.hint, "usage": isinstance(error, UsageError)}
    return encode({"version": VERSION, "ok": False, **failure})


def decode_reply(line: bytes) -> object:
    """The result in a reply. A failure raises EbphError, and what is no reply ValueError."""
    reply = ujson.loads(line)
    if not reply["ok"]:
        raise (UsageError if reply["usage"] else EbphError)(reply["error"], reply["hint"])
    return reply["result"]
