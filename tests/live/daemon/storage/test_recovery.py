"""What a real daemon does about a damaged, locked or unfinished database."""

import contextlib
import json
import os
import shutil
import sqlite3

import pytest

from ebph.errors import EbphError
from ebph.model.profile import Status
from ebph.store.directory import read_file
from tests.harness import assert_one_line, run, wait_for
from tests.pending import assert_detects
from tests.services import Service


def backup_of(daemon):
    return daemon.paths.database.with_suffix(".db.backup")


def answers(daemon, service):
    baseline = service.baseline()
    return daemon.ask("incidents"), daemon.ask("mutes"), baseline["entries"], baseline["departures"]


RUINS = {
    "deleted": os.unlink,
    "junk": lambda path: path.write_bytes(b"junk" * 5000),
    "an older copy": lambda path: path.write_bytes(path.with_suffix(".db.backup").read_bytes()),
}


@pytest.mark.parametrize("ruin", RUINS)
def test_a_running_daemon_loses_nothing_with_its_database(own, tmp_path, ruin):
    own.start()
    with Service(own, tmp_path / "app.py") as service:
        service.normalize()
        assert service.news("open('new.txt', 'w').close()")
    wait_for(lambda: own.stored().incidents)
    wait_for(backup_of(own).exists)
    RUINS[ruin](own.paths.database)
    own.ask("mute", kind="listen")
    before = answers(own, service)
    own.kill()
    own.start()
    assert answers(own, service) == before
    [error] = own.events("error")
    assert f"{own.paths.database} is damaged" in error["message"]


@pytest.mark.slow
def test_an_idle_daemon_notices_that_its_database_is_gone(own):
    own.start().ask("mute", kind="listen")
    wait_for(backup_of(own).exists)
    own.paths.database.unlink()
    wait_for(own.paths.database.exists)
    assert own.stored().mutes.mutes


def test_history_that_is_lost_with_the_database_makes_no_false_gap(own):
    own.start().restart()
    started = own.status()["started"]
    own.paths.database.unlink()
    own.ask("save")
    own.restart()
    report = json.loads(own.admin("report", "--json").stdout)
    first, _ = report["gaps"]
    assert first["end"] == pytest.approx(started, abs=1)
    assert "full or damaged" in str(report["notes"])


def test_what_ended_learning_by_itself_is_still_checked_after_a_crash(own, tmp_path):
    def is_saved():
        baseline = own.stored().baselines.get(service.name)
        return baseline and baseline.stage() == "watching" and baseline

    own.start()
    with Service(own, tmp_path / "app.py") as service:
        own.set(baseline_wait="300ms")
        wait_for(is_saved)
        assert service.news("open('new.txt', 'w').close()")
        wait_for(lambda: list(is_saved().departures) and own.stored().incidents)
        own.kill()
        own.start()
        service.do("open('new.txt', 'w').close()")
        wait_for(lambda: service.incidents()[0]["count"] == 2)
        assert len(service.incidents()) == 1


def test_a_profile_that_became_normal_by_itself_is_normal_after_a_crash(own, play):
    own.start().set(normal_wait="200ms")
    wait_for(lambda: run(play, *[39] * 200) and own.inspect(play)["status"] == "normal")
    file = own.paths.profiles / own.inspect(play)["key"]
    wait_for(lambda: file.exists() and read_file(file).state.status is Status.NORMAL)
    own.kill()
    own.start()
    assert own.inspect(play)["status"] == "normal"


def test_damage_that_only_the_last_backup_finds_is_repaired(own):
    own.start().stop()
    own.sql("CREATE TABLE unread AS SELECT 1")
    content = own.paths.database.read_bytes()
    own.paths.database.write_bytes(content[:-4096] + bytes(4096))
    own.start().stop()
    assert "integrity check" in own.events("error")[0]["message"]
    assert own.sql("PRAGMA integrity_check") == [("ok",)]


def test_losing_the_backup_too_is_an_error_and_spares_the_evidence(own, play):
    own.start().train(play, 39, then="lock")
    run(play, 41)
    own.stop()
    for path in own.paths.profiles.glob("ebph.db*"):
        path.unlink()
    own.start()
    assert "baselines and incidents are lost" in own.events("error")[0]["message"]
    assert own.counter("baselines_damaged") == own.counter("incidents_damaged") == 1
    assert any(own.paths.evidence.with_suffix(".damaged").iterdir())
    run(play, 41)
    assert own.incidents(play)[0]["id"] > own.events("incident")[0]["id"]


def test_the_backup_takes_the_place_of_a_ruined_database(own, play, tmp_path):
    own.start()
    with Service(own, tmp_path / "app.py") as service:
        service.normalize()
        assert service.news("open('new.txt', 'w').close()")
    own.restart()
    before = answers(own, service)
    own.stop()
    own.paths.database.write_bytes(junk := b"junk" * 5000)
    assert json.loads(own.admin("report", "--json").stdout)["history_since"]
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
    own.sql("PRAGMA user_version = 3")
    shutil.copy(own.paths.database, backup_of(own))
    start = own.command("ebphd", "start", "--under", os.getpid(), check=False)
    assert_one_line(start, 1, "has format 3")
