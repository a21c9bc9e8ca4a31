"""`accept` teaches the profile that runs now, and never an unrelated one."""

import os
import shutil

import pytest

from ebph.errors import EbphError
from tests.harness import at_pause, built, finish, go_on, run, running, wait_for


def upgrade(path, version, *, in_place=False):
    new = path if in_place else path.with_suffix(".new")
    new.write_bytes(built("play").read_bytes() + b"." * version)
    new.chmod(0o755)
    new.replace(path)


def an_incident(daemon, play):
    daemon.train(play, 39, then="lock")
    run(play, 39, 110)
    [incident] = wait_for(lambda: daemon.incidents(play))
    return incident


def assert_is_quiet(daemon, play):
    before = len(daemon.events("anomaly", play))
    run(play, 39, 110)
    assert daemon.inspect(play)["status"] == "locked"
    assert len(daemon.events("anomaly", play)) == before


@pytest.mark.parametrize("in_place", [False, True], ids=["renamed", "same inode"])
@pytest.mark.parametrize("has_run", [[True], [False], [True, True], [True, False]], ids=str)
def test_after_upgrades(daemon, play, has_run, in_place):
    incident = an_incident(daemon, play)
    for version, runs in enumerate(has_run, 1):
        upgrade(play, version, in_place=in_place)
        if runs:
            run(play, 39)
    [accepted] = daemon.ask("accept", ids=[incident["id"]])["incidents"]
    logged, key = daemon.events("command")[-1], daemon.inspect(play)["key"]
    assert accepted["profiles"][-1]["key"] == key
    assert (logged["id"], logged["key"], logged["path"]) == (incident["id"], key, str(play))
    assert_is_quiet(daemon, play)


def test_every_version_that_still_runs_is_taught(daemon, play):
    incident = an_incident(daemon, play)
    upgrade(play, 1)
    run(play, 39)
    upgrade(play, 2)
    run(play, 39)
    daemon.ask("accept", ids=[incident["id"]])
    versions = [daemon.ask("inspect", key=row["key"]) for row in daemon.profiles(play)]
    assert [["getppid", "getpid", [1]] in each["test"] for each in versions] == [True] * 3


def test_an_incident_of_the_old_version_after_the_upgrade(daemon, play):
    daemon.train(play, ".", 39, then="lock")
    with running(play, ".", 39, 110) as old:
        at_pause(old)
        upgrade(play, 1)
        run(play, ".", 39)
        go_on(old)
        finish(old)
    [incident] = wait_for(lambda: daemon.incidents(play))
    daemon.ask("accept", ids=[incident["id"]])
    run(play, ".", 39, 110)
    assert daemon.inspect(play)["anomalies"] == 0


def test_after_an_upgrade_and_a_restart(own, play):
    incident = an_incident(own.start(), play)
    upgrade(play, 1)
    run(play, 39)
    own.restart()
    own.ask("accept", ids=[incident["id"]])
    assert_is_quiet(own, play)


def test_after_the_old_file_was_moved_aside_and_run(daemon, play):
    incident = an_incident(daemon, play)
    os.link(play, play.with_suffix(".old"))
    upgrade(play, 1)
    run(play, 39)
    run(play.with_suffix(".old"), 39)
    daemon.ask("accept", ids=[incident["id"]])
    assert_is_quiet(daemon, play)


def test_a_stranger_with_the_inode_is_not_taught(daemon, play, tmp_path):
    incident = an_incident(daemon, play)
    daemon.ask("unlock", play)
    daemon.ask("delete", play)
    stranger = play.rename(tmp_path / "stranger")
    shutil.copy(built("play"), stranger)
    assert daemon.train(stranger, 39)["key"] == incident["key"]
    with pytest.raises(EbphError, match="is gone"):
        daemon.ask("accept", ids=[incident["id"]])


def test_another_program_at_the_same_path_in_another_namespace_is_not_taught(daemon, program, play):
    daemon.train(play, 39, then="lock")
    guest = program("play", "guest")
    upgrade(guest, 1)
    inside = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount --bind {guest} {play}; exec {play} "$@"',
        "sh",
    )
    run(*inside, 39)
    key = daemon.ask("normalize", guest)["key"]
    run(*inside, 39, 110)
    [incident] = wait_for(lambda: daemon.incidents(play))
    daemon.ask("delete", key=key)
    with pytest.raises(EbphError, match="is gone"):
        daemon.ask("accept", ids=[incident["id"]])
