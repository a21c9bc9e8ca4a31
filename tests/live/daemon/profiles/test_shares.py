"""No user's programs keep another's from a profile, from its hash, or from being watched."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.harness import at_pause, install, run, running, wait_for

NOBODY = 65534


@pytest.fixture
def public():
    """A folder that every user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.mark.slow
@pytest.mark.parametrize("max_profiles", [10, 64])
def test_a_full_table_admits_a_locked_programs_successor(own, play, public, max_profiles):
    own.start(max_profiles=max_profiles)
    own.train(play, 39, then="lock")
    with own.stalled():
        for number in range(max_profiles):
            run(install("play", public / str(number)), user=NOBODY)
        play.write_bytes(play.read_bytes() + b"new")
        run(play, 110)
    wait_for(lambda: own.events("executable_replaced", play))
    assert len(own.events("anomaly", play)) == 1
    wait_for(lambda: own.status()["profiles"] <= max_profiles)
    assert own.inspect(play)["status"] == "locked"


@pytest.mark.slow
def test_one_users_many_programs_are_evicted_for_anothers(own, program, public):
    own.start(max_profiles=64)
    early = program("play", "early")
    run(early)
    for number in range(100):
        run(install("play", public / str(number)), "[9", 39, "]", user=NOBODY)
    wait_for(lambda: own.status()["profiles"] < 64)
    late = program("play", "late")
    run(late)
    assert [own.inspect(path)["count"] for path in (early, late)] == [4, 4]
    expired = own.events("profile_expired")
    assert {Path(event["path"]).parent for event in expired} == {public}
    assert own.counter("profiles_evicted") > 0


@pytest.mark.slow
def test_huge_files_do_not_hold_up_a_small_ones_hash(own, play, program):
    own.start()
    own.train(play, 39, then="lock")
    huge = [program("play", f"huge{number}") for number in range(3)]
    with own.stalled():
        for path in huge:
            os.truncate(path, 2 << 30)
            run(path)
        play.write_bytes(play.read_bytes() + b"new")
        run(play, 110)
    [event] = wait_for(lambda: own.events("executable_replaced", play))
    assert own.inspect(huge[-1])["sha256"] is None
    assert [row["sha256"] for row in own.incidents(play)] == [event["sha256"]]


@pytest.mark.slow
@pytest.mark.parametrize("adopted", [False, True], ids=["forked", "adopted"])
def test_one_users_many_threads_leave_room_for_anothers(own, play, public, adopted):
    def start():
        own.start(max_threads=64)
        own.train(play, 39, then="lock")

    if not adopted:
        start()
    with running(install("crowd", public / "crowd"), 100, user=NOBODY) as crowd:
        at_pause(crowd)
        if adopted:
            start()
        run(play, "{", "{", "{", 110, "}", "}", "}")
        assert "getppid" in [event["sequence"][-1] for event in own.events("anomaly", play)]
        assert own.counter("threads_refused") > 0
    wait_for(lambda: not own.threads(public))
    with running(public / "crowd", 40, user=NOBODY) as crowd:
        at_pause(crowd)
        assert len(own.threads(public)) == 41
