"""Replacing files whole, and setting damaged ones aside."""

import itertools
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ebph.errors import reason
from ebph.store.reading import DamagedError as DamagedError

_PARTIAL = ".partial-"


def partial_name(path: Path) -> Path:
    """The name under which a file is written before its rename. It never matches *.prom."""
    return path.with_name(f"{_PARTIAL}{path.name}~")


def remove_partial_files(directory: Path) -> None:
    """Remove the partial files that an interrupted save left behind."""
    for path in directory.glob(f"{_PARTIAL}*"):
        path.unlink()


def replace_files(
    directory: Path, files: Iterable[tuple[object, bytes | list[bytes]]], mode: int = 0o600
) -> None:
    """Replace some files, so that after a crash each is either the old one or the new one.

    All are written before any is synced, so that they share the wait for the disk.
    """
    with ExitStack() as cleanup:
        written = []
        for name, content in files:
            partial = partial_name(final := directory / str(name))
            partial.unlink(missing_ok=True)
            fd = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            cleanup.callback(partial.unlink, missing_ok=True)
            stream = cleanup.enter_context(open(fd, "wb"))
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.flush()
            written.append((fd, partial, final))
        for fd, _, _ in written:
            os.fsync(fd)
        for _, partial, final in written:
            partial.replace(final)
    sync(directory)


def sync(path: Path) -> None:
    """Wait until a file or a folder is on the disk."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def numbered_files(directory: Path) -> list[int]:
    """The numbers that are the names of files in a folder."""
    names = os.listdir(directory) if directory.is_dir() else []
    return [int(name) for name in names if name.isdecimal() and name == str(int(name))]


def aside_name(path: Path) -> Path:
    """An unused name under which a damaged file is neither read nor overwritten."""
    names = (Path(f"{path}.damaged" + (f"-{n}" if n else "")) for n in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


def set_aside(path: Path, error: DamagedError) -> str:
    """Rename a damaged file, and return a sentence on what is wrong and where the file went."""
    try:
        outcome = f"It is set aside as {path.rename(aside_name(path))}"
    except OSError as failure:
        outcome = f"It cannot be set aside: {reason(failure)}"
    return f"file {path} is damaged: {error}. {outcome}"
