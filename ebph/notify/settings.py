"""notify.toml: the receivers and the heartbeat.

URLs and headers are secrets, so an error names a line and a setting, but never a value.
"""

import dataclasses
import difflib
import email.utils
import functools
import hashlib
import os
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from ebph.errors import UnfitError, UsageError, reason
from ebph.model.incident import SEVERITIES, Severity
from ebph.notify import urls
from ebph.settings import kinds, toml
from ebph.settings.kinds import Kind
from ebph.wire.notifications import MAX_RECEIVERS

Format = Literal["ebph", "falco", "ocsf"]
_EXAMPLE = 'Write [[to]], and below it a line such as url = "mailto:root".'
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_RECEIVER_START = re.compile(r"\s*\[+\s*[\"']?to[\"']?\s*\]", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, repr=False)
class Receiver:
    """One `[[to]]`, or one address of a `mailto:` that has several."""

    url: str
    name: str
    line: int
    severity: Severity = "medium"
    format: Format = "ebph"
    digest: bool = True
    report: bool = False
    headers: Mapping[str, str] = dataclasses.field(default_factory=dict)
    smtp: str | None = None
    sender: str | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None

    @functools.cached_property
    def key(self) -> str:
        """What the daemon knows it by."""
        parts = self.url, self.smtp, self.format, sorted(self.headers.items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclasses.dataclass(frozen=True, repr=False)
class NotifySettings:
    """All of notify.toml."""

    receivers: list[Receiver]
    host: str
    heartbeat: Receiver | None
    heartbeat_interval: float


def _text(check: Callable[[str], object], expected: str) -> Kind:
    def parse(value: object) -> str:
        if not (isinstance(value, str) and value.strip().isprintable() and check(value.strip())):
            raise ValueError
        return value.strip()

    return Kind(expected, parse)


def _headers(value: object) -> dict[str, str]:
    if not (isinstance(value, dict) and all(map(_HEADER_NAME.fullmatch, value))):
        raise ValueError
    return {name: _text(str.isascii, "").parse(text) for name, text in value.items()}


_NAME = _text(lambda it: 0 < len(it) <= 64 and "://" not in it, "a name of 1 to 64 characters")
_FILE = _text(bool, "the path of a PEM file")
_OF_FILE = {
    "host": _NAME,
    "heartbeat": _text(urls.is_web, "an http:// or https:// URL"),
    "heartbeat_interval": kinds.time_span(0.1, 86400),
    "ca_file": _FILE,
    "to": Kind("a [[to]] for each receiver", lambda it: it if isinstance(it, list) else [it]),
}
_OF_RECEIVER = {
    "url": _text(urls.transport_of, "mailto:ADDRESS, an https:// URL, or a URL of Apprise"),
    "name": _NAME,
    "severity": kinds.one_of(*SEVERITIES),
    "format": kinds.one_of("ebph", "falco", "ocsf"),
    "digest": kinds.SWITCH,
    "report": kinds.SWITCH,
    "headers": Kind('a table of ASCII texts, as in { Authorization = "Bearer ..." }', _headers),
    "smtp": _text(urls.is_smtp, "smtp://USER:PASSWORD@HOST:PORT, or smtps:// or smtp+plain://"),
    "from": _text(lambda it: urls.is_address(email.utils.parseaddr(it)[1]), "one mail address"),
    "ca_file": _FILE,
    "cert_file": _FILE,
}
_ONLY_FOR: dict[str, tuple[urls.Transport, ...]] = {
    **dict.fromkeys(("format", "headers"), ("webhook",)),
    **dict.fromkeys(("smtp", "from"), ("mail",)),
    **dict.fromkeys(("ca_file", "cert_file"), ("webhook", "mail")),
}
_URLS: dict[urls.Transport, str] = {"webhook": "an http(s):// URL", "mail": "a mailto: address"}


class _Table:
    """The checked values of one table of the file, which begins at the line `start`."""

    def __init__(self, given: object, known: Mapping[str, Kind], lines: list[str], start: int):
        self.start, self._lines = start, lines
        self.values: dict[str, Any] = {}
        if not isinstance(given, dict):
            raise self.error("to", "this is not a table", _EXAMPLE)
        for spelling, value in given.items():
            name = spelling.strip().lower().replace("-", "_")
            if name not in known:
                raise self.error(spelling, "this setting is unknown here", _advice(name, known))
            if name in self.values:
                raise self.error(spelling, f"{name} is set twice", "Remove one of them.")
            try:
                self.values[name] = known[name].parse(value)
            except (ValueError, OverflowError):
                hint = f"Give {known[name].expected}."
                raise self.error(spelling, f"{name} is not valid", hint) from None

    def line_of(self, name: str) -> int:
        """The line that sets a name, or else the table's first. tomllib keeps no positions."""
        word = re.escape(name).replace("_", "[-_]")
        pattern = re.compile(rf"(^|[\[{{,.])\s*[\"']?{word}[\"']?\s*[=.\]]", re.IGNORECASE)
        numbered = list(enumerate(self._lines, 1))[self.start - 1 :]
        found = (n for n, it in numbered if not it.lstrip().startswith("#") and pattern.search(it))
        return next(found, self.start)

    def error(self, name: str, problem: str, hint: str) -> UsageError:
        """An error at the line that sets a name."""
        return UsageError(f"line {self.line_of(name)}: {problem}", hint)

    def file(self, name: str, folder: Path) -> Path | None:
        """A setting that is a path, which may be relative to the settings file."""
        return folder / self.values[name] if name in self.values else None


def _advice(name: str, known: Mapping[str, Kind]) -> str:
    if name in _OF_FILE:
        return f"Put {name} above the first [[to]]."
    if name in _OF_RECEIVER:
        return f"Put {name} below a line [[to]]."
    close = difflib.get_close_matches(name[:80], known, n=1)
    return f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(known)}."


def _receivers(table: _Table, number: int, top: _Table, folder: Path) -> Iterator[Receiver]:
    values = dict(table.values)
    if "url" not in values:
        raise UsageError(f"line {table.start}: this receiver has no url", _EXAMPLE)
    url, transport = values.pop("url"), urls.transport_of(table.values["url"])
    if urls.is_smtp(url):
        hint = 'Write url = "mailto:ADDRESS", and this server as smtp = "smtp://...".'
        raise table.error("url", "a mail server is not a receiver", hint)
    for name in values.keys() & _ONLY_FOR.keys():
        if transport not in _ONLY_FOR[name]:
            needs = " or ".join(_URLS[it] for it in _ONLY_FOR[name])
            raise table.error(name, f"{name} does not apply to this url", f"It is for {needs}.")
    name = values.pop("name", f"receiver {number}")
    values["sender"] = values.pop("from", None)
    values["ca_file"] = table.file("ca_file", folder) or top.file("ca_file", folder)
    values["cert_file"] = table.file("cert_file", folder)
    each = [f"mailto:{it}" for it in urls.addresses(url)] if transport == "mail" else [url]
    for place, own_url in enumerate(each, 1):
        own_name = f"{name}, address {place}" if len(each) > 1 else name
        yield Receiver(own_url, own_name, table.line_of("url"), **values)


def parse(content: bytes, folder: Path) -> NotifySettings:
    """The settings in the content of a file in `folder`. Raises UsageError."""
    text = toml.text_of(content)
    lines = text.split("\n")
    given = toml.parse(text, 'Put quotes around text, as in url = "mailto:root".')
    top, receivers = _Table(given, _OF_FILE, lines, 1), dict[str, Receiver]()
    starts = (number for number, line in enumerate(lines, 1) if _RECEIVER_START.match(line))
    for number, entry in enumerate(top.values.get("to", ()), 1):
        table = _Table(entry, _OF_RECEIVER, lines, next(starts, None) or top.line_of("to"))
        for receiver in _receivers(table, number, top, folder):
            if (same := receivers.setdefault(receiver.key, receiver)) is not receiver:
                problem = f"this receiver is also on line {same.line}"
                raise table.error("url", problem, "Remove one of them.")
            if len(receivers) > MAX_RECEIVERS:
                problem = f"there are more than {MAX_RECEIVERS} receivers"
                raise table.error("url", problem, "Use a mailing list, or a relay.")
    heartbeat = None
    if url := top.values.get("heartbeat"):
        line, ca_file = top.line_of("heartbeat"), top.file("ca_file", folder)
        heartbeat = Receiver(url, "the heartbeat", line, ca_file=ca_file)
    if not (receivers or heartbeat):
        raise UsageError("it names no receiver", _EXAMPLE)
    host = top.values.get("host") or os.environ.get("EBPH_NODE") or socket.gethostname()
    interval = top.values.get("heartbeat_interval", 60)
    return NotifySettings(list(receivers.values()), host, heartbeat, interval)


def read(path: Path) -> NotifySettings:
    """The settings in a file that only its owner may use. Raises UnfitError."""
    try:
        toml.check_is_regular(path)
        with path.open("rb") as stream:
            settings = parse(stream.read(toml.MAX_FILE_BYTES + 1), path.parent)
            if os.fstat(stream.fileno()).st_mode & 0o066:
                problem = "other users may read or change it, and its URLs are secrets"
                raise UsageError(problem, f"Run `chmod 600 {path}`.")
    except OSError as error:
        hint = _EXAMPLE if isinstance(error, FileNotFoundError) else "Try sudo."
        raise UnfitError(f"cannot read {path}: {reason(error)}", hint) from None
    except UsageError as error:
        raise UnfitError(f"{path}: {error.message}", error.hint) from None
    return settings
