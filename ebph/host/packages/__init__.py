"""What the host's package manager knows about its files.

Nothing in these functions or their results is specific to one package manager. Only dpkg is
supported. Each function may wait for a disk or for a command, so call it from a worker thread. It
raises OSError if the package manager fails or takes too long.
"""

from collections.abc import Collection, Mapping

from ebph.host.packages import dpkg
from ebph.host.packages.files import Install, Provenance

__all__ = [
    "Install",
    "Provenance",
    "has_database",
    "packaged",
    "provenance",
    "provenances",
    "recent_installs",
]


def has_database() -> bool:
    """Whether any package is known. If none is, it means nothing that no package owns a file."""
    return dpkg.database().has_packages()


def packaged(paths: Collection[str]) -> set[str]:
    """Which of these absolute paths a package owns. Their content is not checked.

    Asking about many paths at once costs little more than asking about one.
    """
    return dpkg.database().packaged(paths)


def provenances(files: Mapping[str, str | None]) -> dict[str, Provenance]:
    """For each absolute path that a package owns: the package, and whether the file is as shipped.

    `files` maps each path to the SHA-256 of the content in question, or to None for whatever is
    there now. If the file no longer has that SHA-256, `intact` is None.
    """
    return dpkg.database().provenances(files)


def provenance(path: str, *, sha256: str | None = None) -> Provenance | None:
    """As `provenances`, for one file. None if no package owns it."""
    return provenances({path: sha256}).get(path)


def recent_installs(since: float) -> list[Install]:
    """The installed packages that were unpacked at or after a time, oldest first.

    While no package changes, this costs one stat and returns the same objects again. A package is
    left out while it is being unpacked.
    """
    return dpkg.database().recent_installs(since)
