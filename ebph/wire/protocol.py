"""What travels on the socket: one JSON object a line, each way."""

from typing import Any

import ujson

from ebph.errors import UsageError

VERSION = 1
MAX_REQUEST_BYTES = 65536

Json = dict[str, Any]

PROFILE_COMMANDS = {
    "normalize": "make a profile normal now, with all that it has learnt",
    "tolerize": "return a profile to training",
    "sensitize": "forget what a profile has learnt since it became normal",
    "reset": "empty a profile",
    "delete": "remove a profile and its file",
    "lock": "keep a profile normal: it learns nothing and no limit ends it",
    "unlock": "return a locked profile to normal",
}


def encode(value: object) -> bytes:
    """One line of JSON, in printable ASCII."""
    text = ujson.dumps(value, ensure_ascii=True, escape_forward_slashes=False)
    return text.replace("\x7f", "\\u007f").encode() + b"\n"


def parse_request(line: bytes) -> Json:
    """A request, checked as far as all commands agree."""
    example = f'Send one JSON object a line, such as {{"version": {VERSION}, "command": "status"}}.'
    try:
        request = ujson.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise UsageError("the request is not JSON", example) from None
    if not isinstance(request, dict) or not isinstance(request.get("command"), str):
        raise UsageError("the request names no command", example)
    if type(request.get("version")) is not int or request["version"] != VERSION:
        raise UsageError(f"the request's version is not {VERSION}", example)
    return request
