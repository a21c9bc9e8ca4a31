"""A request and its arguments. Nothing in one is trusted until a function here has checked it."""

from collections.abc import Mapping

import ujson

from ebph.errors import UsageError
from ebph.model.baselines.access import KINDS, Kind
from ebph.model.state import Response
from ebph.wire.protocol import VERSION

MAX_REQUEST_BYTES = 65536
MAX_REQUEST_DEPTH = 32
MAX_NAME_CHARACTERS = 8192
TARGET_ARGUMENTS = "path", "key", "tid"

Request = Mapping[str, object]


def _depth(value: object) -> int:
    """How deep lists and objects are nested. Too deep a value cannot even be put in a message."""
    depth, level = 0, [value]
    while nested := [each for each in level if isinstance(each, list | dict)]:
        level = [it for each in nested for it in (each.values() if type(each) is dict else each)]
        depth += 1
    return depth


def parse_request(line: bytes) -> Request:
    """A request from its line, with a command and the right version."""
    example = f'Send one JSON object a line, such as {{"version": {VERSION}, "command": "status"}}.'
    try:
        request = ujson.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise UsageError("the request is not JSON", example) from None
    if not isinstance(request, dict) or not isinstance(request.get("command"), str):
        raise UsageError("the request names no command", example)
    if type(request.get("version")) is not int or request["version"] != VERSION:
        raise UsageError(f"the request's version is not {VERSION}", example)
    if _depth(request) > MAX_REQUEST_DEPTH:
        raise UsageError(f"the request is nested more than {MAX_REQUEST_DEPTH} deep", example)
    return request


def whole_number(request: Request, name: str, listed_by: str = "ebph-ps") -> int:
    """An argument, given as a number or as its digits. An error points to `listed_by`."""
    text = str(request.get(name))
    if not (text.isascii() and text.isdecimal() and len(text) <= 20):
        raise UsageError(f"{name} {text[:80]!r} is not a whole number", f"See `{listed_by}`.")
    return int(text)


def absolute_path(value: object) -> str:
    """An argument that names a file."""
    if not isinstance(value, str) or not value.startswith("/") or "\0" in value:
        raise UsageError("the path is not an absolute path", "Begin it with /.")
    return value


def target(request: Request) -> tuple[str, str | int, str | None]:
    """How a request names a profile: one of TARGET_ARGUMENTS, its value, and any `comm`."""
    if "workload" in request:
        hint = "`ebph-admin baseline` shows a workload's entries, and removes them."
        raise UsageError(f"{request['command']} takes a profile, and not a workload", hint)
    given = [name for name in TARGET_ARGUMENTS if name in request]
    if len(given) != 1:
        raise UsageError("a TARGET is needed, and only one", "Give a path, a key or a tid.")
    [kind] = given
    value = absolute_path(request[kind]) if kind == "path" else whole_number(request, kind)
    return kind, value, comm if isinstance(comm := request.get("comm"), str) and comm else None


def workload_name(value: object) -> str:
    """An argument that names a workload."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME_CHARACTERS or "\0" in value:
        raise UsageError("the name of a workload is needed", "See `ebph-ps -w`.")
    return value


def workload_target(request: Request) -> str:
    """The workload that a request names as its one target."""
    if request.get("all") is True or not request.keys().isdisjoint(TARGET_ARGUMENTS):
        raise UsageError("a TARGET is needed, and only one", "Give the workload alone.")
    return workload_name(request.get("workload"))


def entry(request: Request) -> tuple[Kind, str]:
    """The kind and the object of a baseline's entry."""
    kind, text = request.get("kind"), request.get("object")
    if kind not in KINDS:
        message = f"{str(kind)[:80]!r} is not a kind of access"
        raise UsageError(message, f"The kinds are {', '.join(KINDS)}.")
    if not isinstance(text, str):
        raise UsageError("an entry needs an object", "Give a path, a socket or a privilege.")
    return kind, text


def response_mode(request: Request) -> Response:
    """The `mode` of a request."""
    if request.get("mode") not in list(Response):
        raise UsageError("the mode is not one of response", f"Give {' or '.join(Response)}.")
    return Response(str(request["mode"]))
