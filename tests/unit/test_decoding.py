"""The decoder that checks requests, imports and stored values."""

import contextlib
import enum
import json
from dataclasses import asdict, dataclass
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.decoding import From, InvalidError, Seconds, decode, length


class Colour(enum.StrEnum):
    RED = "red"


class Point(NamedTuple):
    x: int
    label: str = ""


class Shape(TypedDict):
    kind: Literal["line", "ring"]
    points: Annotated[list[Point], length(1, 2)]
    number: NotRequired[Annotated[int, From(str, int, "digits")]]


@dataclass
class Drawing:
    shapes: dict[str, Shape]
    colour: Colour | None
    when: Seconds
    tags: tuple[str, ...]
    size: tuple[int, bool]


FIELDS = {
    "shapes": {"a": {"kind": "line", "points": [[1], [2, "b"]], "number": "7", "more": 1}},
    "colour": "red",
    "when": 1.5,
    "tags": ["x"],
    "size": [1, True],
}
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "red"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["kind", "a"]), inner)
)


def test_it_builds_the_type():
    shape = {"kind": "line", "points": [Point(1), Point(2, "b")], "number": 7}
    drawing = decode(Drawing, FIELDS)
    assert drawing == Drawing({"a": shape}, Colour.RED, 1.5, ("x",), (1, True))
    assert (type(drawing.colour), type(drawing.shapes["a"]["points"][0])) == (Colour, Point)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"when": float("nan")}, "field when is not valid: it is not a number"),
        ({"when": 1e18}, "field when is not valid: it is not a number from"),
        ({"when": True}, "field when"),
        ({"size": [True, True]}, "field size is not valid: it is not a whole number"),
        ({"size": [-1, True]}, "field size"),
        ({"size": [1]}, "it is not a list of 2"),
        ({"tags": "x"}, "field tags is not valid: it is not a list"),
        ({"colour": []}, "it is not one of red"),
        ({"shapes": {"a": {"kind": "line"}}}, "field shapes.points is not valid: it is not there"),
        ({"shapes": {"a": {"kind": "line", "points": []}}}, "it is not 1 to 2 items long"),
        ({"shapes": {"a": {"kind": "line", "points": [[1]], "number": "x"}}}, "it is not digits"),
    ],
)
def test_an_error_names_the_field_and_what_was_expected(change, message):
    with pytest.raises(InvalidError, match=message):
        decode(Drawing, FIELDS | change)


@given(st.sampled_from(sorted(FIELDS)), values)
def test_any_value_is_refused_or_can_be_written_as_json(name, value):
    with contextlib.suppress(InvalidError):
        assert json.dumps(asdict(decode(Drawing, FIELDS | {name: value})), allow_nan=False)
