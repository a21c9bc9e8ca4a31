"""Whether a package owns a path, by dpkg's lists. Other package managers are not asked."""

import os
import threading
import time
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

DPKG = Path("/var/lib/dpkg")
_MERGED = ("bin", "sbin", "lib", "lib32", "lib64", "libx32")
_SETTLED_NANOSECONDS = 10**9
"""File times are coarse, so a folder that changed this recently may change again unnoticed."""


class _Summary(NamedTuple):
    """Enough of a package's list to rule it out for most paths."""

    stamp: tuple[int, int, int]
    marks: bytes


def _read(path: str | Path) -> bytes:
    with suppress(OSError), open(path, "rb") as stream:
        return stream.read()
    return b""


def _mark(path: bytes) -> bytes:
    """Three bytes that stand for a base name."""
    return (zlib.crc32(path.rpartition(b"/")[2]) & 0xFFFFFF).to_bytes(3, "big")


def _aliases(path: str) -> list[bytes]:
    """A path, and its other spelling where /bin and its like are links into /usr."""
    short = path.removeprefix("/usr")
    folder = short[1:].partition("/")[0]
    merged = folder in _MERGED and os.path.realpath(f"/{folder}") == f"/usr/{folder}"
    return [os.fsencode(each) for each in ((short, f"/usr{short}") if merged else (path,))]


class _Database:
    """dpkg's folder. It keeps three bytes for each packaged file, and reads the likely lists."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._summaries: dict[str, _Summary] = {}
        self._changed: int | None = None

    def owns(self, path: str) -> bool:
        with self._lock:
            self._refresh()
        folder, _, name = path.rpartition("/")
        # A package's own scripts are in no list. They run from the first folder while it unpacks.
        if folder == f"{self._folder}/tmp.ci":
            return True
        if folder == f"{self._folder}/info":
            return name.rpartition(".")[0] in self._summaries
        aliases = _aliases(path)
        lines = iter(_read(self._folder / "diversions").split(b"\n"))
        for original, moved_to, diverter in zip(lines, lines, lines, strict=False):
            if original in aliases:
                return diverter in self._owners(aliases)
            if moved_to in aliases:
                return bool(self._owners(_aliases(os.fsdecode(original))) - {diverter})
        return bool(self._owners(aliases))

    def _owners(self, aliases: list[bytes]) -> set[bytes]:
        mark, owners = _mark(aliases[0]), set()
        for package, summary in self._summaries.items():
            if mark in summary.marks:
                listed = b"\n" + _read(f"{self._folder}/info/{package}.list")
                if any(b"\n%b\n" % alias in listed for alias in aliases):
                    owners.add(os.fsencode(package.partition(":")[0]))
        return owners

    def _refresh(self) -> None:
        """Summarize the lists that are new. dpkg renames each into place."""
        now, summaries = time.time_ns(), {}
        try:
            changed = (self._folder / "info").stat().st_mtime_ns
            if changed == self._changed:
                return
            names = os.listdir(self._folder / "info")
        except OSError:
            self._summaries, self._changed = {}, None
            return
        is_whole = True
        for package in (name.removesuffix(".list") for name in names if name.endswith(".list")):
            try:
                summaries[package] = self._summarize(package)
            except OSError:
                is_whole = False
        settled = is_whole and abs(now - changed) > _SETTLED_NANOSECONDS
        self._summaries, self._changed = summaries, changed if settled else None

    def _summarize(self, package: str) -> _Summary:
        path = f"{self._folder}/info/{package}.list"
        status = os.stat(path)
        stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if (summary := self._summaries.get(package)) and summary.stamp == stamp:
            return summary
        with open(path, "rb") as lines:
            return _Summary(stamp, b"".join({_mark(line.removesuffix(b"\n")) for line in lines}))


_database = lru_cache(maxsize=1)(_Database)


def is_packaged(path: str, database: Path = DPKG) -> bool:
    """Whether a package owns an absolute path of the host. Its content is not looked at."""
    return path.startswith("/") and "\n" not in path and _database(database).owns(path)
