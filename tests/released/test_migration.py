"""The move from a release's files to the database survives a kill at any point, and a full disk."""

import itertools
import os
from pathlib import Path

import pytest

from ebph.model.baselines.baseline import Baseline
from ebph.store.migration import files
from ebph.store.packing import pack
from tests.harness import HOME, PYTHON, Daemon, run, wait_for
from tests.hung import full, private_mounts, small_disk
from tests.released import state
from tests.released.facts import RELEASES

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)

DYING = """#!/usr/bin/python3
import itertools, os, sys
sys.path[0] = {home!r}
from ebph.daemon.main import main

steps = itertools.count()

def die_at_step(event, arguments):
    is_step = event in ("os.remove", "os.rename", "os.rmdir", "sqlite3.connect", "open")
    name = str(arguments[0]) if is_step else ""
    is_state = "var/lib/ebpH" in name and (event != "open" or "ebph.db" in name)
    if (is_state or "events.jsonl." in name) and next(steps) == {step}:
        os.kill(os.getpid(), 9)

sys.addaudithook(die_at_step)
main()
"""


def old_files(folder):
    names = "incidents", "baselines", "mutes"
    return {path.relative_to(folder) for name in names for path in (folder / name).glob("*")}


def dies_at_step(daemon, step):
    """Start a daemon that kills itself before one of its steps on the disk, if it gets that far."""
    script = daemon.root / "ebphd"
    script.write_text(DYING.format(home=str(HOME), step=step))
    script.chmod(0o755)
    daemon.share_cache()
    scope = "--under", os.getpid(), f"--set=exclude={PYTHON}"
    run(script, "--root", daemon.root, "start", *scope, check=False)

    def is_done():
        return not old_files(daemon.paths.profiles) and daemon.stored().migration is None

    wait_for(lambda: not daemon.pid or is_done())
    has_died = not daemon.pid
    daemon.kill()
    return has_died


@each_release
@pytest.mark.parametrize("stride", [12, pytest.param(1, marks=pytest.mark.soak)])
def test_a_kill_at_any_step_loses_nothing(release, tmp_path, stride):
    for step in itertools.count(stride // 4, stride):
        daemon = Daemon(tmp_path / str(step))
        state.unpack(release, daemon.root)
        try:
            has_died = dies_at_step(daemon, step)
            daemon.start()
            state.assert_whole(release, daemon)
            wait_for(lambda daemon=daemon: not old_files(daemon.paths.profiles))
            assert not daemon.events("error")
        finally:
            daemon.kill()
        if not has_died:
            break
    assert step > stride


@each_release
def test_on_a_full_disk_the_old_files_stay_and_the_daemon_runs_from_them(release, own):
    def start():
        own.start(within=mounts.within)
        today = state.answers(release, own)
        state.assert_same(release, state.without(today, "report"))
        return Path(f"/proc/{own.pid}/root{own.paths.profiles}")

    state.unpack(release, own.root)
    before = old_files(own.paths.profiles)
    with private_mounts() as mounts:
        small_disk(mounts, own.paths.profiles)
        with full(mounts, own.paths.profiles):
            start()
            own.kill()
            folder = start()
            assert "No space left" in own.status()["problems"][0]
            assert (old_files(folder), list(folder.glob("*ebph.db*"))) == (before, [])
        wait_for(lambda: not old_files(folder))
        state.assert_whole(release, own)
        own.kill()
        own.start(within=mounts.within)
        state.assert_whole(release, own)


@pytest.mark.parametrize("release", RELEASES[-1:], ids=lambda release: release.name)
def test_files_of_a_release_that_has_run_again_since_are_not_lost(release, own):
    own.start().ask("mute", kind="listen")
    own.stop()
    state.unpack(release, own.root)
    own.start()
    state.assert_same(release, state.without(state.answers(release, own), "report"))
    assert "An earlier ebpH has used" in str(own.events("warning"))


@pytest.mark.parametrize("release", RELEASES[-1:], ids=lambda release: release.name)
def test_a_rollback_costs_the_database_no_baseline_and_no_incident(release, own, play):
    state.unpack(release, own.root)
    old = files.load(own.paths.profiles, print).state
    files.remove(own.paths.profiles)
    own.start().train(play, 39, then="lock")
    run(play, 41)
    [incident] = own.reported(play)
    own.stop()
    name = next(name for name, it in old.baselines.items() if not it.locked)
    locked = Baseline(name, "tree", 0)
    locked.lock(0)
    own.sql("INSERT INTO baselines VALUES (?, ?)", name, pack(locked.to_fields()))
    own.sql("UPDATE incidents SET id = 1, row = ?", pack({**incident, "id": 1}))

    state.unpack(release, own.root)
    own.start()
    times = [row["time"] for row in own.ask("incidents")]
    old_times = [it.row["time"] for it in old.incidents.values()]
    assert sorted(times) == sorted([incident["time"], *old_times])
    assert own.stored().baselines.keys() >= old.baselines.keys()
    assert own.stored().baselines[name].locked
