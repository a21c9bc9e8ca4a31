"""`hooks = "accesses"`: what it leaves alone, what it gives up, and the service with it."""

import json
import re
import subprocess

import pytest

from tests.guest.inside.containers.engines import installed_service
from tests.harness import PATIENCE, assert_one_line, built, lent, run, wait_for
from tests.services import Service


@pytest.fixture
def daemon(shared):
    with lent(shared.get("accesses")) as daemon:
        yield daemon


def test_no_call_is_counted_and_no_profile_passes_for_checking(daemon, play):
    with subprocess.Popen([play, "."], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(1) == b"."
        daemon.ask("lock", play)
        status = daemon.status()
        process.communicate(b".", PATIENCE)
    assert "fexit" in status["attached"]
    assert not {"sys_enter", "sys_exit", "signal_deliver", "sched_switch"} & {*status["attached"]}
    assert (status["syscalls"], status["coverage"]["by_profile"]) == (0, 0)
    assert "no profile learns or checks" in daemon.admin("status").stdout


def test_evidence_has_the_calls_that_can_be_accesses(daemon, tmp_path):
    with Service(daemon, tmp_path / "service.py") as service:
        service.normalize()
        assert service.news("open('new.php', 'w').write('x'); os.mkdir('after')")
        number = service.incidents()[0]["id"]
        shown = daemon.admin("incident", number).stdout
    assert "new.php" in shown
    assert re.search(r'mkdir(\(|at\(AT_FDCWD, )"after"', shown)  # arm64 has only the second
    assert " write(" not in shown


def test_a_recording_of_every_call_is_refused(daemon, tmp_path):
    options = "--all", "--every-call", "-o", tmp_path / "calls"
    assert_one_line(daemon.admin("record", *options, check=False), 1, "--every-call")


def test_nothing_is_seen_while_monitoring_is_off(daemon, tmp_path):
    with Service(daemon, tmp_path / "service.py") as service:
        service.normalize()
        daemon.ask("off")
        assert not service.news("open('unseen', 'w')")
        daemon.ask("on")
        assert service.news("open('seen', 'w')") == [("write", f"{tmp_path}/seen")]


def test_the_installed_service_reports_a_dropped_program(shared):
    shared.kill()
    service = installed_service()
    service.paths.settings.write_text('hooks = "accesses"\n')
    run("systemctl", "restart", "ebphd")
    assert json.loads(run("ebph-admin", "--json", "status").stdout)["hooks"] == "accesses"
    run("cp", built("play"), "/dev/shm/dropped")
    run("systemd-run", "--wait", "--unit=dropper", "/dev/shm/dropped")
    wait_for(lambda: [it for it in service.ask("incidents") if "/dev/shm/dropped" in it["reason"]])
