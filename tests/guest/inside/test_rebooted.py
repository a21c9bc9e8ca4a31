"""The service that test_service.py enabled, after a reboot."""

import os
import signal

from tests.guest.inside.service import (
    JOB,
    LATE_ADDRESS,
    ON_DISK,
    SERVICE,
    TRAINED,
    mount_disk,
    unit,
)
from tests.harness import run, wait_for


def test_the_profile_is_back_and_an_anomaly_reaches_the_log():
    assert unit("ActiveState") == "active"
    basic = run("systemctl", "show", "--value", "-pActiveEnterTimestampMonotonic", "basic.target")
    assert int(unit("ActiveEnterTimestampMonotonic")) <= int(basic.stdout)
    assert SERVICE.inspect(TRAINED)["status"] == "normal"
    assert SERVICE.ask("baseline", name=JOB)["baseline"]["write"] == "watching"
    run(TRAINED)
    assert SERVICE.events("anomaly", TRAINED) == []
    run(TRAINED, "please")
    [line] = [line for line in SERVICE.log() if "Anomalies in" in line and "(anomaly " in line]
    assert line.endswith("BRK, WRITE, WRITE")


def test_metrics_are_served_once_their_address_exists():
    [problem] = SERVICE.status()["problems"]
    assert f"cannot listen on {LATE_ADDRESS}" in problem
    run("ip", "address", "add", LATE_ADDRESS, "dev", "lo")
    wait_for(lambda: not SERVICE.status()["degraded"])
    assert f"{LATE_ADDRESS}:9756" in run("ss", "--listening", "--tcp", "--numeric").stdout


def test_a_profile_follows_its_file_to_a_renumbered_device():
    mount_disk("/dev/loop5")
    run(ON_DISK, 39)
    wait_for(lambda: SERVICE.inspect(ON_DISK)["status"] == "normal")
    run(ON_DISK, 110)
    assert [row["anomalies"] for row in SERVICE.profiles(ON_DISK)] == [1]
    assert SERVICE.events("executable_replaced") == []


def test_it_returns_after_sigkill():
    killed = SERVICE.pid
    os.kill(killed, signal.SIGKILL)
    wait_for(lambda: unit("NRestarts") == "1" and unit("ActiveState") == "active")
    assert SERVICE.status()["pid"] != killed
    assert SERVICE.inspect(TRAINED)["status"] == "normal"


def test_a_fault_that_cannot_heal_is_not_retried():
    SERVICE.admin("stop")
    SERVICE.paths.settings.write_text("normal_wiat = 3\n")
    assert run("systemctl", "start", "ebphd", check=False).returncode
    assert (unit("ActiveState"), unit("ExecMainStatus")) == ("failed", "78")
    wait_for(lambda: "Did you mean normal_wait" in run("journalctl", "-u", "ebphd").stdout)
    SERVICE.paths.settings.write_text("")


def test_start_goes_through_systemd_and_removal_keeps_the_profiles():
    SERVICE.admin("start")
    assert SERVICE.pid == int(unit("MainPID"))
    run("dpkg", "--remove", "ebph")
    assert SERVICE.pid is None
    assert not os.path.exists("/usr/lib/ebph")
    assert list(SERVICE.paths.profiles.iterdir())
