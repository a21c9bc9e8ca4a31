"""The folder of profile files, each named by its key."""

from collections.abc import Mapping
from pathlib import Path

from ebph.store.folder import numbered_files, replace_files
from ebph.store.format import MAX_BYTES, StoredProfile, decode
from ebph.store.reading import DamagedError, read_start


def read_file(path: str | Path) -> StoredProfile:
    """Read the profile in a file. Raise DamagedError if the file is not a valid profile."""
    return decode(read_start(path, MAX_BYTES))


class ProfileFolder:
    """The saved profiles, by key."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.pending: dict[int, bytes | None] = {}
        """Changes that the database has, and the files may not have yet. None removes a file."""

    def saved_keys(self) -> list[int]:
        """The keys that have a saved profile."""
        pending = self.pending.copy()
        keys = [key for key in numbered_files(self.directory) if key not in pending]
        return keys + [key for key, content in pending.items() if content]

    def read(self, key: int) -> StoredProfile:
        """Read the profile with a key. Raise DamagedError if it is not valid."""
        content = self.pending.get(key)
        stored = decode(content) if content else read_file(f"{self.directory}/{key}")
        if stored.executable.key != key:
            raise DamagedError(f"it holds the profile with key {stored.executable.key}")
        return stored

    def write(self, contents: Mapping[int, bytes | None]) -> None:
        """Replace some files, and remove those whose content is None."""
        for key in (key for key, content in contents.items() if not content):
            (self.directory / str(key)).unlink(missing_ok=True)
        replace_files(self.directory, ((key, it) for key, it in contents.items() if it))
