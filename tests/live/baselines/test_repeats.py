"""A repeat is only counted while its incident is open. Otherwise it is reported again."""

import shutil

import pytest

from tests.harness import run, running, wait_for
from tests.services import Service

SHELL = "subprocess.run(['/bin/sh', '-c', ':'])"
LOGIN = """
import socket, subprocess, sys
with socket.create_server(("127.0.0.1", 0)) as server:
    for line in sys.stdin:
        with socket.create_connection(server.getsockname()) as connection:
            code = "import os, sys\\nfor _ in sys.argv[1]: os.system(':')"
            command = ["/usr/bin/python3", "-ISc", code, line.strip()]
            subprocess.run(command, stdin=connection, start_new_session=True)
        print(flush=True)
"""


def open_ones(daemon, **fields):
    rows = daemon.ask("incidents", open=True, severity="high")
    return [row for row in rows if fields.items() <= row.items() and row["accesses"]]


def lose_by_expiry(daemon, number):
    daemon.restart()  # which ends the incident
    daemon.set(incident_retention="1s")
    wait_for(lambda: not daemon.status()["incidents_kept"])
    daemon.set(incident_retention="1d")


def lose_by_damage(daemon, number):
    daemon.stop()
    daemon.paths.database.with_suffix(".db.backup").unlink()
    daemon.sql("UPDATE incidents SET row = 'damaged' WHERE id = ?", number)
    daemon.start()


def lose_by_eviction(daemon, number):
    daemon.set(max_incidents=1)
    with Service(daemon, daemon.root / "other.py") as other:
        other.ask("lock")
        other.do(SHELL)
        wait_for(lambda: number not in [row["id"] for row in daemon.ask("incidents")])
    daemon.set(max_incidents=1000)


@pytest.mark.slow
@pytest.mark.parametrize("lose", [lose_by_expiry, lose_by_damage, lose_by_eviction])
def test_a_shell_is_reported_again_once_its_incident_is_gone(own, tmp_path, lose):
    own.start()
    with Service(own, tmp_path / "app.py") as service:
        service.ask("lock")
        service.do(SHELL)
        [first] = open_ones(own, workload=service.name)
        lose(own, first["id"])
        assert not open_ones(own, workload=service.name)
        service.do(SHELL)
        assert open_ones(own, workload=service.name)


def test_a_shell_on_a_socket_is_reported_in_each_login_and_counted_within_one(daemon, tmp_path):
    def log_in(times):
        before = len(open_ones(daemon, workload="login:root"))
        server.stdin.write(b"x" * times + b"\n")
        server.stdout.readline()
        return open_ones(daemon, workload="login:root")[before:]

    sshd = shutil.copy("/usr/bin/python3", tmp_path / "sshd")
    with running(sshd, "-ISc", LOGIN, env={"PYTHONHOME": "/usr"}) as server:
        [first] = log_in(1)
        daemon.ask("dismiss", ids=[first["id"]])
        assert log_in(1)
        [third] = log_in(5)
        assert "a shell whose input is a network socket" in third["reason"]
        wait_for(lambda: daemon.ask("incident", id=third["id"])["count"] == 5)


def test_a_login_that_goes_on_is_reported_again_after_a_dismissal(daemon, tmp_path, program):
    def run_and_list():
        server.stdin.write(f"{dropped}\n".encode())
        server.stdout.readline()
        return daemon.ask("incidents", open=True, program=str(dropped))

    sshd, dropped = shutil.copy("/usr/bin/python3", tmp_path / "sshd"), program("true", "dropped")
    dropped.parent.chmod(0o1777)
    shell = "['sh', '-c', 'while read -r line; do $line; echo; done'], start_new_session=True"
    code = f"import subprocess; subprocess.run({shell})"
    with running(sshd, "-ISc", code, env={"PYTHONHOME": "/usr"}) as server:
        [first] = run_and_list()
        daemon.ask("dismiss", ids=[first["id"]])
        assert run_and_list()


@pytest.mark.parametrize("how", ["learnt", "reported", "accepted", "dismissed and accepted"])
def test_a_refused_read_of_a_key_does_not_cover_one_that_succeeds(daemon, tmp_path, how):
    (key := tmp_path / "decoy.key").touch(0o600)
    attempt = "os.seteuid(1); libc.open(b'decoy.key', 0); os.seteuid(0)"
    with Service(daemon, tmp_path / "app.py") as service:
        service.do(attempt if how == "learnt" else "os.seteuid(1); os.seteuid(0)")
        service.normalize()
        service.news(attempt)
        for incident in service.incidents():
            for command in {"accepted": ["accept"], "reported": []}.get(how, ["dismiss", "accept"]):
                daemon.ask(command, ids=[incident["id"]])
        assert service.news(attempt) == []
        assert service.news("open('decoy.key').close()") == [("read", str(key))]


def test_each_users_key_is_named(service):
    keys = [service.folder / f"home/{number}/.ssh/id_rsa" for number in range(1001, 1008)]
    for key in keys:
        key.parent.mkdir(parents=True)
        key.touch(0o600)
        assert service.news(f"open('{key}').close()") == [("read", str(key))]


def test_a_file_that_is_counted_under_another_leaves_a_mark(service):
    service.news("[open(f'{1000 + n}.txt', 'w').close() for n in range(4)]")
    service.news("open('1004.txt', 'w').close()")
    [incident] = service.incidents()
    assert "accesses" in incident["cut"]
    assert "1003.txt and 1 more" in incident["reason"]
    assert "1003.txt and others like it" in service.daemon.admin("baseline", service.name).stdout


def test_muting_one_program_hides_no_other_that_does_the_same(service, program):
    muted, other = program("cat", "muted"), program("cat", "other")
    (key := service.folder / "decoy.key").touch()
    run(muted, key)
    [mute] = service.daemon.ask("mute", program=str(muted))["mutes"]
    assert ("read", str(key)) not in service.news(f"subprocess.run(['{muted}', '{key}'])")
    assert ("read", str(key)) in service.news(f"subprocess.run(['{other}', '{key}'])")
    service.daemon.ask("unmute", ids=[mute["id"]])


def test_dismissing_again_keeps_all_repeats_for_undo(service):
    daemon, numbers = service.daemon, []
    for _ in range(3):
        service.do(SHELL)
        numbers += [row["id"] for row in open_ones(daemon, workload=service.name)]
        daemon.ask("dismiss", ids=[numbers[0]])
    assert daemon.ask("undo", ids=numbers[:1])["reopened"] == numbers
    assert len(numbers) == 3
