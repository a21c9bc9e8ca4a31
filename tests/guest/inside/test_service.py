"""The Debian package and its unit, in order. test_rebooted.py goes on from here."""

import json
import os
import platform
import re
import socket
from pathlib import Path

import pytest

from ebph.host import procfs
from tests.guest.inside.service import (
    DISK,
    ON_DISK,
    SERVICE,
    TRAINED,
    mount_disk,
    spare_compiling,
    unit,
)
from tests.harness import HOME, assert_one_line, finish, install, package, run, running, wait_for

SETTINGS = SERVICE.paths.settings


def test_install_and_enable(shared):
    shared.kill()  # they would each follow all that the service does, on the same emulated CPU
    run("dpkg", "--install", package(1))
    spare_compiling()
    run("systemctl", "enable", "--now", "ebphd")
    rows = json.loads(run("ebph-ps", "--json", env={"PATH": "/usr/bin"}).stdout)
    assert [row["comm"] for row in rows if row["pid"] == 1] == ["systemd"]
    assert "systemd-journald" in [row["comm"] for row in rows]
    assert SERVICE.pid == int(unit("MainPID"))
    assert SERVICE.pid not in [row["pid"] for row in rows]
    assert set(run("ps", "-Lo", "nice=", SERVICE.pid).stdout.split()) == {"0"}
    status = SERVICE.status()
    assert "kretprobe:get_signal" in status["attached"]
    assert not status["degraded"]


@pytest.mark.slow
def test_the_unit_lets_the_compiler_run_ahead_of_other_work():
    for path in SERVICE.paths.cache.glob("*.bpf"):
        path.unlink()
    with running("systemctl", "restart", "ebphd") as restart:
        compiler = wait_for(lambda: run("pgrep", "-f", "loader.compiler", check=False).stdout)
        assert os.getpriority(os.PRIO_PROCESS, int(compiler)) == -10
        assert restart.wait() == 0
    assert list(SERVICE.paths.cache.glob("*.bpf"))


def test_a_program_is_trained():
    SERVICE.set(normal_wait="1s")
    install("anomaly", TRAINED)
    wait_for(lambda: run(TRAINED) and SERVICE.inspect(TRAINED)["status"] == "normal")
    assert SERVICE.inspect(TRAINED)["sha256"]


def test_a_program_on_another_disk_is_trained():
    run("mkfs.ext4", DISK, "16M")
    mount_disk("/dev/loop1")
    SERVICE.train(install("play", ON_DISK), 39)
    wait_for(lambda: SERVICE.inspect(ON_DISK)["sha256"])


def test_the_unit_allows_the_lowest_real_time_priority():
    """Only a kernel that preempts has the daemon ask for it, so ask under the same restrictions."""
    names = "CapabilityBoundingSet", "RestrictRealtime", "LimitRTPRIO", "SystemCallFilter"
    run(
        "systemd-run",
        "--wait",
        *(f"-p{name}={unit(name)}" for name in names),
        "chrt",
        "-f",
        1,
        "true",
    )


def test_the_watchdog_is_fed():
    before = unit("WatchdogTimestampMonotonic")
    wait_for(lambda: unit("WatchdogTimestampMonotonic") != before)


def test_the_docs_give_the_security_score():
    score = re.search(
        r"exposure level.*: (\S+)", run("systemd-analyze", "security", "ebphd").stdout
    )
    release = platform.freedesktop_os_release()["VERSION_ID"]
    assert f"{score[1]} on Debian {release}" in " ".join(
        (HOME / "docs/install.md").read_text().split()
    )


def test_reload_keeps_the_old_settings_if_the_new_are_bad():
    SETTINGS.write_text(SETTINGS.read_text() + "anomaly_limit = 99\n")
    run("systemctl", "reload", "ebphd")
    good = SETTINGS.read_text()
    SETTINGS.write_text(good.replace("= 99", "= -1"))
    assert run("systemctl", "reload", "ebphd", check=False).returncode
    assert_one_line(SERVICE.admin("restart", check=False), 1, "anomaly_limit")
    SETTINGS.write_text(good)
    assert SERVICE.status()["settings"]["anomaly_limit"] == 99
    assert "anomaly_limit cannot be '-1'" in SERVICE.events("error")[-1]["message"]


def test_rotation_loses_no_line(play):
    SERVICE.set(event_burst=10**6)
    SERVICE.train(play, 39, then="lock")
    logs = [SERVICE.paths.logs / name for name in ("ebph.log", "events.jsonl")]
    # At full speed this can outrun a daemon on an emulated CPU, and then the kernel drops events.
    steadily = f"until [ -e {play}.enough ]; do {play} 110; sleep 0.02; done"
    with running("sh", "-c", steadily) as writer:
        for _ in range(4):
            run("logrotate", "--force", "/etc/logrotate.d/ebph")
            wait_for(lambda: all(log.exists() and log.stat().st_size for log in logs))
        Path(f"{play}.enough").touch()
        writer.wait()
    profile = SERVICE.inspect(play)
    SERVICE.log()
    for name, mark in (("ebph.log", "Anomalies in"), ("events.jsonl", '"type":"anomaly"')):
        files = list(SERVICE.paths.logs.glob(f"{name}*"))
        lines = run("zcat", "--force", *files).stdout.splitlines()
        assert len(files) >= 4
        assert (
            sum(mark in line and profile["key"] in line for line in lines)
            == profile["anomalies"]
            > 4
        )


def test_journalctl_finds_an_incident_by_field(play):
    SERVICE.train(play, 39)
    run(play, 41)
    [incident] = SERVICE.incidents(play)
    fields = "EBPH_TYPE=incident", f"EBPH_ID={incident['id']}", "EBPH_SEVERITY=high"
    entry = json.loads(wait_for(lambda: run("journalctl", "-o", "json", *fields).stdout))
    assert (entry["EBPH_PATH"], entry["_SYSTEMD_UNIT"]) == (str(play), "ebphd.service")
    assert incident["reason"] in entry["MESSAGE"]


@pytest.mark.slow
def test_the_confined_service_holds_another_users_process_and_leaves_none_stopped():
    play = install("play", Path("/opt/held"))
    SERVICE.train(play, 39, ".", then="lock")
    SERVICE.set(delay_factor=10**6, max_delay="1h", metrics_listen="127.0.0.1:9756")
    SERVICE.ask("response", play, mode="enforce")
    SERVICE.ask("save")
    assert SERVICE.ask("inspect", tid=1)["response"] == "protected"
    with socket.create_connection(("127.0.0.1", 9756)) as client:
        client.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        assert b"ebph_monitoring 1" in client.makefile("rb").read()
    with running(play, 39, 110, 110, user=65534) as process:
        wait_for(lambda: SERVICE.status()["held"])
        assert SERVICE.ask("release", all=True)["released"] == [process.pid]
        wait_for(lambda: SERVICE.status()["held"])
        assert (
            len(
                procfs.descendants({SERVICE.pid}) & {row["pid"] for row in SERVICE.ask("processes")}
            )
            == 0
        )
        run("systemctl", "kill", "--signal=KILL", "ebphd")
        finish(process)
    wait_for(lambda: unit("NRestarts") == "1" and unit("ActiveState") == "active")
