"""Fitting labelled rows of untrusted text into a given width and height."""

import unicodedata
from typing import NamedTuple

from ebph.text import CUT, printable

LABEL_WIDTH = 11
_MAX_CHARACTERS = 4096
"""A longer text is cut. This bounds the work on a text made of zero-width characters."""


class Row(NamedTuple):
    """A label with one text, which is wrapped, or with a list of items, which get a line each."""

    label: str
    items: list[str]
    most_lines: int = 1
    is_list: bool = False
    urgent_lines: int = 1
    """How many lines this row gets before any row gets its further lines."""


class Fitted(NamedTuple):
    """A row's lines, without its label, and whether nothing was cut."""

    label: str
    lines: list[str]
    is_whole: bool


def _cells(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _start(text: str, width: int) -> str:
    """The longest prefix of a text that fits in `width` terminal cells."""
    for place, character in enumerate(text):
        if (width := width - _cells(character)) < 0:
            return text[:place]
    return text


def clipped(text: str, width: int) -> str:
    """Fit a text into `width` terminal cells, by cutting out its middle if it is too long."""
    if _start(text, width) == text:
        return text
    end = _start(text[::-1], (width - len(CUT)) // 2)[::-1]
    return _start(text, width - len(CUT) - sum(map(_cells, end))) + CUT + end


def _wrapped(text: str, width: int) -> list[str]:
    lines = []
    while (line := _start(text, width)) != text:
        line = line[: line.rfind(" ") + 1] or line
        lines.append(line.rstrip())
        text = text[len(line) :]
    return [*lines, text]


def _fit_text(text: str, most: int, width: int) -> tuple[list[str], bool]:
    lines = _wrapped(text[:_MAX_CHARACTERS], width)
    if len(lines) <= most:
        return lines, len(text) <= _MAX_CHARACTERS
    if most == 1:
        return [clipped(text, width)], False
    rest = " ".join(lines[most - 1 : most + 1])
    return [*lines[: most - 1], _start(rest, width - len(CUT)) + CUT], False


def _fit_list(items: list[str], most: int, width: int) -> tuple[list[str], bool]:
    lines = [clipped(item, width) for item in items[:most]]
    if len(items) > most:
        more = f" (+{len(items) - most} more)"
        lines[-1] = clipped(items[most - 1], width - len(more)) + more
    return lines, lines == items


def fit(rows: list[Row], width: int, height: int) -> list[Fitted]:
    """Escape and fit the rows. Each gets one line, and the rest of `height` is shared evenly."""
    width -= LABEL_WIDTH

    def fitted(row: Row, most: int) -> Fitted:
        items = [printable(item) for item in row.items]
        if row.is_list:
            return Fitted(row.label, *_fit_list(items, most, width))
        return Fitted(row.label, *_fit_text(items[0], most, width))

    wanted = [len(fitted(row, row.most_lines).lines) for row in rows]
    claims = sorted(
        (line >= row.urgent_lines, line, place)
        for place, row in enumerate(rows)
        for line in range(1, wanted[place])
    )
    granted = [place for *_, place in claims[: max(height - len(rows), 0)]]
    return [fitted(row, 1 + granted.count(place)) for place, row in enumerate(rows)]


def labelled(label: str, lines: list[str]) -> list[str]:
    """Lines in a column to the right of their label."""
    labels = [f"{label}:", *[""] * (len(lines) - 1)]
    return [f"{start:<{LABEL_WIDTH}}{line}" for start, line in zip(labels, lines, strict=True)]
