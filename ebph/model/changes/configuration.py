"""What a file of settings names. Its syntax is unknown, so this finds paths, peers and words."""

import re
from typing import NamedTuple

from ebph.model.baselines.patterns.folders import is_system

MAX_BYTES = 256 << 10
"""Of a longer file, only the beginning is read."""
MAX_PATHS = 512

_COMMENT = re.compile(r"^[ \t]*(?:[#;]|//).*|[ \t]#.*", re.MULTILINE)
_PATH = re.compile(r"(?<![\w./*$}-])(?!//\w)/[\w.+@/-]++([*?\[{$%]?)")
_HOST = r"\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f:]{2,45}\]|localhost"
_ADDRESS = re.compile(
    rf"(?<![\w.])(?:{_HOST})(?![\w.])|(?<![\w:\[])[0-9a-f]{{0,4}}+(?::[0-9a-f]{{0,4}}+){{2,7}}(?![\w:])"
)
_ENDPOINT = re.compile(rf"(?<![\w.])({_HOST}|\*)\]?[:#](\d{{1,5}})\b")
_PORT_SETTING = re.compile(
    r"(?:(?<![a-z])(?:ports?|listen|bind)(?![a-z])\W{1,8}|^(?=\d+[ \t]+inet\b))(\d{2,5})(?![\w.])",
    re.MULTILINE,
)
_WORD = re.compile(r"\w[\w.+-]*+")
_NUMBER = re.compile(r"[\d.]+|(?=.*\d)[0-9a-fA-F]+")
_LOOPBACK = "127.0.0.1", "[::1]"
_ANY = "0.0.0.0", "[::]"


class Mentions(NamedTuple):
    """What a file of settings names outside its comments."""

    paths: frozenset[str] = frozenset()
    addresses: frozenset[str] = frozenset()
    endpoints: frozenset[tuple[str, str]] = frozenset()
    ports: frozenset[str] = frozenset()
    """The ports that are set apart from any address."""
    words: frozenset[str] = frozenset()

    def has_folder_of(self, path: str) -> bool:
        """Whether it names a folder that a path is in, other than one such as /etc or /srv."""
        while path := path.rpartition("/")[0]:
            if path in self.paths and not is_system(path):
                return True
        return False

    def has_endpoint(self, address: str, port: str, *, is_listener: bool) -> bool:
        """Whether it names a port, with its address or else as one of this host's."""
        is_local = address in _LOOPBACK or (is_listener and address in _ANY)
        if (address, port) in self.endpoints or (is_local and ("*", port) in self.endpoints):
            return True
        return port in self.ports and (is_listener or is_local or address in self.addresses)


def words_in(text: str) -> frozenset[str]:
    """The words of some settings or of a command, without numbers, addresses and comments."""
    return frozenset(
        it for it in _WORD.findall(_COMMENT.sub("", text)) if not _NUMBER.fullmatch(it)
    )


def _spellings(host: str) -> tuple[str, ...]:
    if host == "localhost":
        return _LOOPBACK
    return (f"[{host}]" if ":" in host and not host.startswith("[") else host,)


def _path(found: re.Match[str]) -> str:
    """A path, or if it goes on with a wildcard or a variable, the folder before that."""
    return found[0].rpartition("/")[0] if found[1] else found[0].rstrip("/")


def mentions_in(content: bytes) -> Mentions:
    """What some settings name. A script or a binary file names nothing."""
    if content.startswith(b"#!") or b"\0" in content:
        return Mentions()
    text = _COMMENT.sub("", "\n".join(content.decode("utf-8-sig", "replace").splitlines()))
    lower = text.lower()
    return Mentions(
        frozenset(list(filter(None, map(_path, _PATH.finditer(text))))[:MAX_PATHS]),
        frozenset(it for host in _ADDRESS.findall(lower) for it in _spellings(host)),
        frozenset((it, port) for host, port in _ENDPOINT.findall(lower) for it in _spellings(host)),
        frozenset(_PORT_SETTING.findall(lower)),
        words_in(text),
    )
