"""What a receiver's URL means, and which parts of it must never be shown."""

import re
from collections.abc import Iterable
from typing import Literal
from urllib.parse import unquote, urlsplit

Transport = Literal["webhook", "mail", "apprise"]

SMTP_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_ADDRESS = re.compile(r"[\w+=']([\w.+='-]*[\w+='-])?(@\w([\w.-]*\w)?)?", re.ASCII)
_SCHEME = re.compile(r"[a-z][a-z0-9+]*://", re.IGNORECASE)
_SHORTEST_SECRET = 3
_SHORTEST_TOKEN = 8
"""A shorter part is masked only as a whole word."""


def _has_host(url: str, schemes: Iterable[str]) -> bool:
    try:
        parts = urlsplit(url)
        is_whole = parts.port != 0 and parts.hostname and parts.hostname.encode("idna")
    except ValueError:
        return False
    return bool(parts.scheme in schemes and is_whole and " " not in parts.netloc)


def is_web(url: str) -> bool:
    """Whether a URL is a valid one for HTTP or HTTPS."""
    return _has_host(url, ("http", "https"))


def is_smtp(url: str) -> bool:
    """Whether a URL names a mail server. A path means that a password was not percent-encoded."""
    return _has_host(url, SMTP_PORTS) and not re.search(r"[/?#].", url.partition("://")[2])


def is_address(text: str) -> bool:
    """Whether a text is one mail address, or a local user's name."""
    return bool(_ADDRESS.fullmatch(text))


def addresses(url: str) -> list[str]:
    """The addresses of a `mailto:`."""
    return list(dict.fromkeys(it.strip() for it in url.partition(":")[2].split(",")))


def transport_of(url: str) -> Transport | None:
    """How messages reach a URL, or None if it is not valid."""
    scheme = url.partition(":")[0].lower()
    if scheme in ("http", "https"):
        return "webhook" if is_web(url) else None
    if _SCHEME.match(url):
        return "apprise"
    return "mail" if scheme == "mailto" and all(map(is_address, addresses(url))) else None


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """A server's or a library's words, without any part of some URLs and headers."""
    spellings = {it for secret in secrets for it in (secret, unquote(secret))}
    parts = {part for it in spellings for part in re.split(r"[\s/:@?&=#,]", _SCHEME.sub("", it))}
    long = sorted((it for it in parts if len(it) >= _SHORTEST_SECRET), key=len, reverse=True)
    patterns = [
        re.escape(it) if len(it) >= _SHORTEST_TOKEN else rf"(?<!\w){re.escape(it)}(?!\w)"
        for it in long
    ]
    return re.sub("|".join(patterns) or "(?!)", "***", text, flags=re.IGNORECASE)
