"""What a real daemon does about a damaged, locked or unfinished database."""

import contextlib
import os
import shutil
import sqlite3

import pytest

from ebph.errors import EbphError
from tests.harness import assert_one_line, run, wait_for
from tests.pending import assert_detects
from tests.services import Service


def answers(daemon, service):
    baseline = service.baseline()
    return daemon.ask("incidents"), daemon.ask("mutes"), baseline["entries"], baseline["departures"]


@pytest.mark.parametrize("ruin", [os.unlink, lambda path: path.write_bytes(b"junk" * 5000)])
def test_a_running_daemon_loses_nothing_with_its_database(own, tmp_path, ruin):
    own.start()
    with Service(own, tmp_path / "app.py") as service:
        service.normalize()
        assert service.news("open('new.txt', 'w').close()")
    wait_for(lambda: own.stored().incidents)
    wait_for(own.paths.database.with_suffix(".db.backup").exists)
    ruin(own.paths.database)
    own.ask("mute", kind="listen")
    before = answers(own, service)
    own.kill()
    own.start()
    assert answers(own, service) == before
    [error] = own.events("error")
    assert f"{own.paths.database} is damaged" in error["message"]


def test_the_backup_takes_the_place_of_a_ruined_database(own, play, tmp_path):
    own.start()
    with Service(own, tmp_path / "app.py") as service:
        service.normalize()
        assert service.news("open('new.txt', 'w').close()")
    own.restart()
    before = answers(own, service)
    own.stop()
    own.paths.database.write_bytes(junk := b"junk" * 5000)
    own.start()
    assert answers(own, service) == before
    assert "comes from the backup" in own.events("error")[0]["message"]
    assert own.paths.database.with_suffix(".db.damaged").read_bytes() == junk
    assert not own.status()["degraded"]


def test_a_committed_profile_reaches_its_file_after_a_crash(own, play, tmp_path):
    own.start()
    file = own.paths.profiles / own.train(play, 39)["key"]
    shutil.copy(file, tmp_path / "normal")
    own.ask("lock", play)
    own.kill()
    own.sql("INSERT INTO pending_profiles VALUES (?, ?)", file.name, locked := file.read_bytes())
    shutil.copy(tmp_path / "normal", file)
    own.start()
    assert own.inspect(play)["status"] == "locked"
    assert (file.read_bytes(), own.stored().pending_profiles) == (locked, {})


def test_a_query_reports_and_saves_no_incident(own, play):
    own.start()
    own.train(play, 39, then="lock")
    listed_early = False
    for _ in range(20):  # the tick may come between the two requests
        announced = own.status()["incidents"]
        run(play, 41)
        listed = len(own.incidents(play))
        if listed_early := listed > announced == own.status()["incidents"]:
            break
    assert listed_early


@pytest.mark.slow
def test_a_database_that_another_program_has_locked_stops_no_detection(own, play):
    own.start()
    own.train(play, 39, then="lock")
    with contextlib.closing(sqlite3.connect(own.paths.database)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert_detects(own, play)
        with pytest.raises(EbphError, match="database is locked"):
            own.ask("mute", kind="listen")
    wait_for(lambda: own.stored().incidents and not own.status()["degraded"])


def test_a_database_of_a_newer_release_is_left_alone(own):
    own.start().stop()
    own.sql("PRAGMA user_version = 2")
    start = own.command("ebphd", "start", "--under", os.getpid(), check=False)
    assert_one_line(start, 1, "has format 2")
