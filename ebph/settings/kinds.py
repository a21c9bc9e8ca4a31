"""The kinds of value that a setting can have."""

import dataclasses
import ipaddress
import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

from ebph.errors import UsageError
from ebph.text import duration, unit_seconds

# A list with more items than its limit is refused.
MAX_PATTERNS = 1000
_MAX_FOLDERS = 16
_MAX_REDACTIONS = 100
_REDACTION = re.compile(r"(?=.*\w)[\w.*-]{1,64}")
_TEN_YEARS = 3650 * 86400
_DURATION_PART = re.compile(r"\s*(\d{1,12}(?:\.\d{1,9})?)\s*(ms|[wdhms])", re.ASCII)


@dataclasses.dataclass(frozen=True)
class Kind:
    """How a setting is read from TOML or the command line, and shown again."""

    expected: str
    parse: Callable[[object], Any]
    show: Callable[[Any], object] = lambda value: value
    max_items: int = 0
    """How many items a list can have; 0 for a setting that is no list."""

    def checked(self, name: str, value: object) -> Any:
        """Parse a value, or raise a UsageError that says what the setting accepts."""
        try:
            return self.parse(value)
        except (ValueError, OverflowError, RecursionError):
            hint = f"Give {self.expected}."
            if self.max_items and str(value).startswith(("+", "['+")):
                hint += f" To add to the list, set {name.partition('.')[0]}.add, with no +."
            raise UsageError(f"{name} cannot be {str(value)[:80]!r}", hint) from None


def _number(value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError
    if not low <= float(value) <= high:
        raise ValueError
    return float(value)


def whole(low: int, high: int) -> Kind:
    """A whole number in a range."""

    def parse(value: object) -> int:
        number = _number(value, low, high)
        if not number.is_integer():
            raise ValueError
        return int(number)

    return Kind(f"a whole number from {low} to {high}", parse)


def decimal(low: int, high: int) -> Kind:
    """A number in a range, to three places."""
    return Kind(
        f"a number from {low} to {high}",
        lambda value: round(_number(value, low, high), 3),
        lambda value: int(value) if value == int(value) else value,
    )


def time_span(low: float, high: float = _TEN_YEARS) -> Kind:
    """A length of time: seconds, or text such as `1d12h`."""

    def parse(value: object) -> float:
        text = str(value).strip().lower()
        if isinstance(value, str) and text and not _DURATION_PART.sub("", text):
            parts = _DURATION_PART.findall(text)
            value = sum(float(amount) * unit_seconds(unit) for amount, unit in parts)
        return round(_number(value, low, high), 3)

    most = "3650d" if high == _TEN_YEARS else duration(high)
    return Kind(f"a time such as 3s, 10m or 1d12h, from {duration(low)} to {most}", parse, duration)


def _choice(meanings: Mapping[str, object], expected: str) -> Kind:
    def parse(value: object) -> object:
        word = str(value).strip().lower()
        if word not in meanings:
            raise ValueError
        return meanings[word]

    return Kind(expected, parse)


def one_of(*words: str) -> Kind:
    """One of some words, in any case."""
    return _choice({word: word for word in words}, " or ".join(words))


def list_of(
    parse_item: Callable[[object], object], expected: str, most: int = MAX_PATTERNS
) -> Kind:
    """A TOML list, or items with commas between them."""

    def parse(value: object) -> tuple[object, ...]:
        if isinstance(value, str) and value.lstrip().startswith("["):
            value = tomllib.loads(f"list = {value}")["list"]
        elif isinstance(value, str):
            value = [item.strip() for item in value.split(",") if item.strip()]
        if not isinstance(value, list | tuple) or len(value) > most:
            raise ValueError
        return tuple(map(parse_item, value))

    return Kind(expected, parse, list, most)


def _pattern(value: object) -> str:
    if not isinstance(value, str) or not value.startswith(("/", "*")):
        raise ValueError
    return value


def _folder(value: object) -> str:
    if not (isinstance(value, str) and value.startswith("/") and value.isprintable()):
        raise ValueError
    return value


def _redaction(value: object) -> str:
    if not isinstance(value, str) or not _REDACTION.fullmatch(value):
        raise ValueError
    return value


def split_address(text: str) -> tuple[str, int]:
    """The IP address and the port of `HOST:PORT`. Looking up a name could hang the daemon."""
    host, _, port = text.lower().removeprefix("udp://").rpartition(":")
    address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    return str(address), int(_number(int(port), 1, 65535))


def place(expected: str, *, path: bool = False, address_prefix: str | None = None) -> Kind:
    """A path or a network address, or `off`."""

    def parse(value: object) -> str:
        text = str(value).strip()
        if text.lower() in ("off", "false", ""):
            return "off"
        if not (path and text.startswith("/") and text.isprintable() and len(text) < 4096):
            if address_prefix is None or not text.lower().startswith(address_prefix):
                raise ValueError
            split_address(text)
        return text

    return Kind(f"off, or {expected}", parse)


SWITCH = _choice(
    dict.fromkeys(("true", "1", "on", "yes"), True)
    | dict.fromkeys(("false", "0", "off", "no"), False),
    "true or false",
)
PATTERNS = list_of(_pattern, f"up to {MAX_PATTERNS} path patterns that begin with / or *")
FOLDERS = list_of(_folder, f"up to {_MAX_FOLDERS} absolute paths", _MAX_FOLDERS)
REDACTIONS = list_of(
    _redaction,
    f"up to {_MAX_REDACTIONS} patterns such as --pin or corp_*, each of up to 64 letters, digits "
    "and _ . - *",
    _MAX_REDACTIONS,
)
