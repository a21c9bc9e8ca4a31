"""A user's first sensitive act of each class is reported, and later ones are only listed."""

import shutil
from contextlib import ExitStack

import pytest

from tests.harness import wait_for
from tests.live.baselines.acts.conftest import TRACE_ME, alarms, decoy, objects
from tests.services import Service

SSHD = """
import os, socket, sys
address, uid, *command = sys.argv[1:]
with socket.create_server(('127.0.0.1', 0)) as server:
    with socket.create_connection(server.getsockname(), source_address=(address, 0)):
        connection = server.accept()
if not (pid := os.fork()):
    os.setsid()
    os.setuid(int(uid))
    os.execv(command[0], command)
os.waitpid(pid, 0)
"""
NOBODY = 65534


@pytest.fixture
def log_in(daemon, top):
    """Begins a login in `top`, of a user with no habits yet."""
    sshd = shutil.copy("/usr/bin/python3", top / "sshd")

    def log_in(address="127.0.0.9", uid=0):
        within = sshd, "-ISc", SSHD, address, uid
        service = Service(daemon, top / "typed.py", within=within, env={"PYTHONHOME": "/usr"})
        service.name = "login:nobody" if uid else "login:root"
        return stack.enter_context(service)

    def forget():
        rows = daemon.ask("incidents", open=True)
        if numbers := [it["id"] for it in rows if it["login"]]:
            daemon.ask("dismiss", ids=numbers)
        for row in daemon.ask("workloads"):
            if row["kind"] == "login":
                daemon.ask("reset", workload=row["name"])

    forget()
    with ExitStack() as stack:
        yield log_in
    forget()


def end(login):
    """Dismiss a login's one incident, and return it."""
    [incident] = alarms(login)
    login.daemon.ask("dismiss", ids=[incident["id"]])
    return incident


def test_each_class_of_act_is_named(log_in, top):
    for name in (
        "etc/shadow",
        "var/log/auth.log",
        "var/log/wtmp",
        "var/log/btmp",
        "bob/.ssh/id_rsa",
    ):
        decoy(top, name)
    for folder in ("etc/cron.d", "etc/systemd/system", "new", "site-packages"):
        (top / folder).mkdir(parents=True)
    acts = {
        "open('bob/.ssh/authorized_keys', 'a').close()": ("authorized_keys", "ssh key"),
        "open('etc/cron.d/job', 'w').close()": ("job", "cron"),
        "os.symlink('/x', 'etc/systemd/system/a.service')": ("a.service", "unit"),
        "os.rename('new', 'etc/cron.hourly')": ("cron.hourly", "cron"),
        "open('site-packages/a.pth', 'w').close()": ("a.pth", "python hook"),
        "shutil.copy('/bin/true', 'copy'); os.chmod('copy', 0o4700)": ("copy", "setuid"),
        "open('etc/shadow').close()": ("shadow", "passwords"),
        "open('bob/.ssh/id_rsa').close()": ("id_rsa", "secret"),
        "os.link('bob/.ssh/id_rsa', 'notes')": ("notes", "secret link"),
        "open('var/log/auth.log', 'a').close(); open('var/log/auth.log', 'w')": ("auth.log", "log"),
        "open('var/log/wtmp', 'r+').truncate(0)": ("wtmp", "log"),
        "os.unlink('var/log/btmp')": ("btmp", "log"),
        "socket.create_server(('127.0.0.1', 0)).close()": (None, "listener"),
        TRACE_ME: ("ptrace", "ptrace"),
    }
    login = log_in()
    for code, (name, act) in acts.items():
        assert login.do(code) is None
        accesses = end(login)["accesses"]
        assert {it["act"] for it in accesses} == {act}, code
        assert not name or set(objects([{"accesses": accesses}])) == {name}


def test_ordinary_work_is_not_even_sent(log_in, top):
    login = log_in()
    daemon = login.daemon
    work = """
for n in range(6000):
    os.mkdir(f'tree{n}'); open(f'tree{n}/a.c', 'w').close(); os.chmod(f'tree{n}/a.c', 0o600)
    open(f'tree{n}/a.c').close(); shutil.rmtree(f'tree{n}')
"""
    before = daemon.counter("accesses_missed")
    with daemon.stalled():  # what was sent would fill its rate and the buffer
        login.do(work + "open('.bashrc', 'w').close()")
    assert objects(alarms(login)) == [".bashrc"]
    assert daemon.counter("accesses_missed") == before


def test_an_incident_says_who_and_from_where_but_not_what_was_typed(log_in, top):
    login = log_in("127.0.0.7")
    [incident] = alarms(login, "subprocess.run(['sh', '-c', ': typed >.bashrc; /bin/true typed'])")
    assert incident["login"] == {"user": "root", "terminal": None, "address": "127.0.0.7"}
    assert incident["reason"].startswith(f"A login of root from 127.0.0.7 wrote to {top}/.bashrc")
    assert "typed" not in str(login.daemon.ask("incident", id=incident["id"]))


def test_a_repeat_is_only_listed_and_accept_makes_it_a_habit(log_in, top):
    (top / "sudoers.d").mkdir()
    first, second = log_in(), log_in("127.0.0.8")
    [incident] = alarms(first, "open('sudoers.d/a', 'w').close(); open('sudoers.d/b', 'w').close()")
    assert objects(alarms(second, "open('sudoers.d/c', 'w').close()")) == ["a", "b"]
    first.daemon.ask("accept", ids=[incident["id"]])
    assert first.last_names("privilege") == {"sudoers"}
    assert not alarms(second, "open('sudoers.d/d', 'w').close()")
    report = first.daemon.admin("report").stdout
    assert all(f"sudoers.d/{it}, from 127.0.0.8" in report for it in "cd")
    assert objects(alarms(second, "open('.bashrc', 'w').close()")) == [".bashrc"]
    first.daemon.ask("undo", ids=[incident["id"]])
    assert not first.last_names("privilege")


def test_what_sudo_reads_hides_nothing(log_in, top):
    decoy(top, "etc/shadow")
    shutil.copy("/usr/bin/cat", top / "sudo")
    login, read = log_in(), "subprocess.run([{!r}, 'etc/shadow'], stdout=subprocess.DEVNULL)"
    assert not alarms(login, read.format("./sudo"))
    assert objects(alarms(login, read.format("cat"))) == ["shadow"]


def test_a_shell_for_a_system_account_is_always_reported(log_in):
    login = log_in()
    assert not alarms(login, f"subprocess.run(['sh', '-c', ':'], user={NOBODY})")
    for _ in range(2):
        [incident] = alarms(login, f"subprocess.run(['sh'], user={NOBODY}, input=b'')")
        assert (incident["severity"], incident["login"]["user"]) == ("high", "root")
        assert "always reported" in login.daemon.ask("accept", ids=[incident["id"]])["message"]
    assert objects(alarms(log_in(uid=NOBODY), "subprocess.run(['sh', '-c', ':'])")) == ["dash"]


def test_a_lock_refuses_no_program_and_status_counts_no_protection(log_in):
    login = log_in()
    login.ask("lock")
    login.ask("response", mode="enforce")
    assert login.do("result = subprocess.run(['/bin/true']).returncode") == 0
    login.ask("response", mode="default")
    login.ask("unlock")
    assert login.daemon.status()["coverage"]["in_logins"] == 1
    assert "1 in logins" in login.daemon.admin("status").stdout


@pytest.mark.slow
def test_a_listener_from_while_the_daemon_was_stopped_is_found(log_in):
    login = log_in()
    hooks = login.daemon.status()["hooks"]
    login.daemon.stop()
    login.do("server = socket.create_server(('127.0.0.1', 0))")
    login.daemon.start(hooks=hooks)
    [incident] = wait_for(lambda: alarms(login))
    assert [it["act"] for it in incident["accesses"]] == ["listener"]
