"""No FIFO, device or hung mount freezes the daemon, blocks other commands, or keeps it running."""

import os
import pty
import socket
import subprocess
import termios

import pytest

from bench.rig import answers, free_port
from tests.harness import (
    BIN,
    PATIENCE,
    PYTHON,
    Daemon,
    assert_one_line,
    run,
    running,
    sizes,
    wait_for,
)
from tests.hung import private_mounts, threads_waiting_in
from tests.pending import Pending, assert_detects, setting


@pytest.fixture(scope="module")
def mounts():
    with private_mounts() as namespace:
        yield namespace


@pytest.fixture(scope="module")
def confined(mounts, tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("confined"))
    yield daemon.start(within=mounts.within)
    daemon.kill()
    daemon.assert_no_faults()


def wait_until_stuck(daemon):
    wait_for(lambda: threads_waiting_in(daemon.pid), "a thread on the hung mount")


@pytest.mark.parametrize("command", ["inspect", "lock", "export", "record"])
def test_a_request_that_names_a_hung_path(confined, mounts, play, tmp_path, command):
    confined.train(play, 39, then="lock")
    argument = "cgroup" if command == "record" else "path"
    with mounts.hang(tmp_path / "away"):
        stuck = Pending(confined, command, **{argument: f"{tmp_path}/away/x"})
        wait_until_stuck(confined)
        assert_detects(confined, play)
        assert Pending(confined, "unlock", path=str(play)).result()["status"] == "normal"
    assert stuck.refusal()


def test_a_hung_log_catches_up(confined, mounts, play):
    confined.train(play, 39, then="lock")
    with mounts.hang(confined.paths.logs):
        run(play, 110)
        wait_until_stuck(confined)
        assert_detects(confined, play)
    wait_for(lambda: len(confined.events("anomaly", play)) == 2)


def test_a_hung_syslog_socket_can_be_left(confined, mounts, play, tmp_path):
    confined.train(play, 39, then="lock")
    with mounts.hang(tmp_path / "away"), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sink:
        setting(confined, "syslog", tmp_path / "away/socket").result()
        wait_until_stuck(confined)
        assert_detects(confined, play)
        sink.bind(str(tmp_path / "s"))
        sink.settimeout(PATIENCE)
        confined.set(syslog=tmp_path / "s")
        assert b"ebphd" in sink.recv(4096)
    confined.set(syslog="off")


def test_the_brakes_work_while_a_change_waits_for_a_hung_disk(confined, mounts, play):
    confined.set(response="audit")
    confined.train(play, 39, then="lock")
    with mounts.hang(confined.paths.profiles):
        stuck = setting(confined, "exclude", f"{PYTHON},{play}")
        wait_until_stuck(confined)
        Pending(confined, "response", mode="off").result()
        unsaved = Pending(confined, "response", mode="off", path=str(play))
        wait_for(lambda: confined.inspect(play)["own_response"] == "off")
        Pending(confined, "release", all=True).result()
        assert_detects(confined, play)
        Pending(confined, "off").result()
        assert not stuck.is_answered()
        assert "It is in force, but a restart may undo it" in unsaved.refusal()
    assert "cannot save in" in stuck.refusal()
    confined.ask("on")
    assert confined.status()["settings"]["response"] == "off"
    assert confined.inspect(play)["own_response"] == "off"


@sizes(0, 1)
def test_with_everything_hung_each_command_is_answered_and_the_daemon_stops(
    own, mounts, program, play, tmp_path, size
):
    """One test for all, since each waits for seconds. `size` incidents are left unsaved."""
    away, lifted = tmp_path / "away", Daemon(tmp_path / "lifted")
    far = program("play", "far/play")
    own.start(within=mounts.within)
    own.train(play, 39, then="lock" if size else "tolerize")
    lifted.start(within=mounts.within)
    try:
        for path in (far, play):
            lifted.train(path, 39, then="lock")
        lifted.set(exclude=f"{PYTHON},{far},{play}")
        ebphd = *mounts.within, BIN / "ebphd", "start", "--under", os.getpid(), "--root"
        quiet = {"stderr": subprocess.PIPE}
        with (
            mounts.hang(away),
            mounts.hang(far.parent),
            mounts.hang(own.paths.profiles),
            mounts.hang(own.paths.settings.parent),
            mounts.hang(tmp_path / "config"),
            mounts.hang(tmp_path / "cgroup"),
            mounts.hang(tmp_path / "third/var/lib"),
            # Whoever comes to a mount after this one cannot even be killed.
            running(*mounts.within, "stat", away / "x") as first_comer,
            running(
                *ebphd, tmp_path / "first", "--config", tmp_path / "config/x", **quiet
            ) as first,
            running(
                *ebphd, tmp_path / "second", "--cgroup", tmp_path / "cgroup/x", **quiet
            ) as second,
            running(*ebphd, tmp_path / "third", **quiet) as third,
        ):
            wait_for(lambda: threads_waiting_in(first_comer.pid))
            lifting = setting(lifted, "exclude", PYTHON)
            setting(own, "metrics_file", away / "ebph.prom").result()
            save, inspect = Pending(own, "save"), Pending(own, "inspect", path=f"{away}/x")
            wait_for(lambda: threads_waiting_in(own.pid) >= 2)
            reloads = [Pending(own, "reload") for _ in range(4)]
            assert f"{away}/x does not answer" in inspect.refusal()
            wait_for(lambda: "ebph.prom: it does not answer" in str(own.status()["problems"]))
            assert "it does not answer" in save.refusal()
            refusals = [reload.refusal() for reload in reloads]  # connections have no order
            hung = sum("ebph.toml does not answer" in it for it in refusals)
            assert 0 < hung < len(reloads)
            assert sum("still busy with `reload`" in it for it in refusals) == len(reloads) - hung
            lifting.result()
            assert_detects(lifted, play)
            for start in (first, second, third):
                assert start.wait(PATIENCE) == 1
                assert b"does not answer" in start.stderr.read()
            assert_one_line(own.command("ebphd", "stop", check=False), 1, "could not save")
    finally:
        for root in ("lifted", "first", "second", "third"):
            Daemon(tmp_path / root).kill()
    assert own.events("daemon")[-1]["message"] == "ebpH has stopped"


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("/dev/ptmx")])
def test_a_fifo_or_device_as_the_settings_file(confined, make):
    confined.paths.settings.parent.mkdir(parents=True, exist_ok=True)
    make(confined.paths.settings)
    try:
        assert "not a regular file" in Pending(confined, "reload").refusal()
        restart = confined.command("ebphd", "restart", "--under", os.getpid(), check=False)
        assert_one_line(restart, 1, "not a regular file")
    finally:
        confined.paths.settings.unlink()


def test_a_fifo_as_the_metrics_file_is_left_alone(confined, tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    confined.set(metrics_file=fifo)
    wait_for(lambda: "not a regular file" in str(confined.status()["problems"]))
    confined.set(metrics_file="off")
    assert fifo.is_fifo()


def test_a_reload_that_cannot_read_the_profiles_changes_nothing(own, play):
    port = free_port()
    own.paths.settings.parent.mkdir(parents=True)
    own.paths.settings.write_text(f'exclude = ["*/python3*", "{play}"]\n')
    own.share_cache()
    without_override = "setpriv", "--bounding-set=-dac_override,-dac_read_search"
    run(*without_override, BIN / "ebphd", "start", "--root", own.root, "--under", os.getpid())
    before = own.status()["settings"]
    own.paths.settings.write_text(f'exclude = []\nmetrics_listen = "127.0.0.1:{port}"\n')
    own.ask("save")
    own.paths.profiles.chmod(0o300)
    assert "old settings stay" in Pending(own, "reload").refusal()
    assert own.status()["settings"] == before
    assert not answers(port)


def test_a_paused_terminal(own, play):
    own.share_cache()
    near, far = pty.openpty()
    options = "--root", own.root, "--under", os.getpid(), f"--set=exclude={PYTHON}"
    with (
        open(near, "rb", 0) as screen,
        running(BIN / "ebphd", "run", *options, stdout=far) as ebphd,
    ):
        assert any(b"is monitoring" in line for line in screen)
        wait_for(own.answers)
        own.train(play, 39, then="lock")
        termios.tcflow(far, termios.TCOOFF)
        for _ in range(2):
            assert_detects(own, play)
        ebphd.terminate()
        assert ebphd.wait(PATIENCE) == 0
    os.close(far)
