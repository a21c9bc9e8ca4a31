"""The one decoder: checks a value that was parsed from JSON against a type, and builds that type.

It checks requests, imported files and stored values. These types are understood:

- `str`, `bool`, `None`, `int` (from 0 to 2**64 - 1), `float` (finite) and `object` (anything)
- a `Literal`, an `Enum`, and `T | None`
- `list`, `set` and `tuple`, from a JSON list; `dict`, from an object
- a `NamedTuple`, from a list, which may end before the fields that have a default
- a `TypedDict` or a dataclass, from an object. Fields that the type does not have are dropped.
- `Annotated[T, ...]`, with `Rule`s that the value must meet, or a `From` that converts it
"""

import enum
import functools
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypeVar, overload

_Value = TypeVar("_Value")
_Decoder = Callable[[Any], Any]


class InvalidError(ValueError):
    """A value does not have its type. `expected` completes the phrase `it is not ...`."""

    def __init__(self, expected: str, *fields: str) -> None:
        super().__init__()
        self.expected = expected
        self.fields = list(fields)
        """The fields that lead to the value, outermost first."""

    def __str__(self) -> str:
        subject = f"its field {'.'.join(self.fields)}" if self.fields else "its content"
        return f"{subject} is not valid: it is not {self.expected}"


class Rule(NamedTuple):
    """An extra condition on a value. `expected` describes a valid value, for error messages."""

    expected: str
    holds: Callable[[Any], object]


class From(NamedTuple):
    """Says that a value is stored as another type. `convert` may raise ValueError or KeyError."""

    stored: Any
    convert: Callable[[Any], Any]
    expected: str


def between(least: float, most: float) -> Rule:
    """The rule that a number is within a range."""
    return Rule(f"a number from {least:,} to {most:,}", lambda value: least <= value <= most)


def length(least: int, most: int, of: str = "items") -> Rule:
    """The rule for the length of a text or a list."""
    return Rule(f"{least:,} to {most:,} {of} long", lambda value: least <= len(value) <= most)


Seconds = Annotated[float, between(-(1 << 37), 1 << 37)]
"""A time or a duration, within the range that the `time` module accepts."""
Count = Annotated[int, between(0, (1 << 63) - 1)]


@overload
def decode(kind: type[_Value], value: object) -> _Value: ...
@overload
def decode(kind: object, value: object) -> Any: ...
def decode(kind: object, value: object) -> Any:
    """Convert a parsed value to the given type. Raise InvalidError if it does not fit."""
    return _decoder(kind)(value)


def _exactly(kind: type, expected: str) -> _Decoder:
    def check(value: object) -> object:
        if type(value) is not kind:
            raise InvalidError(expected)
        return value

    return check


def _whole_number(value: object) -> int:
    if type(value) is not int or not 0 <= value < 1 << 64:
        raise InvalidError("a whole number")
    return value


def _number(value: Any) -> Any:
    if type(value) not in (int, float) or not abs(value) < 1 << 64:
        raise InvalidError("a number")
    return value


def _list(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        raise InvalidError("a list")
    return value


_object = _exactly(dict, "an object")
_SIMPLE: dict[object, _Decoder] = {
    str: _exactly(str, "a text"),
    bool: _exactly(bool, "true or false"),
    int: _whole_number,
    float: _number,
    object: lambda value: value,
}


@functools.cache
def _decoder(kind: Any) -> _Decoder:
    """The function that decodes one type. Each is built once."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in _SIMPLE:
        return _SIMPLE[kind]
    if origin is Annotated:
        return _annotated(*arguments)
    if origin is NotRequired:
        return _decoder(*arguments)
    if origin is Literal:
        return _choice({it: it for it in arguments})
    if origin in (typing.Union, types.UnionType):
        [present] = [_decoder(it) for it in arguments if it is not types.NoneType]
        return lambda value: None if value is None else present(value)
    if origin is tuple and arguments[-1] is not Ellipsis:
        return _row(lambda *items: items, list(map(_decoder, arguments)), len(arguments))
    if origin in (list, set, tuple):
        item = _decoder(arguments[0])
        return lambda value: origin(map(item, _list(value)))
    if origin is dict:
        key, item = map(_decoder, arguments)
        return lambda value: {key(name): item(it) for name, it in _object(value).items()}
    if issubclass(kind, enum.Enum):
        return _choice({it.value: it for it in kind})
    return _class(kind)


def _class(kind: Any) -> _Decoder:
    hints = typing.get_type_hints(kind, include_extras=True)
    fields = {name: _decoder(hint) for name, hint in hints.items()}
    if typing.is_typeddict(kind):
        return _record(fields, kind.__required_keys__)
    if issubclass(kind, tuple):
        return _row(kind, list(fields.values()), len(fields) - len(kind._field_defaults))
    record = _record(fields, required=fields)
    return lambda value: kind(**record(value))


def _choice(choices: dict[str, object]) -> _Decoder:
    def choose(value: object) -> object:
        if not isinstance(value, str) or value not in choices:
            raise InvalidError(f"one of {', '.join(choices)}")
        return choices[value]

    return choose


def _annotated(kind: object, *notes: Rule | From) -> _Decoder:
    first = _decoder(notes[0].stored if isinstance(notes[0], From) else kind)

    def check(value: object) -> object:
        value = first(value)
        for note in notes:
            if isinstance(note, From):
                try:
                    value = note.convert(value)
                except (ValueError, KeyError):
                    raise InvalidError(note.expected) from None
            elif not note.holds(value):
                raise InvalidError(note.expected)
        return value

    return check


def _row(build: Callable[..., object], items: list[_Decoder], required: int) -> _Decoder:
    def decode_row(value: Any) -> object:
        if not required <= len(_list(value)) <= len(items):
            raise InvalidError(f"a list of {len(items)}")
        return build(*[item(it) for item, it in zip(items, value, strict=False)])

    return decode_row


def _record(fields: dict[str, _Decoder], required: typing.Container[str]) -> _Decoder:
    def decode_record(value: Any) -> dict[str, object]:
        given, record = _object(value), {}
        for name, field in fields.items():
            if name in given:
                try:
                    record[name] = field(given[name])
                except InvalidError as error:
                    error.fields.insert(0, name)
                    raise
            elif name in required:
                raise InvalidError("there", name)
        return record

    return decode_record
