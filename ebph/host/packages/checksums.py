"""Whether a file's content is what its package shipped."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ebph.host.files import handle
from ebph.host.packages.folder import read, stamp_of
from ebph.host.packages.lists import Claim, FileLists, claim_on
from ebph.host.packages.records import Record, Records, incoming

MAX_CHECKED_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 16
_TRIES = 8


class Provenance(NamedTuple):
    """The package that a file belongs to."""

    package: str
    version: str
    intact: bool | None
    """Whether its content is what the package shipped. None if dpkg has no checksum for it, as for
    a link or a package's own script, or if it is unreadable or over `MAX_CHECKED_BYTES`."""


def listed_md5(md5sums: bytes, names: list[bytes]) -> str | None:
    """The checksum that an md5sums file gives for a path with one of these spellings."""
    paths = b"|".join(re.escape(name.removeprefix(b"/")) for name in names)
    found = re.search(rb"^([0-9a-fA-F]{32}) [ *](?:\.?/)?(?:%b)$" % paths, md5sums, re.MULTILINE)
    return found[1].decode().lower() if found else None


def _conffile_md5(record: Record, names: list[bytes]) -> str | None:
    paths = b"|".join(map(re.escape, names))
    found = re.search(rb"^ (?:%b) ([0-9a-f]{32})\b" % paths, record.conffiles, re.MULTILINE)
    return found[1].decode() if found else None


def _md5_of(path: str, sha256: str | None) -> str | None:
    """The MD5 of a regular file. If a SHA-256 is given, the same reading must have that."""
    with suppress(OSError), handle(path) as fd:
        status = os.fstat(fd)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_CHECKED_BYTES:
            md5, strong = hashlib.md5(usedforsecurity=False), hashlib.sha256()
            with open(f"/proc/self/fd/{fd}", "rb") as stream:
                while stream.tell() <= status.st_size and (chunk := stream.read(_CHUNK_BYTES)):
                    md5.update(chunk)
                    strong.update(chunk)
            return md5.hexdigest() if sha256 in (None, strong.hexdigest()) else None
    return None


def _is_later(path: Path, other: Path) -> bool:
    """Whether one file was put in its place no earlier than another."""
    with suppress(OSError):
        return path.stat().st_ctime_ns >= other.stat().st_ctime_ns
    return False


def trace(
    path: str, sha256: str | None, folder: Path, lists: FileLists, records: Records
) -> Provenance | None:
    """The provenance of a path. It is looked up again if dpkg took a step meanwhile."""
    moving = path, folder / "info", folder / "tmp.ci/control", folder / "tmp.ci/md5sums"
    for _ in range(_TRIES):
        stamps, known = [stamp_of(each) for each in moving], records.current()
        found = _look_up(path, sha256, folder, lists, known)
        if stamps == [stamp_of(each) for each in moving] and known == records.current():
            break
    return found


def _look_up(
    path: str, sha256: str | None, folder: Path, lists: FileLists, records: dict[str, Record]
) -> Provenance | None:
    parent, _, name = path.rpartition("/")
    if parent in (f"{folder}/tmp.ci", f"{folder}/info"):
        is_incoming = parent.endswith("tmp.ci")
        owner = incoming(folder) if is_incoming else records.get(name.rpartition(".")[0])
        return Provenance(owner.package, owner.version, None) if owner else None
    shipped = list(_shipped(claim_on(path, folder), folder, lists, records))
    if not shipped:
        return None
    actual = _md5_of(path, sha256) if any(md5 for _, md5 in shipped) else None
    for record, md5 in shipped:
        if actual and md5 == actual:
            return Provenance(record.package, record.version, True)
    record, md5 = shipped[-1]
    return Provenance(record.package, record.version, False if actual and md5 else None)


def _shipped(
    claim: Claim, folder: Path, lists: FileLists, records: dict[str, Record]
) -> Iterator[tuple[Record, str | None]]:
    """Each version of a package whose file may be the claimed one, with that file's checksum.

    While dpkg unpacks, it replaces first the files, then the list, then the checksums, and last
    the version. Until then the new version's checksums and control file are in `tmp.ci/`.
    """
    new = incoming(folder)
    old = records.get(new.instance) if new else None
    if not old or old.state != "half-installed":
        new = None
    new_sums = read(folder / "tmp.ci/md5sums") if new else b""
    for instance in lists.owners(claim):
        if record := records.get(instance):
            sums = folder / f"info/{instance}.md5sums"
            md5 = listed_md5(read(sums), claim.names) or _conffile_md5(record, claim.names)
            if not new or new.instance != instance or new_sums:
                yield record, md5
            elif _is_later(sums, folder / "tmp.ci/control"):
                yield new, md5
            else:  # the new version brings no checksums, and dpkg has yet to write them
                yield record, md5
                yield new, None
    if new and claim.admits(new.instance) and (md5 := listed_md5(new_sums, claim.names)):
        yield new, md5
