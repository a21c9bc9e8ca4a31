"""The names of containers, in real cgroups. tests/guest/inside/containers/ has real runtimes."""

import os
import secrets
import shutil

import pytest

from tests.containers import ENTER, container
from tests.harness import Daemon, at_pause, run, running, separate_cgroup, wait_for
from tests.hung import private_mounts, threads_waiting_in

HOSTILE = "a\n2026-12-25 00:00:00 INFO: forged \x1b[2J{pid}"


@pytest.fixture
def store(daemon, tmp_path):
    daemon.set(runtime_folders=tmp_path / "store")
    return tmp_path / "store"


def workloads(daemon):
    return {it["name"] for it in daemon.ask("workloads") if it["kind"] == "container"}


def test_hostile_names_reach_every_output_as_text(daemon, store, play):
    daemon.train(play, 39, ".", ".", then="lock")
    with (
        container(store, f"{HOSTILE}:1", HOSTILE) as (number, enter),
        running(*enter, play, 39, ".", 41, ".") as process,
    ):
        at_pause(process)
        [row] = [it for it in daemon.ask("processes") if it["pid"] == process.pid]
        listing = daemon.command("ebph-ps").stdout
        process.stdin.write(b".")
        at_pause(process)
    [incident], anomaly = daemon.incidents(play), daemon.events("anomaly", play)[0]
    for fields in (row, incident, anomaly):
        names = [fields[it] for it in ("container", "container_name", "image", "pod", "namespace")]
        assert names == [number, HOSTILE, f"{HOSTILE}:1", "web-0", "shop"]
    shown = daemon.admin("incidents").stdout, daemon.admin("incident", incident["id"]).stdout
    for text in (listing, *shown, "\n".join(daemon.log())):
        assert "shop/web-0" in text
        assert "\x1b" not in text
        assert "\n2026-12-25 00:00:00 INFO: forged" not in text


def test_containers_of_50_ms_are_named_and_leave_nothing_behind(own, tmp_path, program):
    own.start(runtime_folders=tmp_path, baseline_wait="5s")
    dropped = program("sleep", "dropped")
    dropped.parent.chmod(0o1777)

    def start_and_stop(times):
        for count in range(times):
            with container(tmp_path, f"brief:{count}", f"brief-{count}") as (_, enter):
                run(*enter, dropped, 0.05)

    before = own.status()["origins"]
    start_and_stop(20)
    assert workloads(own) == {"brief"}
    assert [it["container_name"] for it in own.incidents(dropped)] == ["brief-0"]
    assert not own.counter("containers_unnamed")
    wait_for(lambda: not own.status()["containers"], "the containers to be forgotten")
    wait_for(lambda: own.status()["origins"] <= before, "their origins to be freed")


def test_a_container_that_no_runtime_has_is_counted_and_named_by_its_program(daemon, play):
    before = daemon.counter("containers_unnamed")
    with separate_cgroup(f"crio-{secrets.token_hex(32)}.scope") as (_, cgroup):
        run(*ENTER, cgroup, play, 39)
    assert str(play) in workloads(daemon)
    assert daemon.counter("containers_unnamed") == before + 1


@pytest.mark.parametrize("below", [[], ["user-0.slice"], ["deep"] * 16], ids=len)
def test_a_delegate_cannot_pose_as_a_container(daemon, store, play, below):
    daemon.train(play, 39, then="lock")
    with container(store, below=["delegated.service", *below]) as (number, enter):
        os.chown(enter[-1].parents[len(below)], 65534, 65534)
        with running(*enter, play, 41, ".") as process:
            at_pause(process)
            [row] = [it for it in daemon.ask("processes") if it["pid"] == process.pid]
            assert [it["image"] for it in daemon.incidents(play)] == [None]
    assert (row["container"], row["container_name"], row["image"]) == (number, None, None)


def test_a_store_that_hangs_holds_up_no_event(own, tmp_path, program):
    play, hung, store = program("play"), tmp_path / "hung", tmp_path / "store"
    play.parent.chmod(0o1777)
    with private_mounts() as mounts, container(store) as (number, enter):
        own.start(within=mounts.within, runtime_folders=f"{hung},{store}")
        own.train(shutil.copy(play, tmp_path / "other"), 39, then="lock")
        with mounts.hang(hung), running(*enter, tmp_path / "other", 41, ".") as process:
            at_pause(process)
            wait_for(lambda: threads_waiting_in(own.pid), "the store to be read")
            assert {it["container"] for it in own.events("anomaly")} == {number}
            run(*enter, play, 39)
            wait_for(lambda: [it for it in own.events("new_access") if it["container"]])
            assert workloads(own) == {f"{tmp_path}/other (container)"}
        wait_for(lambda: workloads(own) == {"shop/web"}, "the name")


def test_two_daemons_cannot_share_their_profiles(own, tmp_path):
    own.start()
    second = Daemon(tmp_path / "second")
    second.paths.profiles.parent.mkdir(parents=True)
    second.paths.profiles.symlink_to(own.paths.profiles)
    try:
        with pytest.raises(AssertionError, match="another ebphd"):
            second.start()
    finally:
        second.kill()
