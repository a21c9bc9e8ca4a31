"""Making a command's change last: no reply says that it succeeded before it is on the disk."""

import functools
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ebph.daemon.workers import Errands
from ebph.errors import EbphError, reason

_ROOM_BYTES = 64 << 10


class Store(NamedTuple):
    """Something that commands change, and that is kept on the disk."""

    folder: Path | None
    """Where it needs room; None if it has that already."""
    save: Callable[[], Awaitable[None]]
    """Writes what has changed. If its disk fails or hangs, it raises EbphError."""


def _try_to_write(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(_ROOM_BYTES))
        file.flush()


class Saving:
    """Checks the stores before a change, and saves them after it."""

    def __init__(self) -> None:
        self._errands = Errands()

    async def check(self, stores: Sequence[Store]) -> None:
        """Raise EbphError if a change could not be saved, as on a disk that is full or hangs."""
        for folder in filter(None, (store.folder for store in stores)):
            try:
                await self._errands.run(folder, functools.partial(_try_to_write, folder))
            except (OSError, EbphError) as error:
                cause = reason(error) if isinstance(error, OSError) else "it does not answer"
                hint = "Nothing was changed. Make room or mend the disk, and try again."
                raise EbphError(f"cannot save in {folder}: {cause}", hint) from None

    async def save(self, stores: Sequence[Store], done: str) -> None:
        """Save the stores in order. A failure raises an EbphError that says what was `done`."""
        for store in stores:
            try:
                await store.save()
            except EbphError as error:
                hint = "It is in force, but a restart would undo it until saving works again."
                raise EbphError(f"{done}, but {error.message}", hint) from None
