"""Which packages own a path, according to `dpkg-query --search`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ebph.host.packages.dpkg.query import batches, query

_MERGED = ("bin", "sbin", "lib", "lib32", "lib64", "libx32")
_PATH_MAX = 4096
_WILDCARD = r"[*?[\\]"
_DIVERSION = re.compile(
    r"^(?:local diversion|diversion by (\S+)) from: (.*)\n.*? to: (.*)$", re.MULTILINE
)
_OWNERS = re.compile(r"^(\S+(?:, \S+)*): (/.*)$", re.MULTILINE)


class Claim(NamedTuple):
    """Which package's file can be at some path, once diversions are followed."""

    names: list[str]
    """The paths under which a package would list the file."""
    owners: set[str]
    """The packages that do list it, and whose file it can be."""
    only: str | None = None
    """If the path is diverted: the one package whose file stays there."""
    but: str | None = None
    """If the path is where a diversion leads: the one package whose file does not go there."""

    def admits(self, name: str) -> bool:
        """Whether the file can belong to a package, named with or without its architecture."""
        package = name.partition(":")[0]
        return self.only in (None, package) and package != self.but


def _aliases(path: str) -> list[str]:
    """A path, and its other spelling if folders such as /bin are links into /usr."""
    short = path.removeprefix("/usr")
    folder = short[1:].partition("/")[0]
    merged = folder in _MERGED and os.path.realpath(f"/{folder}") == f"/usr/{folder}"
    return [short, f"/usr{short}"] if merged else [path]


def _can_be_listed(path: str) -> bool:
    is_plain = "\n" not in path and "\0" not in path
    return path.startswith("/") and is_plain and len(os.fsencode(path)) < _PATH_MAX


def _ask(folder: Path, names: Iterable[str]) -> str:
    """What dpkg-query prints about these paths, and perhaps about others.

    It takes a path with a wildcard character as a pattern, even if that is escaped, and scans all
    files for it. So that hostile names cost one scan in all, one pattern stands in for them.
    """
    patterns = sorted({f"*{_WILDCARD}*" if re.search(_WILDCARD, it) else it for it in names})
    return "".join(query(folder, "--search", "--", *batch) for batch in batches(patterns))


def _claim(path: str, diversions: list[tuple[str, str, str]]) -> Claim:
    aliases = _aliases(path)
    for diverter, original, moved_to in diversions:  # a local diversion has the diverter ""
        if original in aliases:
            return Claim(aliases, set(), only=diverter)
        if moved_to in aliases:
            return Claim(_aliases(original), set(), but=diverter)
    return Claim(aliases, set())


def search(folder: Path, paths: Iterable[str]) -> dict[str, Claim]:
    """The claim on each path, apart from those that no package could list."""
    paths = list(filter(_can_be_listed, paths))
    asked = {name for path in paths for name in _aliases(path)}
    text = _ask(folder, asked)
    diversions = _DIVERSION.findall(text)
    claims = {path: _claim(path, diversions) for path in paths}
    # A file that was diverted is listed under its original path.
    text += _ask(folder, {name for claim in claims.values() for name in claim.names} - asked)
    listed = {path: owners.split(", ") for owners, path in _OWNERS.findall(text)}
    for claim in claims.values():
        for name in claim.names:
            claim.owners.update(filter(claim.admits, listed.get(name, ())))
    return claims
