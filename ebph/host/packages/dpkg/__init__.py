"""dpkg, asked through `dpkg-query`. Its database is in `DPKG_ADMINDIR`, or else /var/lib/dpkg.

Three things are read from that folder directly, each with its reason beside the code: the control
files of the package that is being unpacked, the exact time of an unpacking, and the checksums.
"""

import os
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

from ebph.host.packages.dpkg.checksums import check, read_incoming
from ebph.host.packages.dpkg.installs import Installs
from ebph.host.packages.dpkg.owners import search
from ebph.host.packages.dpkg.records import Record, Records, read_control
from ebph.host.packages.files import Install, Provenance


class Database:
    """One dpkg database. ebph/host/packages/__init__.py describes the methods' results."""

    def __init__(self, name: str) -> None:
        self._folder = Path(os.path.realpath(name))
        self._records = Records(self._folder)
        self._installs = Installs(self._folder, self._records)

    def has_packages(self) -> bool:
        """Whether dpkg knows any package."""
        return bool(self._records.current())

    def packaged(self, paths: Collection[str]) -> set[str]:
        """The paths that are a package's files or its maintainer scripts."""
        if not self.has_packages():
            return set()
        # A script that ran from tmp.ci/ was some package's, even if dpkg has finished since.
        scripts = {path for path in paths if os.path.dirname(path) == f"{self._folder}/tmp.ci"}
        scripts.update(filter(self._owner_of_script, paths))
        claims = search(self._folder, set(paths) - scripts)
        return scripts | {path for path, claim in claims.items() if claim.owners}

    def provenances(self, files: Mapping[str, str | None]) -> dict[str, Provenance]:
        """The package of each file, and whether the file matches that package's checksum."""
        if not self.has_packages():
            return {}
        found = {
            path: Provenance(owner.package, owner.version, None)
            for path in files
            if (owner := self._owner_of_script(path))
        }
        # A file that is new in its package is in place before it is listed. Reading the incoming
        # package before the lists finds it in one or the other, however far dpkg has got.
        incoming = read_incoming(self._records)
        for path, claim in search(self._folder, files.keys() - found.keys()).items():
            if incoming and incoming.lists(claim):
                claim.owners.add(incoming.record.name)
            if result := check(path, files[path], claim, self._records):
                found[path] = result
        return found

    def recent_installs(self, since: float) -> list[Install]:
        """The packages that were unpacked at or after a time."""
        return self._installs.since(since)

    def _owner_of_script(self, path: str) -> Record | None:
        """The package of a maintainer script such as `postinst`. No list of files has those."""
        parent, _, name = path.rpartition("/")
        if parent == f"{self._folder}/tmp.ci":
            return read_control(self._folder)
        if parent == f"{self._folder}/info":
            stem = name.rpartition(".")[0]
            return next((it for it in self._records.current().values() if it.stem == stem), None)
        return None


_database_in = lru_cache(maxsize=1)(Database)


def database() -> Database:
    """The host's database."""
    return _database_in(os.environ.get("DPKG_ADMINDIR") or "/var/lib/dpkg")
