"""The database: transactions, and what is left after damage."""

import contextlib
import random
import sqlite3

import pytest

from ebph.errors import UnfitError
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.fields import of_departure
from ebph.store import history
from ebph.store.database import Database
from ebph.store.incidents import Details, pack_details
from ebph.store.migration import files
from ebph.store.packing import pack
from ebph.store.reading import DamagedError
from tests.accesses import write
from tests.harness import HOME

NAMES = [f"/srv/{number}" for number in range(40)]


def baseline(name, paths=30):
    made, rng = Baseline(name, "tree", 0.0), random.Random(name)
    for _ in range(paths):
        made.add("write", f"/srv/{rng.getrandbits(128):x}", 1.0)
    return made


def rows_of(*baselines):
    return {(it.name,): (pack(it.to_fields(with_departures=False)),) for it in baselines}


@pytest.fixture
def database(tmp_path):
    """Has a backup. Since that, a baseline was added and the last ID has moved on."""
    database = Database(tmp_path / "ebph.db")
    changes = {"baselines": rows_of(*map(baseline, NAMES))}
    changes["lists"] = {("last_incident_id",): (pack(5),)}
    database.rebuild(changes, [history.of_monitoring("started", 1.0)])
    database.back_up()
    database.write({"baselines": rows_of(baseline("/new"))}, [history.of_monitoring("off", 2.0)])
    database.write_last_incident_id(9)
    database.close()
    return database


def execute(database, statement, *arguments):
    with contextlib.closing(sqlite3.connect(database.path)) as connection, connection:
        return connection.execute(statement, arguments).fetchall()


def test_its_files_are_for_root_alone(database, tmp_path):
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["ebph.db", "ebph.db-journal", "ebph.db.backup"], 0o600)


def test_any_text_comes_back(database):
    odd = baseline("/odd", 0)
    odd.judge(write("/srv/\udc80\ud83d\ude00😀,[{%2c%u0041\n\"'"), 1.0)
    database.write({"baselines": rows_of(odd)}, [])
    assert database.load().state.baselines["/odd"].to_fields() == odd.to_fields()


def test_a_transaction_that_fails_leaves_nothing(database):
    with pytest.raises(OSError, match="NOT NULL"):
        database.write({"baselines": {(NAMES[0],): None}, "lists": {("mutes",): (None,)}}, [])
    assert NAMES[0] in database.load().state.baselines


def test_a_departure_lasts_as_long_as_its_incident(database, tmp_path):
    (tmp_path / "incidents").mkdir()
    (tmp_path / "incidents/1").write_bytes((HOME / "tests/unit/formats/incident-1").read_bytes())
    incident = pack(files.load(tmp_path, print).state.incidents[1].row), pack_details(Details())
    watching = baseline(NAMES[0])
    watching.normalize(1.0)
    watching.judge(write("/srv/new.sh"), 2.0)
    content = (pack(list(map(of_departure, watching.departures))),)
    kept = {"incidents": {(1,): (*incident, None)}, "baselines": rows_of(watching)}

    def departures():
        return [it.object for it in database.load().state.baselines[NAMES[0]].departures]

    database.write({**kept, "departures": {(NAMES[0], 1): content, (NAMES[0], 2): content}}, [])
    database.write(kept, [])
    assert departures() == ["/srv/new.sh"]
    database.write({"incidents": {(1,): None}}, [])
    assert departures() == []


def test_only_a_damaged_row_comes_from_the_backup(database):
    execute(database, "DELETE FROM baselines WHERE workload = ?", NAMES[1])
    execute(database, "UPDATE baselines SET content = x'78' WHERE workload = ?", NAMES[0])
    state, damage, *losses = database.load()
    assert state.baselines.keys() == {*NAMES, "/new"} - {NAMES[1]}
    assert (state.last_incident_id, losses) == (9, [1, 0])
    assert "checksum" in damage


def test_without_a_backup_damage_in_one_row_costs_only_that_row(database):
    database.backup_path.unlink()
    execute(database, "UPDATE baselines SET content = 7 WHERE workload = ?", NAMES[0])
    assert database.load().state.baselines.keys() == {*NAMES[1:], "/new"}


@pytest.mark.parametrize(
    "content", [None, b"", b"not a database" * 500], ids=["gone", "empty", "junk"]
)
def test_a_ruined_database_is_replaced_and_no_id_comes_back(database, content):
    database.path.unlink()
    if content is not None:
        database.path.write_bytes(content)
    with pytest.raises(DamagedError):
        database.write({"baselines": {}}, [history.of_monitoring("on", 3.0)])
    state, damage, *_ = database.load()
    assert (list(state.baselines), bool(damage)) == (NAMES, True)
    assert state.last_incident_id > 1_000_000
    aside = database.rebuild({"baselines": rows_of(*state.baselines.values())}, [])
    assert (aside and aside.read_bytes()) == content
    assert database.load().damage is None
    assert execute(database, "SELECT last_time FROM history") == [(1.0,)]


@pytest.mark.parametrize("seed", range(60))
def test_damage_anywhere_loses_nothing_that_the_backup_has(database, seed):
    rng, content = random.Random(seed), bytearray(database.path.read_bytes())
    size = rng.choice([1, 16, 4096])
    start = rng.randrange(len(content) // size) * size
    content[start : start + size] = rng.choice([rng.randbytes(size), bytes(size)])
    database.path.write_bytes(content)
    state = database.load().state
    for name in NAMES:
        assert state.baselines[name].to_fields() == baseline(name).to_fields()
    assert state.last_incident_id >= 9


def test_a_damaged_database_is_not_backed_up(database):
    before, content = database.backup_path.read_bytes(), database.path.read_bytes()
    database.path.write_bytes(content[:-8192] + bytes(8192))
    with pytest.raises(DamagedError):
        database.back_up()
    assert database.backup_path.read_bytes() == before


def test_a_header_that_says_read_only_is_damage(database):
    with database.path.open("r+b") as file:
        file.seek(18)
        file.write(b"\x55")
    with pytest.raises(DamagedError, match="read-only"):
        database.write_last_incident_id(10)


def test_a_newer_format_is_refused_and_left_alone(database):
    execute(database, "PRAGMA user_version = 3")
    assert "has format 3" in database.load().damage  # since its backup says otherwise
    database.backup_path.write_bytes(database.path.read_bytes())
    with pytest.raises(UnfitError, match="has format 3"):
        database.load()


def test_format_1_is_read_whole_and_gets_its_outbox_when_that_is_first_needed(database):
    before = database.load()
    execute(database, "DROP TABLE outbox")
    execute(database, "PRAGMA user_version = 1")
    assert database.load().damage is None
    assert list(database.load().state.baselines) == list(before.state.baselines) != []
    database.write({"outbox": {("1",): (b"",)}}, [])
    database.write({"outbox": {("1",): None}}, [])
    assert database.load().damage is None
