"""ebph-notify in its unit, with the system's own mail: exim on Debian 12, and postfix on 13."""

import mailbox
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.guest.inside.service import SERVICE, Inbox
from tests.harness import HOME, package, run, wait_for


def subjects():
    """Of all local mail. exim gives root's to the user `mail`."""
    boxes = (mailbox.mbox(it) for it in Path("/var/mail").iterdir() if "." not in it.name)
    return [" ".join(mail["Subject"].split()) for box in boxes for mail in box]


def notifications():
    return SERVICE.status()["notifications"]


def main_pid():
    return int(run("systemctl", "show", "--value", "-pMainPID", "ebph-notify").stdout)


@pytest.fixture(scope="module", autouse=True)
def mail_system():
    SERVICE.ask("dismiss", open=True)
    if has_postfix := shutil.which("postfix"):
        run(
            "postconf",
            "myhostname=guest.example",
            "mydestination=guest.example",
            "myorigin=guest.example",
        )
        run("systemctl", "start", "postfix")
    yield
    run("systemctl", "disable", "--now", "ebph-notify")
    run("ebph-notify", "forget")
    if has_postfix:
        run("systemctl", "stop", "postfix")


def test_the_runbook_gives_a_test_mail_in_three_commands():
    section = (HOME / "docs/runbook.md").read_text().partition("## Getting told")[2]
    commands = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines()
    assert len(commands) == 3
    outputs = [run("sh", "-c", it, env={"PATH": "/usr/bin"}).stdout for it in commands]
    assert "receiver 1 took the test" in outputs[-1]
    wait_for(lambda: any(it.endswith(": a test") for it in subjects()), "the mail")


def test_the_confined_service_sends_an_incident_and_raises_none(play):
    settings = SERVICE.paths.notify_settings
    with Inbox() as inbox:
        settings.write_text(f'{settings.read_text()}[[to]]\nurl = "json://{inbox.address}"\n')
        wait_for(lambda: notifications()["receivers"] == 2)
        wait_for(lambda: not notifications()["undelivered"])
        assert SERVICE.ask("reset", tid=main_pid())["comm"] == "ebph-notify"
        wait_for(lambda: SERVICE.ask("inspect", tid=main_pid())["train_count"] > 20)
        SERVICE.ask("normalize", tid=main_pid())  # as after a week with nothing to send
        SERVICE.train(play, 39)
        run(play, 41)
        [incident] = [it for it in SERVICE.incidents(play) if it["severity"] == "high"]
        title = f"high incident {incident['id']}"
        wait_for(lambda: any(title in it for it in subjects()), "the mail")
        wait_for(lambda: any(title in it["title"] for it in inbox.bodies), "the chat message")
        wait_for(lambda: not notifications()["undelivered"])
    assert "CapEff:\t0000000000000000" in Path(f"/proc/{main_pid()}/status").read_text()
    assert not list(Path(f"/proc/{main_pid()}/root/var/lib").iterdir())
    assert [it for it in SERVICE.events("anomaly") if it["unit"] == "ebph-notify.service"]
    assert not [it for it in SERVICE.ask("workloads") if it["name"].startswith("ebph-")]
    assert not [it for it in SERVICE.ask("incidents") if (it["unit"] or "").startswith("ebph-")]


@pytest.mark.slow
def test_an_upgrade_restarts_it_and_its_silence_degrades_health():
    before = main_pid()
    run("dpkg", "--install", package(1))
    assert main_pid() not in (before, 0)
    os.kill(main_pid(), signal.SIGSTOP)
    wait_for(lambda: "ebph-notify is not running or hangs" in str(SERVICE.status()["problems"]))
    run("systemctl", "stop", "ebph-notify")
    run("ebph-notify", "forget")
    assert not SERVICE.status()["degraded"]
