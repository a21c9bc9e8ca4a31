"""The folder of profile files, each named by its key."""

from collections.abc import Iterable
from pathlib import Path

from ebph.store.folder import Folder, replace_files
from ebph.store.format import MAX_BYTES, Stored, decode, encode
from ebph.store.reading import DamagedError, read_start


def read_file(path: str | Path) -> Stored:
    """The profile in a file; DamagedError says why there is none."""
    return decode(read_start(path, MAX_BYTES))


class Store(Folder):
    """Profiles by key."""

    def read(self, key: int) -> Stored:
        """The profile with a key."""
        stored = read_file(f"{self.directory}/{key}")
        if stored.executable.key != key:
            raise DamagedError(f"it holds the profile with key {stored.executable.key}")
        return stored

    def write(self, profiles: Iterable[Stored]) -> None:
        """Replace some files, in order."""
        replace_files(self.directory, ((each.executable.key, encode(each)) for each in profiles))
