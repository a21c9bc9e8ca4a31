"""ebph-ps, ebph-admin and ebph-watch, as a person runs them."""

import ctypes
import json
import os
import signal
import subprocess

import pytest

from ebph.cli.profiles import PROFILE_COMMANDS
from ebph.kernel.assets import LIBEBPH
from ebph.settings.fields import Settings
from tests.harness import BIN, assert_one_line, at_pause, finish, run, running, wait_for
from tests.kernel_side import monitoring

ROW = {
    "key",
    "comm",
    "path",
    "status",
    "count",
    "train_count",
    "last_mod",
    "anomalies",
    "normal_time",
}


def test_ps(daemon, play):
    with running(play, ".") as process:
        at_pause(process)
        for flags, heading in (
            ([], "PID COMM STATUS COUNT LAST_MOD ANOMALIES NORMAL TIME"),
            (["-t"], "PID TID COMM STATUS COUNT LAST_MOD ANOMALIES NORMAL TIME"),
            (["-p"], "KEY COMM STATUS TRAIN_COUNT LAST_MOD ANOMALIES NORMAL TIME"),
        ):
            rows = json.loads(daemon.command("ebph-ps", "--json", *flags).stdout)
            [row] = [row for row in rows if row["path"] == str(play)]
            assert row.keys() >= ROW
            assert (row["comm"], row["status"], row["normal_time"]) == ("play", "training", None)
            assert row.get("pid") == row.get("tid") == (None if "-p" in flags else process.pid)
            table = [line.split() for line in daemon.command("ebph-ps", *flags).stdout.splitlines()]
            assert " ".join(table[0]) == heading
            [line] = [line for line in table if line[0] == str(row.get("pid", row["key"]))]
            assert line[-6:] == ["play", "Training", "5", "0", "0", "-"]


def test_status(daemon):
    status = json.loads(daemon.admin("status", "--json").stdout)
    assert (status["monitoring"], status["hooks"], status["degraded"]) == (True, "full", False)
    for name in ("syscalls", "processes", "threads", "profiles", "anomalies", "lost_events"):
        assert type(status[name]) is int
    by_environment = run(
        BIN / "ebph-admin", "status", env=os.environ | {"EBPH_ROOT": str(daemon.root)}
    )
    assert f"descendants of PID {os.getpid()}" in by_environment.stdout


def test_inspect_says_why_a_profile_is_not_normal(daemon, play):
    run(play, 39)
    text = " ".join(daemon.admin("inspect", play).stdout.split())
    assert "After 16 more calls without one it freezes, and 1w later it turns normal" in text
    assert "getpid execve 4 -" in text
    for _ in range(4):
        run(play, 39)
    assert "it is stable, and turns normal at" in daemon.inspect(play)["outlook"]


def test_each_kind_of_target(daemon, play, tmp_path):
    (tmp_path / "link").symlink_to(play)
    with running(play, ".") as process:
        at_pause(process)
        key = daemon.inspect(play)["key"]
        search = {"env": os.environ | {"PATH": str(play.parent)}}
        for target in (["link"], ["play"], ["--key", key], ["--tid", process.pid]):
            answer = daemon.admin("inspect", *target, "--json", cwd=tmp_path, **search)
            assert json.loads(answer.stdout)["key"] == key


def test_a_command_reports_its_result_and_is_logged(daemon, play):
    run(play, 39)
    assert daemon.admin("lock", play).stdout.endswith("is locked\n")
    assert_one_line(daemon.admin("reset", play, check=False), 1, "is locked", "unlock")
    assert json.loads(daemon.admin("--json", "unlock", play).stdout)["status"] == "normal"
    logged = daemon.events("command", play)
    assert [event["command"] for event in logged] == ["lock", "unlock"]
    daemon.ask("tolerize", play)
    assert daemon.events("command", play)[-1]["caller_pid"] == os.getpid()


def test_delete_removes_the_file_and_a_running_process_starts_afresh(daemon, play):
    with running(play, 39, ".", 110, ".", 102, 104) as process:
        at_pause(process)
        saved = daemon.paths.profiles / daemon.ask("normalize", play)["key"]
        daemon.ask("save")
        assert saved.exists()
        daemon.ask("delete", play)
        assert not saved.exists()
        process.stdin.write(b".")
        at_pause(process)
        wait_for(lambda: daemon.threads(play))
        finish(process)
    profile = daemon.inspect(play)
    assert (profile["status"], profile["count"], profile["anomalies"]) == ("training", 3, 0)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["inspect", "/no/such/file"], 1, "no profile for /no/such/file"),
        (["reset", "--key", "12345"], 1, "no profile has the key 12345"),
        (["lock", "--tid", "1"], 1, "no watched thread"),
        (["lock", "--key", "twelve"], 2, "not a whole number"),
        (["lock"], 2, "required"),
        (["set", "normal_wiat", "3s"], 2, "Did you mean normal_wait"),
        (["set", "anomaly_limit", "-1"], 2, "from 0 to"),
        (["set", "hooks", "exit-only"], 1, "restart"),
        (["log-sequences", "2"], 2, "invalid choice"),
    ],
    ids=str,
)
def test_bad_input(daemon, arguments, status, cause):
    assert_one_line(daemon.admin(*arguments, check=False), status, cause)


def test_set_and_log_sequences(daemon):
    daemon.admin("set", "normal_wait", "36h")
    daemon.admin("log-sequences", "1")
    settings = daemon.status()["settings"]
    assert (settings["normal_wait"], settings["log_sequences"]) == ("1d12h", True)


def call_from_a_child_that_shares_our_memory(function, argument):
    """As after a vfork. A uprobe picks processes by their memory, so ours fires for this child."""
    stack, clone_vm, clone_vfork = ctypes.create_string_buffer(1 << 16), 0x100, 0x4000
    top, flags = ctypes.byref(stack, len(stack)), clone_vm | clone_vfork | signal.SIGCHLD
    pid = ctypes.CDLL(None).clone(function, top, flags, ctypes.c_uint64(argument))
    assert pid > 0
    assert os.WIFEXITED(os.waitpid(pid, 0)[1])


def test_another_process_that_loads_libebph_changes_nothing(daemon, play):
    daemon.train(play, 39)
    before = daemon.inspect(play)
    library = ctypes.CDLL(str(LIBEBPH))
    total = len(daemon.ask("profiles")) + daemon.counter("profiles_expired") + 100
    # A ref is a serial number and a block's index, and both are small: try every one.
    for name in PROFILE_COMMANDS:
        command = getattr(library, f"ebph_{name}")
        for ref in (serial << 32 | index for serial in range(total * 2) for index in range(total)):
            command(ctypes.c_uint64(ref), ctypes.c_uint64(0))
    assert daemon.inspect(play) == before

    # Those calls never fired the daemon's uprobe. One that does needs this process as the daemon.
    with monitoring(Settings()) as monitor:
        monitor.pool.supply_kernel()
        with open(play, "rb") as file:
            ref = monitor.commands.send("enrol", file.fileno()).ref
        call_from_a_child_that_shares_our_memory(library.ebph_lock, ref)
        assert monitor.profiles.state(ref).status == "training"
        library.ebph_lock(ctypes.c_uint64(ref))
        assert monitor.profiles.state(ref).status == "locked"


def test_watch_follows_and_notifies(daemon, play, tmp_path):
    recorder = tmp_path / "notify-send"
    recorder.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >> {tmp_path}/notified\n')
    recorder.chmod(0o755)
    hostile = play.rename(play.with_name("<b>&"))
    daemon.train(hostile, 39)
    options = {"stderr": subprocess.PIPE, "env": os.environ | {"PATH": str(tmp_path)}}
    with running(BIN / "ebph-watch", "--root", daemon.root, "--notify", **options) as watch:
        assert b"waiting" in watch.stderr.readline()
        run(hostile, 110)
        assert watch.stdout.readline().decode().rstrip() in daemon.log()
        notified = tmp_path / "notified"
        wait_for(lambda: notified.exists() and "GETPPID" in notified.read_text())
    assert "(&lt;b&gt;&amp; " in notified.read_text()


def test_a_list_setting_is_added_to_and_removed_from(daemon):
    default = list(Settings().protect)
    said = daemon.admin("set", "protect.add", "/opt/a,*/sshd").stdout
    has = f"The list protect has {len(default) + 1} items"
    assert said == f"{has}; added /opt/a; it already had */sshd\n"
    said = daemon.admin("set", "protect.remove", "*/sshd,/opt/b").stdout
    has = f"The list protect has {len(default)} items"
    assert said == f"{has}; removed */sshd; it did not have /opt/b\n"
    assert_one_line(daemon.admin("set", "protect.add", "/opt/c,d", check=False), 2, "protect.add")
    assert_one_line(daemon.admin("set", "response.add", "audit", check=False), 2, "not a list")
    assert daemon.status()["settings"]["protect"] == [*default[1:], "/opt/a"]
    result = json.loads(daemon.admin("--json", "set", "redact.add", "--", "--pin").stdout)
    assert (result["name"], result["value"]) == ("redact", ["--pin"])
