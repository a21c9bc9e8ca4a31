"""The SQLite database: its schema, its transactions, its backup, and recovery from damage.

The daemon keeps its state in memory, reads the database once at start, and from then on only
writes to it. So a missing or damaged database can always be made again from memory: see `rebuild`.
"""

import contextlib
import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar, get_args

from ebph.errors import EbphError, UnfitError
from ebph.store import history
from ebph.store.folder import aside_name, partial_name, sync
from ebph.store.packing import pack
from ebph.store.reading import DamagedError
from ebph.store.state import Row, State, Table

VERSION = 2
_SINCE_VERSION_2 = """
CREATE TABLE outbox (key TEXT PRIMARY KEY, content BLOB NOT NULL);
PRAGMA user_version = 2;
"""
_SCHEMA = f"""
CREATE TABLE incidents (id INTEGER PRIMARY KEY, row BLOB NOT NULL, details BLOB NOT NULL,
                        closure BLOB);
CREATE TABLE baselines (workload TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE departures (workload TEXT REFERENCES baselines ON DELETE CASCADE,
                         incident INTEGER REFERENCES incidents ON DELETE CASCADE,
                         content BLOB NOT NULL, PRIMARY KEY (workload, incident));
CREATE INDEX departures_by_incident ON departures (incident);
CREATE TABLE lists (name TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE pending_profiles (key TEXT PRIMARY KEY, content BLOB);
{history.SCHEMA}
{_SINCE_VERSION_2}
"""


class _NewerFormatError(DamagedError):
    """A database says that a newer ebpH wrote it."""


class _Statements(NamedTuple):
    """How a table's rows are written and removed. A row begins with the columns of its key."""

    key_columns: int
    put: str
    remove: str


# REPLACE would delete a row first, and with it the departures that refer to it.
_STATEMENTS: dict[Table, _Statements] = {
    "incidents": _Statements(
        1,
        "INSERT INTO incidents VALUES (?1, ?2, ?3, ?4)"
        " ON CONFLICT (id) DO UPDATE SET row = ?2, details = ?3, closure = ?4",
        "DELETE FROM incidents WHERE id = ?",
    ),
    "baselines": _Statements(
        1,
        "INSERT INTO baselines VALUES (?1, ?2) ON CONFLICT (workload) DO UPDATE SET content = ?2",
        "DELETE FROM baselines WHERE workload = ?",
    ),
    "departures": _Statements(
        2,
        "REPLACE INTO departures SELECT workload, id, ?3 FROM baselines, incidents"
        " WHERE workload = ?1 AND id = ?2",
        "DELETE FROM departures WHERE workload = ? AND incident = ?",
    ),
    "outbox": _Statements(
        1, "REPLACE INTO outbox VALUES (?, ?)", "DELETE FROM outbox WHERE key = ?"
    ),
    "lists": _Statements(1, "REPLACE INTO lists VALUES (?, ?)", "DELETE FROM lists WHERE name = ?"),
    "pending_profiles": _Statements(
        1,
        "REPLACE INTO pending_profiles VALUES (?, ?)",
        "DELETE FROM pending_profiles WHERE key = ?",
    ),
}
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
_LOCK_SECONDS = 5
_CACHE_KIB = 256
_JOURNAL_BYTES = 1 << 20
_ROOM_BYTES = 64 << 10
IDS_SKIPPED = 1_000_000
"""If the last incident ID is lost, IDs go on this far above the backup's, so none is used twice."""

_Result = TypeVar("_Result")
Changes = Mapping[Table, Mapping[Row, Row | None]]
"""For each table, the other columns of some rows by their keys. None removes a row."""


class Loaded(NamedTuple):
    """The state that was read, and what was wrong with the database, if anything."""

    state: State
    damage: str | None = None
    baselines_damaged: int = 0
    incidents_damaged: int = 0


@dataclass
class _Reading:
    """The keys of the rows that were read from one table, and the first thing that went wrong."""

    intact: set[Row] = field(default_factory=set)
    damaged: set[Row] = field(default_factory=set)
    was_cut_short: bool = False
    problem: str | None = None

    @property
    def losses(self) -> int:
        """How many rows could not be read. An unknown number of them counts as one."""
        return len(self.damaged) + self.was_cut_short

    def lacks(self, key: Row) -> bool:
        """Whether the table may have had a row that could not be read."""
        return key not in self.intact and (self.was_cut_short or key in self.damaged)


def _connect(path: Path) -> sqlite3.Connection:
    """Open an existing database.

    It has a rollback journal, since a write-ahead log cannot even be read on a full disk. The
    journal's file is kept, so that a small change in place still works there.
    """
    if not path.is_file():
        raise DamagedError(
            "it is not a regular file" if os.path.lexists(path) else "the file is gone"
        )
    uri = f"{path.as_uri()}?mode=rw"
    connection = sqlite3.connect(uri, _LOCK_SECONDS, uri=True, check_same_thread=False)
    connection.executescript(
        f"PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = {_JOURNAL_BYTES};"
        f"PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -{_CACHE_KIB};"
        "PRAGMA temp_store = MEMORY;"
    )
    return connection


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


@contextlib.contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection to a database of a known version. Failure raises DamagedError or EbphError."""
    try:
        with contextlib.closing(_connect(path)) as connection:
            if (version := _version(connection)) > VERSION:
                raise _NewerFormatError(
                    f"it has format {version}, and this ebpH reads up to {VERSION}"
                )
            if version < 1:
                raise DamagedError("it is empty")
            yield connection
    except (sqlite3.Error, UnicodeError) as error:
        if _code(error) == sqlite3.SQLITE_BUSY:
            raise EbphError(f"another program has locked {path}", "End that program.") from None
        raise DamagedError(str(error)) from None


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error that Python raised."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _check_integrity(connection: sqlite3.Connection, table: Table | None = None) -> None:
    """Raise DamagedError if SQLite finds a fault in one table, or anywhere."""
    if connection.execute(f"PRAGMA integrity_check({table or 1})").fetchone() != ("ok",):
        raise DamagedError("it fails SQLite's integrity check")


def _read_table(
    path: Path, table: Table, state: State, is_wanted: Callable[[Row], bool]
) -> _Reading:
    """Add the wanted rows of a table to a state, as far as they can be read."""
    reading = _Reading()
    try:
        with opened(path) as connection:
            if table == "outbox" and _version(connection) == 1:
                return reading
            for row in connection.execute(f"SELECT * FROM {table}"):
                key = row[: _STATEMENTS[table].key_columns]
                try:
                    if is_wanted(key):
                        state.add(table, row)
                        reading.intact.add(key)
                except DamagedError as error:
                    reading.damaged.add(key)
                    reading.problem = reading.problem or f"in a row of its table {table}, {error}"
            _check_integrity(connection, table)  # a damaged page can hide its rows
    except DamagedError as error:
        reading.was_cut_short, reading.problem = True, reading.problem or str(error)
    return reading


def _apply(connection: sqlite3.Connection, changes: Changes) -> None:
    for table, (_, put, remove) in _STATEMENTS.items():
        if not (rows := changes.get(table, {}).items()):
            continue
        connection.executemany(remove, (key for key, row in rows if row is None))
        connection.executemany(put, (key + row for key, row in rows if row is not None))


class Database:
    """The database file and its backup. Use it from one thread at a time.

    A method that writes raises OSError if the disk fails, and DamagedError if the file is damaged.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.backup_path = path.with_name(f"{path.name}.backup")
        self._connection: sqlite3.Connection | None = None
        self._last_seen: tuple[int, int, int] | None = None
        """The file's fingerprint after the last transaction, unless that failed."""

    def exists(self) -> bool:
        """Whether there is a database or a backup to load."""
        return any(map(os.path.lexists, (self.path, self.backup_path)))

    def load(self) -> Loaded:
        """Read the state. Any part of it that is damaged is taken from the backup."""
        self._refuse_newer_format()
        state = State()
        readings = {table: self._load_table(table, state) for table in get_args(Table)}
        if readings["lists"].lacks(("last_incident_id",)):
            state.last_incident_id += IDS_SKIPPED
        problems = (it.problem for it in readings.values() if it.problem)
        losses = readings["baselines"].losses, readings["incidents"].losses
        return Loaded(state, next(problems, None), *losses)

    def read_history(self, read: Callable[[sqlite3.Connection], _Result]) -> _Result:
        """Run a query on the database, or on the backup if that fails. May raise DamagedError."""
        with contextlib.suppress(DamagedError), opened(self.path) as connection:
            return read(connection)
        with opened(self.backup_path) as connection:
            return read(connection)

    def write(self, changes: Changes, events: list[history.Entry]) -> None:
        """Make some changes and add some history, in one transaction."""
        with self._transaction() as connection:
            if changes.get("outbox") and _version(connection) == 1:
                connection.executescript(f"BEGIN; {_SINCE_VERSION_2}")
            _apply(connection, changes)
            history.add(connection, events)

    def rebuild(self, changes: Changes, events: list[history.Entry]) -> Path | None:
        """Make a new database from the whole state, with as much history as can still be read.

        A file that it replaces is set aside, and its new path is returned.
        """
        self.close()
        aside = None
        with self._new_file() as (partial, connection):
            connection.executescript(_SCHEMA)
            with connection:
                _apply(connection, changes)
                for source in (self.backup_path, self.path):
                    history.restore(connection, self._readable_history(source))
                history.add(connection, events)
            sync(partial)
            if os.path.lexists(self.path):
                aside = aside_name(self.path)
                # With a second link, a crash never leaves the folder without a database.
                (os.link if self.path.is_file() else os.rename)(self.path, aside)
            Path(f"{self.path}-journal").unlink(missing_ok=True)
            partial.replace(self.path)
        return aside

    def write_last_incident_id(self, number: int) -> None:
        """Store the highest ID in use. This takes no new space, so it works on a full disk."""
        self.write({"lists": {("last_incident_id",): (pack(number),)}}, [])

    def query(self, read: Callable[[sqlite3.Connection], _Result]) -> _Result:
        """The result of a function that reads the history, or trims it."""
        with self._transaction() as connection:
            return read(connection)

    def check_untouched(self) -> None:
        """Raise DamagedError if something else has changed the file since the last transaction."""
        if self._last_seen and self._last_seen != self._fingerprint():
            raise DamagedError("another program has changed or replaced it")

    def check_room(self) -> None:
        """Raise OSError if the disk has no room for a small write."""
        with tempfile.TemporaryFile(dir=self.path.parent) as file:
            file.write(bytes(_ROOM_BYTES))
            file.flush()

    def backup_time(self) -> float | None:
        """When the backup was made, if there is one."""
        return self.backup_path.stat().st_mtime if self.backup_path.is_file() else None

    def back_up(self) -> None:
        """Replace the backup with a copy of the database, if the database is intact."""
        with self._transaction() as connection, self._new_file() as (partial, copy):
            if shutil.disk_usage(partial).free < self.path.stat().st_size + _ROOM_BYTES:
                raise _no_space()
            _check_integrity(connection)
            connection.backup(copy)
            sync(partial)
            partial.replace(self.backup_path)

    def close(self) -> None:
        """Close the file. The next use opens it again."""
        if self._connection:
            self._connection.close()
        self._connection = self._last_seen = None

    def _refuse_newer_format(self) -> None:
        """A newer format counts as mere damage only if the backup has this one."""
        try:
            with opened(self.path):
                return
        except _NewerFormatError as error:
            with contextlib.suppress(DamagedError), opened(self.backup_path):
                return
            message = f"cannot use {self.path}: {error}"
            raise UnfitError(message, "Install the newer ebpH again.") from None
        except DamagedError:
            return

    def _load_table(self, table: Table, state: State) -> _Reading:
        reading = _read_table(self.path, table, state, lambda _: True)
        # Profile files are newer than any backup.
        if reading.problem and table != "pending_profiles":
            _read_table(self.backup_path, table, state, reading.lacks)
        return reading

    def _readable_history(self, path: Path) -> Iterator[history.Entry]:
        with contextlib.suppress(DamagedError, EbphError), opened(path) as connection:
            yield from history.everything(connection)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.check_untouched()
        try:
            self._connection = self._connection or _connect(self.path)
            self._last_seen = None
            with self._connection:
                yield self._connection
            self._last_seen = self._fingerprint()
        except sqlite3.Error as error:
            self.close()
            is_read_only = getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY"
            if is_read_only and os.access(self.path, os.W_OK):
                raise DamagedError("its header marks it as read-only") from None
            raise _translated(error) from None

    def _fingerprint(self) -> tuple[int, int, int]:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            raise DamagedError("the file is gone") from None
        return status.st_ino, status.st_size, status.st_mtime_ns

    @contextlib.contextmanager
    def _new_file(self) -> Iterator[tuple[Path, sqlite3.Connection]]:
        """An empty database under a temporary name, which the caller renames into place."""
        partial = partial_name(self.path)
        partial.unlink(missing_ok=True)
        partial.touch(0o600, exist_ok=False)
        try:
            with contextlib.closing(sqlite3.connect(partial)) as connection:
                connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
                yield partial, connection
            sync(self.path.parent)
        except sqlite3.Error as error:
            raise _translated(error) from None
        finally:
            partial.unlink(missing_ok=True)


def _translated(error: sqlite3.Error) -> Exception:
    """One of SQLite's errors as DamagedError or OSError."""
    if _code(error) in _DAMAGE or _code(error) == sqlite3.SQLITE_ERROR:  # such as a missing table
        return DamagedError(str(error))
    return _no_space() if _code(error) == sqlite3.SQLITE_FULL else OSError(str(error))


def _no_space() -> OSError:
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
