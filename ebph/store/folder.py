"""A folder of files that are named by numbers, and replaced whole."""

import itertools
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ebph.errors import reason
from ebph.store.reading import DamagedError as DamagedError

_PARTIAL = ".partial-"


def replace_files(
    directory: Path, files: Iterable[tuple[object, bytes | list[bytes]]], mode: int = 0o600
) -> None:
    """Replace some files, in order. All are written before any is synced, to share the wait."""
    with ExitStack() as cleanup:
        written = []
        for name, content in files:
            partial = directory / f"{_PARTIAL}{name}~"  # no reader of *.prom takes it
            partial.unlink(missing_ok=True)
            fd = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            cleanup.callback(partial.unlink, missing_ok=True)
            stream = cleanup.enter_context(open(fd, "wb"))
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.flush()
            written.append((fd, partial, directory / str(name)))
        for fd, _, _ in written:
            os.fsync(fd)
        for _, partial, final in written:
            partial.replace(final)
    _sync(directory)


def _sync(directory: Path) -> None:
    fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


class Folder:
    """A folder of numbered files. After any crash, each is whole: the old one or the new."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def prepare(self) -> None:
        """Make the folder, and clear away what an interrupted save left."""
        self.directory.mkdir(0o700, parents=True, exist_ok=True)
        for path in self.directory.glob(f"{_PARTIAL}*"):
            path.unlink()

    def saved_keys(self) -> list[int]:
        """The numbers that have a file."""
        names = os.listdir(self.directory) if self.directory.is_dir() else []
        return [int(name) for name in names if name.isdecimal() and name == str(int(name))]

    def set_aside(self, key: int) -> Path:
        """Move a file where it is neither read nor overwritten, and say where."""
        names = (f"{key}.damaged" + (f"-{n}" if n else "") for n in itertools.count())
        aside = next(self.directory / n for n in names if not os.path.lexists(self.directory / n))
        return (self.directory / str(key)).rename(aside)

    def report_damage(self, key: int, error: DamagedError) -> str:
        """Set a file aside, and say what is wrong with it and where it went."""
        try:
            outcome = f"It is set aside as {self.set_aside(key)}"
        except OSError as failure:
            outcome = f"It cannot be set aside: {reason(failure)}"
        return f"file {self.directory / str(key)} is damaged: {error}. {outcome}"

    def remove(self, keys: Iterable[int]) -> None:
        """Delete some files."""
        for key in keys:
            (self.directory / str(key)).unlink(missing_ok=True)
        _sync(self.directory)
