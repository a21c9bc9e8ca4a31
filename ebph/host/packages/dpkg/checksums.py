"""Whether a file's content is what its package shipped.

`dpkg --verify` cannot tell us. It reads every file of the package, cannot say whether it read the
content that ran, and calls a file changed while dpkg is upgrading it. So we compare the one file
with its package's checksums ourselves.

To upgrade a package, dpkg replaces its files, then its list of files, then its checksums, and last
its version. Until then the new version's checksums and control file are in `tmp.ci/`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ebph.host.packages.dpkg.owners import Claim
from ebph.host.packages.dpkg.query import Stamp, stamp_of
from ebph.host.packages.dpkg.records import Record, Records, read, read_control
from ebph.host.packages.files import Provenance, md5_of

_TRIES = 8


class Incoming(NamedTuple):
    """The new version of the package whose files dpkg is replacing."""

    record: Record
    md5sums: str
    """Its checksums. Empty if it has none, or once dpkg has moved them into place."""
    has_replaced_md5sums: bool

    def lists(self, claim: Claim) -> bool:
        """Whether it has a file at the claimed path."""
        return claim.admits(self.record.name) and bool(listed_md5(self.md5sums, claim.names))


def read_incoming(records: Records) -> Incoming | None:
    """The package whose files dpkg is replacing, if any."""
    folder = records.folder
    if not (new := read_control(folder)):
        return None
    for old in records.current().values():
        if old.stem == new.stem and old.state == "half-installed":
            md5sums = read(folder / "tmp.ci/md5sums")
            is_later = _is_later(folder / f"info/{new.stem}.md5sums", folder / "tmp.ci/control")
            return Incoming(new._replace(name=old.name), md5sums, is_later and not md5sums)
    return None


def _is_later(path: Path, other: Path) -> bool:
    """Whether one file was put in its place no earlier than another."""
    with suppress(OSError):
        return path.stat().st_ctime_ns >= other.stat().st_ctime_ns
    return False


def listed_md5(md5sums: str, names: list[str]) -> str | None:
    """The checksum that an md5sums file gives for a path with one of these spellings."""
    paths = "|".join(re.escape(name.removeprefix("/")) for name in names)
    found = re.search(rf"^([0-9a-fA-F]{{32}}) [ *](?:\.?/)?(?:{paths})$", md5sums, re.MULTILINE)
    return found[1].lower() if found else None


def _recorded_md5(folder: Path, record: Record, names: list[str]) -> str | None:
    """The checksum that the database has for a package's file or configuration file."""
    paths = "|".join(map(re.escape, names))
    if found := re.search(rf"^ (?:{paths}) ([0-9a-f]{{32}})\b", record.conffiles, re.MULTILINE):
        return found[1]
    # `dpkg-query --control-show` prints this file, but for one package a run. A service can load
    # libraries from dozens, and that many runs take longer than an incident waits (1.5 seconds).
    return listed_md5(read(folder / f"info/{record.stem}.md5sums"), names)


class _State(NamedTuple):
    """Everything that changes when dpkg upgrades one file."""

    file: Stamp
    incoming: Incoming | None
    owners: list[Record]


def _state(path: str, claim: Claim, records: Records) -> _State:
    file, incoming, known = stamp_of(path), read_incoming(records), records.current()
    return _State(
        file,
        incoming if incoming and incoming.record.name in claim.owners else None,
        [known[name] for name in sorted(claim.owners) if name in known],
    )


def _shipped(folder: Path, claim: Claim, state: _State) -> Iterator[tuple[Record, str | None]]:
    """Each version of a package that the file may come from, with the file's checksum in it."""
    new = state.incoming
    for record in state.owners:
        md5 = _recorded_md5(folder, record, claim.names)
        if not new or new.record.name != record.name or new.md5sums:
            yield record, md5
        elif new.has_replaced_md5sums:
            yield new.record, md5
        else:  # the new version has no checksums, and dpkg has yet to compute them
            yield record, md5
            yield new.record, None
    if new and (md5 := listed_md5(new.md5sums, claim.names)):
        yield new.record, md5


def check(path: str, sha256: str | None, claim: Claim, records: Records) -> Provenance | None:
    """Compare a file with its owners' checksums. Start again if dpkg changes them meanwhile."""
    if not claim.owners:
        return None
    state = _state(path, claim, records)
    for _ in range(_TRIES):
        shipped = list(_shipped(records.folder, claim, state))
        actual = md5_of(path, sha256) if any(md5 for _, md5 in shipped) else None
        before, state = state, _state(path, claim, records)
        if state == before:
            break
    else:
        actual = None
    if not shipped:
        return None
    for record, md5 in shipped:
        if actual and md5 == actual:
            return Provenance(record.package, record.version, True)
    record, md5 = shipped[-1]
    return Provenance(record.package, record.version, False if actual and md5 else None)
