"""Starting, stopping, saving, and staying within scope."""

import os
import signal
import subprocess

import pytest

from tests.harness import (
    BIN,
    PATIENCE,
    assert_one_line,
    at_pause,
    finish,
    go_on,
    new_cgroup,
    run,
    running,
    wait_for,
)


def test_a_restart_brings_everything_back_and_sets_damage_aside(own, program):
    own.start(normal_wait="2d")
    plays = {
        name: program("play", name) for name in ("training", "frozen", "normal", "locked", "wide")
    }
    run(plays["training"], 39, 110)
    run(plays["frozen"], "[200", 39, "]")
    own.train(plays["normal"], 39, 110)
    run(plays["normal"], 39, 102)
    own.train(plays["locked"], 39, then="lock")
    own.train(plays["wide"], *range(20, 300))
    victim = program("play", "victim")
    run(victim)
    before = {name: own.inspect(path) for name, path in plays.items()}
    assert [each["status"] for each in before.values()] == [*list(plays)[:4], "normal"]
    damaged = own.paths.profiles / own.inspect(victim)["key"]
    first = own.pid
    assert_one_line(own.command("ebphd", "run", "--under", os.getpid(), check=False), 1, first)
    assert own.paths.pid_file.read_text() == f"{first}\n"

    own.stop()
    assert not own.paths.socket.exists()
    assert not own.paths.pid_file.exists()
    content = damaged.read_bytes()[:-20]
    damaged.write_bytes(content)
    own.start(normal_wait="2d")

    assert {name: own.inspect(path) | {"outlook": ""} for name, path in plays.items()} == {
        name: profile | {"outlook": ""} for name, profile in before.items()
    }
    [warning] = own.events("warning")
    assert f"{damaged} is damaged: its checksum" in warning["message"]
    assert damaged.with_suffix(".damaged").read_bytes() == content
    run(plays["locked"], 39)
    run(plays["wide"], *range(20, 300))
    assert own.status()["anomalies"] == 0
    run(plays["locked"], 110)
    run(plays["wide"], *range(20, 299), 20)
    assert own.status()["anomalies"] == 2


def test_saving(daemon, play):
    run(play, 39)
    saved = daemon.paths.profiles / daemon.inspect(play)["key"]
    daemon.set(save_interval="1s")
    wait_for(saved.exists)
    daemon.ask("save")
    written = saved.stat()
    assert written.st_mode & 0o777 == 0o600
    daemon.ask("save")
    assert saved.stat().st_ino == written.st_ino
    run(play, 39)
    wait_for(lambda: saved.stat().st_mtime_ns != written.st_mtime_ns)


def test_monitoring_does_not_pause_for_a_save(daemon, play):
    with running(play, "[200000", 39, "]") as process:
        while process.poll() is None:
            daemon.ask("save")
    assert daemon.inspect(play)["count"] == 200_004


def test_adoption_and_the_edges_of_under(own, program, tmp_path):
    """The scope is a shell's descendants: neither the shell, nor its siblings, nor the daemon."""
    inside, outside, orphan = (program("play", name) for name in ("inside", "outside", "orphan"))
    shell = program("dash")
    with running(
        shell, "-c", f"{inside} . 39 110; exec 3<&0; ({orphan} . <&3 &); sleep 600", process_group=0
    ) as parent:
        assert parent.stdout.read(1) == b"."
        own.start(under=parent.pid)
        assert [row["path"] for row in own.ask("processes")] == [str(inside)]
        own.admin("restart", "--set", "anomaly_limit=7")
        status = own.status()
        assert (status["scope"]["under"], status["settings"]["anomaly_limit"]) == (parent.pid, 7)
        run(outside)
        go_on(parent)
        assert parent.stdout.read(1) == b"."
        assert own.inspect(inside)["train"] == [
            *(["getpid", "read", [1]], ["getppid", "getpid", [1]], ["getppid", "read", [2]])
        ]
        assert own.profiles(outside) == []
        assert own.threads(orphan)
        assert parent.pid not in [row["pid"] for row in own.ask("processes")]
        os.killpg(parent.pid, signal.SIGKILL)


def test_cgroup_scope(own, program):
    early, late, outside = (program("play", name) for name in ("early", "late", "outside"))
    with new_cgroup("below") as (scope, below), running(early, ".", 39, ".", 110, 102) as process:
        at_pause(process)
        (below / "cgroup.procs").write_text(str(process.pid))
        own.start("--cgroup", scope)
        run(outside)
        run("sh", "-c", f"echo $$ > {below}/cgroup.procs; exec {late} 39")
        assert own.inspect(late)["count"] == 5
        assert own.profiles(outside) == []
        go_on(process)
        at_pause(process)
        (scope.parent / "cgroup.procs").write_text(str(process.pid))
        finish(process)
        assert own.inspect(early)["count"] == 3
        assert own.status()["threads"] == 0


def test_run_stays_in_the_foreground_and_reloads(own):
    own.paths.settings.parent.mkdir(parents=True)
    own.paths.settings.write_text("anomaly_limit = 5\ntolerize_limit = 6\n")
    own.share_cache()
    options = ["--root", own.root, "--under", os.getpid(), "--set", "tolerize_limit=9"]
    with running(BIN / "ebphd", "run", *options) as process:
        wait_for(own.answers)

        def limits():
            settings = wait_for(own.status)["settings"]
            return settings["anomaly_limit"], settings["tolerize_limit"]

        assert (own.pid, limits()) == (process.pid, (5, 9))
        own.paths.settings.write_text("anomaly_limit = 8\nnormal_wait = 'never'\n")
        assert_one_line(own.admin("reload", check=False), 1, "old settings stay", "normal_wait")
        assert limits() == (5, 9)
        own.paths.settings.write_text("anomaly_limit = 8\n")
        process.send_signal(signal.SIGHUP)
        wait_for(lambda: limits() == (8, 9))
        process.terminate()
        assert process.wait(PATIENCE) == 0
    logged = [(event["command"], event["caller_pid"]) for event in own.events("command")]
    assert logged == [("reload", os.getpid()), ("stop", os.getpid())]


def test_an_abort_says_where_the_daemon_was(own):
    own.share_cache()
    command = BIN / "ebphd", "run", "--root", own.root, "--under", os.getpid()
    with running("prlimit", "--core=0", *command, stderr=subprocess.PIPE) as process:
        wait_for(own.answers)
        process.send_signal(signal.SIGABRT)
        assert b"in run_until_complete" in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--set", "normal_wiat=1s"], 2, "unknown setting"),
        (["--set", "max_profiles=0"], 2, "from 1 to"),
        (["--config", "/no/such/file"], 1, "cannot read /no/such/file"),
        (["--under", "4194305"], 2, "no running process"),
        (["--cgroup", "/no/such/group"], 2, "not a cgroup v2"),
    ],
    ids=str,
)
def test_a_bad_start(own, arguments, status, cause):
    result = own.command("ebphd", "start", "--under", os.getpid(), *arguments, check=False)
    assert_one_line(result, status, cause)
    assert own.pid is None


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (
            "mount -t tmpfs none /usr/lib/python3/dist-packages/bcc; exec",
            "apt install python3-bpfcc",
        ),
        ("mount -t tmpfs none /sys/kernel/btf; exec", "CONFIG_DEBUG_INFO_BTF"),
        ("exec unshare --user --map-user=1000", "must run as root"),
        ("exec unshare --user --map-root-user", "CAP_SYS_ADMIN"),
        ("exec unshare --pid --fork --mount-proc", "PID namespace"),
        ("exec linux32", "only on x86-64 and arm64"),
    ],
    ids=["bcc", "btf", "root", "capability", "namespace", "architecture"],
)
def test_an_unfit_host(own, setting, cause):
    command = f"{setting} {BIN}/ebphd start --root {own.root} --under {os.getpid()}"
    assert_one_line(run("unshare", "--mount", "sh", "-c", command, check=False), 1, cause)
    assert own.pid is None


def test_a_restart_with_hooks_that_the_kernel_lacks_leaves_the_daemon_running(own):
    """On a kernel that has fexit, the restart succeeds."""
    first = own.start().pid
    result = own.command("ebphd", "restart", "--set", "hooks=accesses", check=False)
    if result.returncode:
        assert_one_line(result, 1, "fexit")
        assert own.pid == first
    assert own.status()["hooks"] == ("full" if result.returncode else "accesses")


def test_a_restart_that_fails_late_says_that_no_daemon_runs(own):
    own.start()
    own.paths.socket.unlink()
    own.paths.socket.mkdir()
    assert_one_line(own.command("ebphd", "restart", check=False), 1, "old daemon has stopped")
    assert own.pid is None


@pytest.mark.parametrize("command", ["ebph-ps", "ebph-admin status", "ebph-watch", "ebphd stop"])
def test_no_daemon(own, command):
    assert_one_line(own.command(*command.split(), check=False), 3, "no daemon is running")
