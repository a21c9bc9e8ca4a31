"""Finding what has changed since it was last saved."""

import enum
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Generic, NamedTuple, Protocol, TypeVar

from ebph.daemon.pacing import pace
from ebph.store.state import Row, Table

_Key = TypeVar("_Key", bound=Hashable)

_COUNTS_SECONDS = 60
"""How long the counts of incidents and mutes may stay unsaved."""


class Scope(enum.IntEnum):
    """How much a save writes. Each scope includes the ones before it."""

    TICK = enum.auto()
    """New and changed incidents, and history."""
    COMMAND = enum.auto()
    """Everything that a command can change."""
    PERIODIC = enum.auto()
    """Everything that has changed, even if only in its counts."""
    REBUILD = enum.auto()
    """Everything, for a new database."""


class Version(NamedTuple):
    """Identifies one state of a row, so that a change can be detected."""

    content: object
    counts: object = None
    """Differs when only counts have changed. Those are saved less often."""


class Unsaved(NamedTuple):
    """Rows to write, by key, and what to call once they are committed. None removes a row."""

    table: Table
    rows: dict[Row, Row | None]
    on_saved: Callable[[], None]


class Source(Protocol):
    """A part of the daemon's state that is saved."""

    async def unsaved(self, scope: Scope) -> Unsaved | None:
        """The rows that a save of this scope must write."""


def _changes(
    saved: Mapping[_Key, Version], versions: Mapping[_Key, Version], *, with_counts: bool
) -> dict[_Key, Version | None]:
    """The version of each row that is new or changed, and None for each that is gone.

    This runs at every tick over every incident, so it skips whatever it can.
    """
    differing = {key: new for key, new in versions.items() if saved.get(key) is not new}
    added = sum(key not in saved for key in differing)
    changes: dict[_Key, Version | None] = {}
    if len(saved) + added > len(versions):
        changes = dict.fromkeys(saved.keys() - versions.keys())
    for key, new in differing.items():
        old = saved.get(key)
        if old != new and (with_counts or not old or old.content != new.content):
            changes[key] = new
    return changes


class Tracker(Generic[_Key]):
    """A source that compares each row's version with the version that was last saved.

    `versions` gives every row that should exist, and `columns` one row's other columns, or None if
    it has gone meanwhile. The rows are written by saves of at least `scope`.
    """

    def __init__(
        self,
        table: Table,
        scope: Scope,
        versions: Callable[[], Mapping[_Key, Version]],
        columns: Callable[[_Key], Row | None],
    ) -> None:
        self._table: Table = table
        self._scope = scope
        self._versions = versions
        self._columns = columns
        self._saved = dict(versions())
        """The last saved version of each row. The initial rows were just loaded, so are saved."""
        self._counts_saved_at = time.monotonic()

    async def unsaved(self, scope: Scope) -> Unsaved | None:
        """The rows that are new, changed or gone."""
        if scope < self._scope:
            return None
        now, versions = time.monotonic(), self._versions()
        with_counts = scope >= Scope.PERIODIC or now - self._counts_saved_at > _COUNTS_SECONDS
        saved = {} if scope is Scope.REBUILD else self._saved
        changed = _changes(saved, versions, with_counts=with_counts)
        rows: dict[Row, Row | None] = {}
        for key, new in changed.items():
            await pace()
            rows[key if isinstance(key, tuple) else (key,)] = self._columns(key) if new else None

        def on_saved() -> None:
            self._saved = saved
            self._counts_saved_at = now if with_counts else self._counts_saved_at
            for key, new in changed.items():
                if new:
                    saved[key] = new
                else:
                    del saved[key]

        return Unsaved(self._table, rows, on_saved) if rows else None
