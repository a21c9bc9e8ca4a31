"""Which package owns a path, by dpkg's lists of files and its diversions."""

import os
import threading
import zlib
from pathlib import Path
from typing import NamedTuple

from ebph.host.packages.folder import Stamp, read, settled_stamp

_MERGED = ("bin", "sbin", "lib", "lib32", "lib64", "libx32")


class Diversion(NamedTuple):
    """Every package but the diverter has its file `original` put at `moved_to`."""

    original: bytes
    moved_to: bytes
    diverter: str


class Claim(NamedTuple):
    """What a package must have shipped for its file to be at some path."""

    names: list[bytes]
    """The spellings of the path in a package."""
    only: str | None = None
    """The one package whose file it can be."""
    but: str | None = None
    """A package whose file it cannot be."""

    def admits(self, instance: str) -> bool:
        """Whether the file can be that of a package, named with or without its architecture."""
        package = instance.partition(":")[0]
        return self.only in (None, package) and package != self.but


class _Summary(NamedTuple):
    """Enough of a package's list to rule it out for most paths."""

    stamp: Stamp
    marks: bytes


def _mark(path: bytes) -> bytes:
    """Three bytes that stand for a base name."""
    return (zlib.crc32(path.rpartition(b"/")[2]) & 0xFFFFFF).to_bytes(3, "big")


def _aliases(path: str) -> list[bytes]:
    """A path, and its other spelling where /bin and its like are links into /usr."""
    short = path.removeprefix("/usr")
    folder = short[1:].partition("/")[0]
    merged = folder in _MERGED and os.path.realpath(f"/{folder}") == f"/usr/{folder}"
    return [os.fsencode(each) for each in ((short, f"/usr{short}") if merged else (path,))]


def diversions(folder: Path) -> list[Diversion]:
    """The diversions of a database."""
    lines = iter(read(folder / "diversions").split(b"\n"))
    return [
        Diversion(original, moved_to, os.fsdecode(diverter))
        for original, moved_to, diverter in zip(lines, lines, lines, strict=False)
    ]


def claim_on(path: str, folder: Path) -> Claim:
    """Whose file can be at a path, and by what names, once diversions are followed."""
    aliases = _aliases(path)
    for original, moved_to, diverter in diversions(folder):
        if original in aliases:
            return Claim(aliases, only=diverter)
        if moved_to in aliases:
            return Claim(_aliases(os.fsdecode(original)), but=diverter)
    return Claim(aliases)


class FileLists:
    """Keeps three bytes for each packaged file, and reads only the likely lists."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._summaries: dict[str, _Summary] = {}
        self._stamp: Stamp | None = None

    def owns(self, path: str) -> bool:
        """Whether some package has a file, or one of its own scripts, at a path."""
        folder, _, name = path.rpartition("/")
        # A package's own scripts are in no list. They run from the first folder while it unpacks.
        if folder == f"{self._folder}/tmp.ci":
            return True
        if folder == f"{self._folder}/info":
            return name.rpartition(".")[0] in self._current()
        return bool(self.owners(claim_on(path, self._folder)))

    def owners(self, claim: Claim) -> list[str]:
        """The packages that meet a claim, as their lists are named: `dash`, `libc6:amd64`."""
        mark, owners = _mark(claim.names[0]), []
        for instance, summary in self._current().items():
            if mark in summary.marks and claim.admits(instance):
                listed = b"\n" + read(f"{self._folder}/info/{instance}.list")
                if any(b"\n%b\n" % name in listed for name in claim.names):
                    owners.append(instance)
        return sorted(owners)

    def _current(self) -> dict[str, _Summary]:
        with self._lock:
            stamp = settled_stamp(self._folder / "info")
            if stamp is None or stamp != self._stamp:
                self._stamp = stamp if self._refresh() else None
            return self._summaries

    def _refresh(self) -> bool:
        """Summarize the lists that are new, and tell whether all could be read."""
        try:
            names = os.listdir(self._folder / "info")
        except OSError:
            self._summaries = {}
            return False
        is_whole, summaries = True, {}
        for instance in (name.removesuffix(".list") for name in names if name.endswith(".list")):
            try:
                summaries[instance] = self._summarize(instance)
            except OSError:
                is_whole = False
        self._summaries = summaries
        return is_whole

    def _summarize(self, instance: str) -> _Summary:
        path = f"{self._folder}/info/{instance}.list"
        status = os.stat(path)
        stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if (summary := self._summaries.get(instance)) and summary.stamp == stamp:
            return summary
        with open(path, "rb") as lines:
            return _Summary(stamp, b"".join({_mark(line.removesuffix(b"\n")) for line in lines}))
