"""The folder of profile files, each named by its key."""

import itertools
import os
import stat
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ebph.errors import reason
from ebph.store.format import MAX_BYTES, DamagedError, Stored, decode, encode

_PARTIAL = ".partial-"


def read_file(path: str | Path) -> Stored:
    """The profile in a file; DamagedError says why there is none."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                raise DamagedError("it is not a regular file")
            return decode(os.read(fd, min(status.st_size, MAX_BYTES) + 1))
        finally:
            os.close(fd)
    except OSError as error:
        raise DamagedError(f"it cannot be read: {reason(error)}") from None


class Store:
    """Whenever the daemon or the machine stops, each file is either the old one or the new one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def prepare(self) -> None:
        """Make the folder, and clear away what an interrupted save left."""
        self.directory.mkdir(0o700, parents=True, exist_ok=True)
        for path in self.directory.glob(f"{_PARTIAL}*"):
            path.unlink()

    def saved_keys(self) -> list[int]:
        """The keys that have a file."""
        names = os.listdir(self.directory)
        return [int(name) for name in names if name.isdecimal() and name == str(int(name))]

    def read(self, key: int) -> Stored:
        """The profile with a key."""
        stored = read_file(f"{self.directory}/{key}")
        if stored.executable.key != key:
            raise DamagedError(f"it holds the profile with key {stored.executable.key}")
        return stored

    def set_aside(self, key: int) -> Path:
        """Move a file where it is neither read nor overwritten, and say where."""
        names = (f"{key}.damaged" + (f"-{n}" if n else "") for n in itertools.count())
        aside = next(self.directory / n for n in names if not os.path.lexists(self.directory / n))
        return (self.directory / str(key)).rename(aside)

    def write(self, profiles: Iterable[Stored]) -> None:
        """Replace some files, in order. All are written before any is synced, to share the wait."""
        with ExitStack() as cleanup:
            written = []
            for stored in profiles:
                partial = self.directory / f"{_PARTIAL}{stored.executable.key}"
                fd = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
                cleanup.callback(partial.unlink, missing_ok=True)
                stream = cleanup.enter_context(open(fd, "wb"))
                stream.write(encode(stored))
                stream.flush()
                written.append((fd, partial, self.directory / str(stored.executable.key)))
            for fd, _, _ in written:
                os.fsync(fd)
            for _, partial, final in written:
                partial.replace(final)
        self._sync()

    def remove(self, keys: Iterable[int]) -> None:
        """Delete some files."""
        for key in keys:
            (self.directory / str(key)).unlink(missing_ok=True)
        self._sync()

    def _sync(self) -> None:
        fd = os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
