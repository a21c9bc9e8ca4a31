"""The folder of incidents, each named by its ID."""

from collections.abc import Mapping
from typing import cast

from ebph.store.folder import Folder, read_start, replace_files
from ebph.store.seal import seal, unseal
from ebph.wire.replies import Incident, Pairs

VERSION = 1
_MAX_BYTES = 4 << 20
_LAST_ID = "last-id"


class StoredIncident(Incident):
    """An incident with what `accept` would teach: its pairs, and the slots of its trigrams."""

    pairs: Pairs
    trigrams: list[int]


class IncidentStore(Folder):
    """Incidents by ID. An ID is never used twice, even after its incident has expired."""

    def last_id(self) -> int:
        """The highest ID so far."""
        try:
            noted = int((self.directory / _LAST_ID).read_bytes())
        except (OSError, ValueError):
            noted = 0
        return max([noted, *self.saved_keys()])

    def read(self, number: int) -> StoredIncident:
        """One incident; DamagedError says why there is none."""
        content = read_start(self.directory / str(number), _MAX_BYTES)
        return cast(StoredIncident, unseal("incident", VERSION, content))

    def update(self, changes: Mapping[int, StoredIncident | None], last_id: int) -> None:
        """Write some incidents, and remove those that are None."""
        self.prepare()
        files = [(n, seal("incident", VERSION, each)) for n, each in changes.items() if each]
        replace_files(self.directory, [(_LAST_ID, b"%d\n" % last_id), *files])
        self.remove(number for number, each in changes.items() if not each)
