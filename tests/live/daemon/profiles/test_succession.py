"""A program that is checked stays so, or an event says that it is not."""

import hashlib
import os
import shutil
from contextlib import ExitStack

import pytest

from tests.harness import PYTHON, at_pause, built, install, run, running, wait_for

NOBODY = 65534


def release(path, extra=b""):
    install("play", path).write_bytes(built("play").read_bytes() + extra)
    return path


def point(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    return link


def lock(daemon, path, **options):
    run(path, 39, **options)
    path = os.path.join(options.get("cwd", ""), path)
    wait_for(lambda: daemon.inspect(path)["sha256"])
    return daemon.ask("lock", path)


def becomes(daemon, path, status):
    return wait_for(lambda: daemon.inspect(path)["status"] == status, f"{path} to be {status}")


def warnings(daemon, path):
    return [each["message"] for each in daemon.events("warning") if str(path) in each["message"]]


@pytest.mark.parametrize("extra", [b"", b"new"], ids=["same", "changed"])
@pytest.mark.parametrize("layout", ["file", "folder"])
def test_a_link_that_is_pointed_at_a_new_release(daemon, tmp_path, layout, extra):
    old, new = release(tmp_path / "old/tool"), release(tmp_path / "new/tool", extra)
    link, name = (tmp_path / "tool", "") if layout == "file" else (tmp_path / "current", "tool")
    lock(daemon, point(link, old.parent if name else old) / name)
    daemon.ask("response", old, mode="audit")
    point(link, new.parent if name else new)
    shutil.rmtree(old.parent)
    with daemon.stalled():
        run(link / name, 110)
    wait_for(lambda: daemon.events("profile_created", new))
    profile = daemon.inspect(new)
    assert (profile["status"], profile["own_response"]) == ("locked", "audit")
    assert [event["sequence"][-1] for event in daemon.events("anomaly", new)] == ["getppid"]
    wait_for(lambda: not extra or daemon.events("executable_replaced", new))
    replaced = [event["old_path"] for event in daemon.events("executable_replaced", new)]
    assert replaced == ([str(old)] if extra else [])


def test_a_link_is_remembered_across_a_restart_and_the_old_release_stays_locked(own, tmp_path):
    old, new = release(tmp_path / "old/tool"), release(tmp_path / "new/tool")
    lock(own.start(), point(tmp_path / "tool", old))
    own.restart()
    with own.stalled():
        run(point(tmp_path / "tool", new), 110)
    wait_for(lambda: own.events("profile_created", new))
    run(old, 110)
    assert [len(own.events("anomaly", path)) for path in (old, new)] == [1, 1]


def test_a_link_that_is_run_by_a_relative_name(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = release(tmp_path / "old/tool"), release(tmp_path / "new/tool", b"new")
    point(tmp_path / "tool", old)
    lock(daemon, "./tool", cwd=tmp_path)
    point(tmp_path / "tool", new)
    run("./tool", 39)
    becomes(daemon, new, "locked")


def test_a_file_that_is_replaced_by_a_link(daemon, play, tmp_path):
    lock(daemon, play)
    daemon.ask("response", play, mode="audit")
    new = release(tmp_path / "opt/play", b"new")
    run(point(play, new), 39)
    becomes(daemon, new, "locked")
    assert daemon.inspect(new)["own_response"] == "audit"


def test_a_strangers_link_passes_nothing_on(daemon, tmp_path):
    old, new = release(tmp_path / "old/tool"), release(tmp_path / "new/tool", b"new")
    link = point(tmp_path / "tool", old)
    lock(daemon, link)
    os.lchown(point(link, new), NOBODY, NOBODY)
    run(link, 39)
    wait_for(lambda: daemon.events("profile_created", new))
    assert [daemon.inspect(path)["status"] for path in (old, new)] == ["locked", "training"]


@pytest.mark.parametrize("put", [os.rename, os.link, os.symlink])
def test_a_release_that_was_tried_before_it_was_installed(daemon, play, tmp_path, put):
    lock(daemon, play)
    new = release(tmp_path / "build/play", b"new")
    run(new, 39)
    play.unlink()
    put(new, play)
    run(play, 39)
    becomes(daemon, play, "locked")
    [event] = wait_for(
        lambda: [it for it in daemon.events("executable_replaced") if it["old_path"] == str(play)]
    )
    assert (event["inherited"], event["status"]) == (True, "locked")


def test_a_link_pointed_at_some_other_program_is_reported(daemon, play, program, tmp_path):
    shell = program("dash")
    run(shell, "-c", ":")
    lock(daemon, point(tmp_path / "tool", play))
    run(point(tmp_path / "tool", shell), "-c", ":")
    [event] = wait_for(lambda: daemon.events("executable_replaced", shell))
    assert (event["old_path"], event["inherited"]) == (str(play), False)
    assert daemon.inspect(shell)["status"] == "training"


def test_folders_of_versions_with_no_link(daemon, tmp_path):
    first, second, third = (release(tmp_path / f"app-1.{n}/bin/tool", b"%d" % n) for n in range(3))
    lock(daemon, first)
    first.unlink()
    run(second, 39)
    becomes(daemon, second, "locked")
    run(third, 39)
    [warning] = wait_for(lambda: warnings(daemon, third))
    assert f"another version of {second}, which is locked" in warning
    assert daemon.inspect(third)["status"] == "training"


def test_a_locked_program_whose_file_goes_is_reported(daemon, play):
    lock(daemon, play)
    play.unlink()
    assert "its file is gone" in wait_for(lambda: warnings(daemon, play))[0]


@pytest.mark.parametrize("moved", ["file", "folder"])
def test_a_program_that_leaves_an_excluded_folder_is_watched(daemon, tmp_path, moved):
    daemon.set(exclude=f"{PYTHON},{tmp_path}/build/*")
    inside, outside = release(tmp_path / "build/bin/tool"), tmp_path / "bin/tool"
    for _ in range(2):
        run(inside, 39)
        assert daemon.profiles(tmp_path) == []
    if moved == "file":
        outside.parent.mkdir()
        inside.rename(outside)
    else:
        inside.parent.rename(outside.parent)
    run(outside, 39)
    assert daemon.inspect(outside)["count"] == 5


def test_a_locked_program_that_is_run_from_an_excluded_folder(daemon, play, tmp_path):
    daemon.set(exclude=f"{PYTHON},{tmp_path}/build/*")
    (tmp_path / "build").mkdir()
    lock(daemon, play)
    away = play.rename(tmp_path / "build/play")
    run(away, 39)
    assert "not checked" in wait_for(lambda: warnings(daemon, away))[0]
    run(away.rename(play), 39)
    becomes(daemon, play, "locked")


def test_a_mount_at_an_excluded_path_does_not_exclude_an_upgrade(daemon, play, tmp_path):
    daemon.set(exclude=f"{PYTHON},{tmp_path}/build/*")
    (tmp_path / "build").mkdir()
    lock(daemon, play)
    release(play, b"new")
    script = f"mount --bind {play.parent} {tmp_path}/build; exec {tmp_path}/build/play 39"
    run("unshare", "--mount", "sh", "-ec", script)
    assert daemon.inspect(play)["status"] == "locked"


def test_a_short_program_in_another_mount_namespace_is_hashed(daemon, tmp_path):
    script = f"mount -t tmpfs none {tmp_path}; cp {built('play')} {tmp_path}; "
    script += f"sh -c '{tmp_path}/play 39; :'; printf .; read _"
    with ExitStack() as stack:
        with daemon.stalled():
            at_pause(stack.enter_context(running("unshare", "--mount", "sh", "-ec", script)))
        digest = wait_for(lambda: daemon.inspect(tmp_path / "play")["sha256"])
    assert digest == hashlib.sha256(built("play").read_bytes()).hexdigest()


@pytest.mark.parametrize("first", ["known", "new"])
def test_upgrades_that_the_daemon_hears_of_all_at_once(daemon, play, first):
    lock(daemon, play)
    with daemon.stalled():
        if first == "new":
            release(play.with_name("next"), b"1").rename(play)
        play.chmod(0o700)
        run(play, 39)
        release(play.with_name("next"), b"22").rename(play)
        run(play, 39)
    digest = hashlib.sha256(play.read_bytes()).hexdigest()
    wait_for(lambda: digest in [it["sha256"] for it in daemon.events("executable_replaced", play)])
    profile = daemon.inspect(play)
    assert (profile["status"], profile["superseded"]) == ("locked", False)
    assert len(daemon.events("executable_replaced", play)) == (2 if first == "new" else 1)


@pytest.mark.parametrize("way", ["real path", "from its folder"])
def test_a_new_release_that_is_not_run_through_the_link(daemon, tmp_path, way):
    old, new = release(tmp_path / "blue/tool"), release(tmp_path / "green/tool", b"new")
    lock(daemon, point(tmp_path / "current", old.parent) / "tool")
    point(tmp_path / "current", new.parent)
    run(new if way == "real path" else "./tool", 39, cwd=tmp_path / "current")
    becomes(daemon, new, "locked")


def test_a_link_that_only_lock_was_given(daemon, tmp_path):
    old, new = release(tmp_path / "blue/tool"), release(tmp_path / "green/tool", b"new")
    link = point(tmp_path / "current", old.parent) / "tool"
    run(old, 39)
    daemon.ask("lock", link)
    point(tmp_path / "current", new.parent)
    run(link, 110)
    assert len(daemon.events("anomaly", new)) == 1


@pytest.mark.parametrize("ran_before", [False, True])
@pytest.mark.parametrize("was", ["file", "link"])
def test_a_link_into_an_excluded_folder_is_reported(daemon, tmp_path, was, ran_before):
    daemon.set(exclude=f"{PYTHON},{tmp_path}/build/*")
    name, new = tmp_path / "tool", release(tmp_path / "build/tool", b"new")
    lock(daemon, release(name) if was == "file" else point(name, release(tmp_path / "old/tool")))
    if ran_before:
        run(new, 39)
        assert daemon.profiles(new) == []
    run(point(name, new), 39)
    assert "not checked" in wait_for(lambda: warnings(daemon, new))[0]


def test_a_release_that_was_locked_beforehand_takes_the_response(daemon, play, tmp_path):
    lock(daemon, play)
    daemon.ask("response", play, mode="audit")
    lock(daemon, new := release(tmp_path / "build/play", b"new"))
    run(new.rename(play), 39)
    wait_for(lambda: daemon.events("executable_replaced", play))
    assert daemon.inspect(play)["own_response"] == "audit"


def test_commands_by_path_mind_the_processes_of_an_older_release(daemon, play):
    lock(daemon, play)
    daemon.ask("response", play, mode="audit")
    with running(play, ".") as old:
        at_pause(old)
        run(release(play.with_name("next"), b"new").rename(play), 39)
        wait_for(lambda: daemon.events("executable_replaced", play))
        daemon.ask("response", play, mode="off")
        older = daemon.ask("inspect", tid=old.pid)
        assert (older["superseded"], older["own_response"]) == (True, "off")
        assert f"--key {older['key']}" in daemon.ask("unlock", play)["message"]
