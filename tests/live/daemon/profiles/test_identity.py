"""Which file is this?"""

import hashlib
import json
import os
import shutil
from contextlib import ExitStack

import pytest

from tests.harness import at_pause, built, finish, run, running, sizes, wait_for


def rename_over(path, content):
    new = path.with_name("new")
    new.write_bytes(content)
    new.chmod(0o755)
    new.rename(path)


def overwrite(path, content):
    path.write_bytes(content)


def recreate(path, content):
    path.unlink()
    path.write_bytes(content)
    path.chmod(0o755)


each_replacement = pytest.mark.parametrize("replace", [rename_over, overwrite, recreate])


def settled(daemon, path):
    """The profile of the file now at `path`, once that is hashed."""
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return wait_for(lambda: (profile := daemon.inspect(path))["sha256"] == digest and profile)


@pytest.fixture
def earned(daemon, play):
    daemon.train(play, 39)
    return settled(daemon, play)


def test_a_profile_follows_a_rename_and_links_share_it(daemon, play, earned, tmp_path):
    assert earned["path"] == str(play)
    moved = play.rename(tmp_path / "moved")
    run(moved, 39)
    assert daemon.inspect(moved)["path"] == str(moved)
    os.link(moved, tmp_path / "hard")
    os.symlink(moved, tmp_path / "soft")
    for link in ("hard", "soft"):
        run(tmp_path / link, 39)
    [row] = daemon.profiles(tmp_path)
    assert (row["key"], row["status"], row["count"]) == (earned["key"], "normal", 20)


@each_replacement
@pytest.mark.parametrize("on_replace", ["inherit", "fresh"])
def test_a_reinstall_of_the_same_content(daemon, play, earned, replace, on_replace):
    daemon.set(on_replace=on_replace)
    replace(play, play.read_bytes())
    run(play, 39)
    profile = settled(daemon, play)
    assert (profile["status"], profile["test"]) == ("normal", earned["test"])
    assert len(daemon.profiles(play)) == 1
    assert daemon.events("executable_replaced", play) == []


@each_replacement
def test_new_content_inherits_and_its_first_run_is_checked(daemon, play, earned, replace):
    replace(play, play.read_bytes() + b"new")
    with daemon.stalled():
        run(play, 110)
    profile = settled(daemon, play)
    assert (profile["status"], profile["test"]) == ("normal", earned["test"])
    assert [event["sequence"][-1] for event in daemon.events("anomaly", play)] == ["getppid"]
    [event] = wait_for(lambda: daemon.events("executable_replaced", play))
    assert (event["old_sha256"], event["sha256"]) == (earned["sha256"], profile["sha256"])


@each_replacement
def test_new_content_starts_again_when_fresh(daemon, play, earned, replace):
    daemon.set(on_replace="fresh")
    replace(play, play.read_bytes() + b"new")
    run(play, 110)
    profile = settled(daemon, play)
    assert (profile["status"], profile["test"], profile["count"]) == ("training", [], 5)
    [event] = wait_for(lambda: daemon.events("executable_replaced", play))
    assert event["inherited"] is False


def test_new_content_that_keeps_the_size_and_the_time(daemon, play, earned):
    before = play.stat()
    play.write_bytes(play.read_bytes()[:-1] + b"!")
    os.utime(play, ns=(before.st_atime_ns, before.st_mtime_ns))
    run(play, 39)
    settled(daemon, play)
    assert len(wait_for(lambda: daemon.events("executable_replaced", play))) == 1


def test_processes_of_the_old_file_keep_the_old_profile(daemon, play):
    with running(play, ".") as old:
        at_pause(old)
        key = settled(daemon, play)["key"]
        rename_over(play, play.read_bytes() + b"new")
        run(play)
        assert settled(daemon, play)["key"] != key
        kept = daemon.ask("inspect", tid=old.pid)
        assert (kept["key"], kept["superseded"]) == (key, True)
        finish(old)


@pytest.mark.parametrize("line", ["{shell}", "/usr/bin/env dash"], ids=["direct", "env"])
@pytest.mark.parametrize("scripts", ["own", "interpreter"])
def test_scripts(daemon, program, tmp_path, line, scripts):
    daemon.set(scripts=scripts)
    shell = program("dash")
    for name, body in (("one", "cd /"), ("two", "umask 0")):
        (tmp_path / name).write_text(f"#!{line.format(shell=shell)}\n{body}\n")
        (tmp_path / name).chmod(0o755)
        run(tmp_path / name, env={"PATH": shell.parent})
    made = {
        row["comm"]: {pair[0] for pair in daemon.inspect(row["path"])["train"]} & {"chdir", "umask"}
        for row in daemon.profiles(tmp_path)
    }
    apart = {"one": {"chdir"}, "two": {"umask"}}
    assert made == (apart if scripts == "own" else {"dash": {"chdir", "umask"}})


@pytest.mark.slow
@sizes(150, 15_000)
def test_nameless_and_temporary_files_leave_nothing(daemon, play, earned, tmp_path, size):
    (tmp_path / "copies").mkdir()
    before = daemon.status()
    run(built("nameless"), size, built("play"), tmp_path / "copies")
    wait_for(lambda: not daemon.profiles(tmp_path / "copies"))
    assert daemon.status()["profiles"] <= before["profiles"] + 2
    assert daemon.counter("profiles_refused") == before["counters"]["profiles_refused"]
    assert daemon.profiles("(nameless)")[0]["count"] >= size * 2 // 3 * 4
    assert daemon.inspect(play)["test"] == earned["test"]


@pytest.mark.slow
def test_the_profile_of_a_vanished_file_expires(own, play):
    own.start()
    own.train(play, 39)
    own.ask("save")
    saved = own.paths.profiles / settled(own, play)["key"]
    play.unlink()
    assert wait_for(lambda: own.inspect(play)["missing_since"])
    own.set(expire_after="1s")
    [event] = wait_for(lambda: own.events("profile_expired", play))
    assert "gone for 1s" in event["reason"]
    own.ask("save")
    assert (own.profiles(play), saved.exists()) == ([], False)


def test_exclude_takes_patterns_and_loses_nothing(daemon, play, earned):
    daemon.set(exclude=[*daemon.status()["settings"]["exclude"], f"{play.parent}/pl?y*"])
    other = shutil.copy(play, f"{play}-too")
    for path in (play, other):
        run(path, 110)
    assert (daemon.profiles(play), daemon.events("anomaly", play)) == ([], [])
    daemon.ask("reload")
    assert daemon.inspect(play)["test"] == earned["test"]


def test_exclude_keeps_a_profile_that_has_just_taken_an_older_files_key(daemon, play, earned):
    daemon.ask("save")
    play.write_bytes(play.read_bytes() + b"the same inode")
    run(play, 39)
    wait_for(lambda: daemon.events("executable_replaced", play))
    key = daemon.inspect(play)["key"]
    daemon.set(exclude=[*daemon.status()["settings"]["exclude"], str(play)])
    daemon.ask("reload")
    assert daemon.ask("inspect", key=key)["test"] == earned["test"]


def test_hostile_names_stay_text(daemon, play):
    hostile = play.rename(
        play.with_name(os.fsdecode(b'a\nb\x1b[2J"\xff\xc2\x9b\xe2\x80\xae{key}%s'))
    )
    daemon.train(hostile, 39)
    run(hostile, 110)
    key = daemon.inspect(hostile)["key"]
    wait_for(lambda: any(event["key"] == key for event in daemon.events("incident")))  # the last
    shown = r'a\x0ab\x1b[2J"\xff\u009b\u202e{key}%s'
    lines = [line for line in daemon.log() if key in line or shown in line]
    events = [json.loads(line) for line in daemon.log("events.jsonl") if key in line]
    assert [event["type"] for event in events][:4] == [
        "profile_created",
        "start_normal",
        "command",
        "anomaly",
    ]
    assert len(lines) == len(events)
    assert all(shown in line for line in lines)
    assert events[0]["comm"] == 'a\nb\x1b[2J"\\xff\x9b\u202e{key}%s'
    for command in (
        ["ebph-ps", "-p"],
        ["ebph-ps", "-p", "--json"],
        ["ebph-admin", "inspect", "--key", key],
    ):
        assert daemon.command(*command).stdout.replace("\n", "").isprintable()


def test_a_script_is_known_when_a_timer_fires_during_its_exec(daemon, tmp_path):
    """The timer's work is queued ahead of the script's file. Long arguments give it the time."""
    script = tmp_path / "ticking.sh"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    code = (
        "import os, signal, sys; signal.signal(signal.SIGPROF, signal.SIG_IGN);"
        "words = ['x'] * 150_000; signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001);"
        "os.execv(sys.argv[1], words)"
    )
    missed = daemon.counter("scripts_missed")
    for _ in range(10):
        run("/usr/bin/python3", "-IS", "-c", code, script)
    assert daemon.counter("scripts_missed") == missed
    assert daemon.inspect(script)["count"]


def test_running_scripts_are_adopted_as_themselves_after_a_restart(own, program, tmp_path):
    shell, scripts = program("dash"), {}
    for name in ("direct", "env", "linked", "relative", "deleted"):
        scripts[name] = tmp_path / f"{name}.sh"
        interpreter = "/usr/bin/env dash" if name == "env" else shell
        scripts[name].write_text(f"#!{interpreter}\nprintf .; read _ || :\n")
        scripts[name].chmod(0o755)
    (tmp_path / "link").symlink_to(scripts["linked"])
    commands = scripts | {"linked": tmp_path / "link", "relative": "./relative.sh"}
    own.start()
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(running(command, cwd=tmp_path, env={"PATH": shell.parent}))
            for name, command in commands.items()
        }
        for process in processes.values():
            at_pause(process)
        scripts["deleted"].unlink()
        own.restart()
        paths = {name: own.ask("inspect", tid=each.pid)["path"] for name, each in processes.items()}
    assert paths == {name: str(path) for name, path in (scripts | {"deleted": shell}).items()}
    assert own.counter("scripts_missed") == 1
