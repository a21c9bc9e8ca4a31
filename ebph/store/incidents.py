"""The folder of incidents, each named by its ID."""

from collections.abc import Mapping
from typing import Any

from ebph.store.folder import Folder, read_start, replace_files
from ebph.store.seal import seal, unseal

VERSION = 1
_MAX_BYTES = 4 << 20
_LAST_ID = "last-id"


class IncidentStore(Folder):
    """IDs are never used twice, even after their incidents have expired."""

    def last_id(self) -> int:
        """The highest ID so far."""
        try:
            noted = int((self.directory / _LAST_ID).read_bytes())
        except (OSError, ValueError):
            noted = 0
        return max([noted, *self.saved_keys()])

    def read(self, number: int) -> dict[str, Any]:
        """One incident; DamagedError says why there is none."""
        return unseal("incident", VERSION, read_start(self.directory / str(number), _MAX_BYTES))

    def update(self, changes: Mapping[int, dict[str, Any] | None], last_id: int) -> None:
        """Write some incidents, and remove those that are None."""
        self.prepare()
        files = [(n, seal("incident", VERSION, each)) for n, each in changes.items() if each]
        replace_files(self.directory, [(_LAST_ID, b"%d\n" % last_id), *files])
        self.remove(number for number, each in changes.items() if not each)
