"""Formatting: escaping untrusted names, and showing times, counts and lists."""

import re
import time
from collections.abc import Callable

CUT = "..."
"""Marks where text has been cut out."""
_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
_CUT_END = re.compile(r"(\\(x[0-9a-f]?|u[0-9a-f]{0,3}|U[0-9a-f]{0,7})?)?\.\.\.\Z")
"""Matches the end of a truncated name, including an escape that was cut in the middle."""


def _escape(character: str) -> str:
    point = ord(character)
    if 0xDC80 <= point <= 0xDCFF:  # a byte that was not UTF-8
        return f"\\x{point - 0xDC00:02x}"
    if point < 0x80:
        return f"\\x{point:02x}"
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"


def printable(text: str) -> str:
    """Escape text so that it stays on one line, and cannot control a terminal or reorder text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else _escape(each) for each in text)


def valid_unicode(text: str) -> str:
    """A name for JSON: bytes that were not UTF-8 are escaped, and the rest is kept."""
    if text.isascii():
        return text
    return "".join(_escape(each) if "\ud800" <= each <= "\udfff" else each for each in text)


def unescaped(shown: str) -> str:
    """The inverse of `printable`. Unescaping one name is quicker than escaping every candidate."""

    def character(escape: re.Match[str]) -> str:
        point = int(escape[1][1:], 16)
        return (
            bytes([point]).decode(errors="surrogateescape") if escape[1][0] == "x" else chr(point)
        )

    return _ESCAPE.sub(character, shown)


def shown_as(shown: str) -> Callable[[str], bool]:
    """A function that matches names against `shown`, which may be escaped and truncated."""
    names, start = (shown, unescaped(shown)), _CUT_END.sub("", shown)
    starts = (start, unescaped(start)) if start not in ("", shown) else ()
    return lambda name: name in names or name.startswith(starts)


def shortened(text: str, most: int) -> str:
    """Truncate text to `most` characters, ending in CUT if anything was removed."""
    return text if len(text) <= most else text[: most - len(CUT)] + CUT


def shortened_path(path: str, most: int) -> str:
    """Truncate a path to `most` characters, beginning with CUT if anything was removed."""
    return path if len(path) <= most else CUT + path[len(CUT) - most :]


def counted(count: int, one: str, several: str = "") -> str:
    """A number with its noun, such as `1 program` or `1,200 programs`."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def local_minute(seconds: float) -> str:
    """A moment in the local time zone, to the minute."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def local_time(seconds: float) -> str:
    """A moment in the local time zone, to the second."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def duration(seconds: float) -> str:
    """A length of time as the settings spell it, such as `1d12h`."""
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    text = ""
    for unit, size in _UNITS.items():
        count, whole = divmod(whole, size)
        text += f"{count}{unit}" if count else ""
    return text + (f"{milliseconds}ms" if milliseconds else "") or "0s"


def roughly(seconds: float) -> str:
    """A length of time in its largest fitting unit, such as `9 days`."""
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} seconds" if round(seconds) != 1 else "1 second"


def unit_seconds(unit: str) -> float:
    """The length of one of the units that `duration` writes."""
    return 0.001 if unit == "ms" else _UNITS[unit]


def amount(count: int) -> str:
    """A count in short form, such as `2,024` or `41 M`."""
    for size, unit in ((10**9, "G"), (10**6, "M")):
        if count >= size:
            return f"{count / size:.{count < 10 * size:d}f} {unit}"
    return f"{count:,}"


def listing(words: list[str], most: int = 4, *, others: int = 0, is_cut: bool = False) -> str:
    """Words as a phrase: `a, b and c`, or `a, b, c, d and 3 more`.

    `others` counts further items that are not in `words`. `is_cut` means that there are even more,
    and that their number is unknown.
    """
    more = max(len(words) - most, 0) + others
    rest = f"{'over ' if is_cut else ''}{more} more"
    *head, last = [*words[:most], rest] if more else words
    return f"{', '.join(head)} and {last}" if head else last
