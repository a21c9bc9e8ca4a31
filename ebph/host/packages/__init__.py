"""What dpkg's database says of the host's files. Other package managers are not asked.

Every function here can wait for a disk, and may be called from any thread. The database is in
`DPKG_ADMINDIR`, as for dpkg itself, or else in /var/lib/dpkg.
"""

import os
from functools import lru_cache
from pathlib import Path

from ebph.host.packages.checksums import Provenance, trace
from ebph.host.packages.installs import Install, Installs
from ebph.host.packages.lists import FileLists
from ebph.host.packages.records import Records

__all__ = ["Install", "Provenance", "has_database", "is_packaged", "provenance", "recent_installs"]

_DEFAULT_FOLDER = "/var/lib/dpkg"


class _Database:
    """The readers of one database, each with its cache."""

    def __init__(self, name: str | Path) -> None:
        self.folder = Path(os.path.realpath(name))
        self.lists = FileLists(self.folder)
        self.records = Records(self.folder)
        self.installs = Installs(self.folder, self.records)


_database_in = lru_cache(maxsize=1)(_Database)


def _database(folder: Path | None) -> _Database:
    return _database_in(folder or os.environ.get("DPKG_ADMINDIR") or _DEFAULT_FOLDER)


def _can_be_listed(path: str) -> bool:
    return path.startswith("/") and "\n" not in path and "\0" not in path


def has_database(database: Path | None = None) -> bool:
    """Whether dpkg knows any package. If not, that none owns a file says nothing about it."""
    return bool(_database(database).records.current())


def is_packaged(path: str, database: Path | None = None) -> bool:
    """Whether a package owns an absolute path of the host. Its content is not looked at."""
    return _can_be_listed(path) and _database(database).lists.owns(path)


def provenance(
    path: str, database: Path | None = None, *, sha256: str | None = None
) -> Provenance | None:
    """The package that owns an absolute path of the host, and whether the file is as shipped.

    With `sha256`, the question is about that content: if the file has another, `intact` is None.
    """
    if not _can_be_listed(path):
        return None
    found = _database(database)
    return trace(path, sha256, found.folder, found.lists, found.records)


def recent_installs(since: float, database: Path | None = None) -> list[Install]:
    """The installed packages that were unpacked at or after a time, oldest first.

    While dpkg changes nothing this costs one stat, and gives the same objects again. A package is
    left out for as long as dpkg is unpacking it.
    """
    return _database(database).installs.since(since)
