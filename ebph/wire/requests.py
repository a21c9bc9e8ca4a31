"""A request and its arguments. Nothing in one is trusted until a function here has checked it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, cast, overload

import ujson

from ebph.decoding import InvalidError, Rule, decode
from ebph.errors import UsageError
from ebph.model.baselines.access import Kind
from ebph.model.state import Response
from ebph.wire.protocol import VERSION

MAX_REQUEST_BYTES = 65536
"""A longer request gets an error, and its connection is closed."""
MAX_REQUEST_DEPTH = 32
"""A request whose lists and objects are nested more deeply gets an error."""
MAX_NAME_CHARACTERS = 8192
TARGET_ARGUMENTS = "path", "key", "tid"

Request = Mapping[str, object]

_Value = TypeVar("_Value")
_WITHOUT_NUL = Rule("free of NUL", lambda text: "\0" not in text)
_Name = Annotated[
    str,
    Rule(
        f"a name of 1 to {MAX_NAME_CHARACTERS:,} characters",
        lambda text: 0 < len(text) <= MAX_NAME_CHARACTERS,
    ),
    _WITHOUT_NUL,
]
_Path = Annotated[
    object,
    Rule("an absolute path", lambda it: type(it) is str and it.startswith("/") and "\0" not in it),
]
_Digits = Annotated[object, Rule("a whole number", lambda it: re.fullmatch("[0-9]{1,20}", str(it)))]


def _depth(value: object) -> int:
    """How deeply lists and objects are nested.

    Too deep a value would overflow `str` in an error.
    """
    depth, level = 0, [value]
    while nested := [each for each in level if isinstance(each, list | dict)]:
        level = [it for each in nested for it in (each.values() if type(each) is dict else each)]
        depth += 1
    return depth


def parse_request(line: bytes) -> Request:
    """Parse a request, and check that it has a command and the right version."""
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


@overload
def argument(request: Request, name: str, kind: type[_Value], hint: str = "") -> _Value: ...
@overload
def argument(request: Request, name: str, kind: object, hint: str = "") -> Any: ...
def argument(request: Request, name: str, kind: object, hint: str = "") -> Any:
    """Decode an argument as a type, or raise UsageError. A missing argument counts as None."""
    try:
        return decode(kind, value := request.get(name))
    except InvalidError as error:
        problem = "is missing" if value is None else f"{str(value)[:80]!r} is not {error.expected}"
        raise UsageError(f"{name} {problem}", hint or "Nothing was changed.") from None


def switch(request: Request, name: str) -> bool:
    """An optional argument that is true or false."""
    return bool(argument(request, name, bool | None))


def name(request: Request, argument_name: str) -> str | None:
    """An optional argument that names a program or a workload."""
    return cast(str | None, argument(request, argument_name, _Name | None))


def whole_number(request: Request, name: str, listed_by: str = "ebph-ps") -> int:
    """An argument, given as a number or as its digits. An error points to `listed_by`."""
    return int(str(argument(request, name, _Digits, f"See `{listed_by}`.")))


def absolute_path(value: object) -> str:
    """An argument that names a file."""
    return str(argument({"the path": value}, "the path", _Path, "Begin it with /."))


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
    return argument({"the workload": value}, "the workload", _Name, "See `ebph-ps -w`.")


def workload_target(request: Request) -> str:
    """The workload that a request names as its one target."""
    if request.get("all") is True or not request.keys().isdisjoint(TARGET_ARGUMENTS):
        raise UsageError("a TARGET is needed, and only one", "Give the workload alone.")
    return workload_name(request.get("workload"))


def entry(request: Request) -> tuple[Kind, str]:
    """The kind and the object of a baseline's entry."""
    hint = "Give a path, a socket or a privilege."
    return argument(request, "kind", Kind), argument(request, "object", str, hint)


def response_mode(request: Request) -> Response:
    """The `mode` of a request."""
    return argument(request, "mode", Response)
