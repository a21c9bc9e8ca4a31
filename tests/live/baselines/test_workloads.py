"""Which workload a process is in, whether its start was seen or it was adopted."""

import os
import shutil
from pathlib import Path

import pytest

from tests.containers import ENTER
from tests.harness import run, running, separate_cgroup, wait_for
from tests.services import Service

LOGIN = """
import os, sys
for line in sys.stdin:
    if not (pid := os.fork()):
        if line.startswith("login"):
            os.setsid()
        os.execv(line.split()[1], line.split()[1:])
    os.waitpid(pid, 0)
    print(flush=True)
"""


def workload(daemon, name):
    return next((row for row in daemon.ask("workloads") if row["name"] == str(name)), None)


def programs(daemon, name):
    entries = daemon.ask("baseline", name=str(name))["entries"]
    return {os.path.basename(entry["object"]) for entry in entries if entry["kind"] == "run"}


@pytest.mark.parametrize(
    "launchers",
    [
        [],
        ["env", "A=1", "setsid", "setpriv", "--nnp"],
        ["sh", "-ec", 'cd /; exec "$@"', "sh"],
        ["bash", "-euo", "pipefail", "-c", 'exec "$@"', "bash"],
    ],
    ids=["direct", "env", "sh", "bash"],
)
def test_a_tree_is_named_by_its_script_and_not_by_a_launcher(daemon, tmp_path, launchers):
    with Service(daemon, tmp_path / "app.py", within=launchers) as service:
        row = workload(daemon, service.name)
        assert (row["kind"], row["processes"]) == ("tree", 1)
        assert set(row["baseline"].values()) == {"learning"}
    assert not {"/usr/bin/env", "/usr/bin/setsid"} & {it["name"] for it in daemon.ask("workloads")}


def test_a_shell_script_names_its_tree(daemon, tmp_path):
    (script := tmp_path / "job.sh").write_text("#!/bin/sh\n/bin/true\n")
    script.chmod(0o755)
    run(script)
    run("sh", "-e", "job.sh", cwd=tmp_path)
    assert programs(daemon, script) == {"job.sh", "dash", "true"}


def test_nothing_that_a_service_does_takes_it_out(service):
    fake = shutil.copy("/usr/bin/setsid", service.folder / "sshd")
    ways = {
        "head": "['setsid', '-f', 'env', 'sh', '-c', 'sleep 0.1; exec head -c0']",
        "tail": f"['{fake}', '-w', 'tail', '-c0']",
    }
    service.do(f"os.chmod('.', 0o755); os.chmod('{fake}', 0o755)")
    for folder in service.folder.parents[:2]:
        folder.chmod(folder.stat().st_mode | 0o011)
    for words in ways.values():
        assert service.do(f"subprocess.run({words}, user=65534, stdin=subprocess.DEVNULL)") is None
    wanted = {f"/usr/bin/{name}" for name in ways}
    wait_for(lambda: wanted <= {event["object"] for event in service.events()})


def test_instances_of_a_unit_share_a_workload(daemon, tmp_path):
    name = f"test{os.getpid()}x@"
    for instance in "ab":
        with separate_cgroup("a.slice", f"{name}{instance}.service", "sub") as folders:
            run(*ENTER, folders[-1], "/bin/true" if instance == "a" else "/bin/echo")
    assert workload(daemon, f"{name}.service")["kind"] == "unit"
    assert programs(daemon, f"{name}.service") == {"true", "echo"}


def test_root_moves_a_process_into_a_container_but_a_delegate_cannot(service, program):
    first = program("true", "entry")
    with separate_cgroup(f"docker-{'ab' * 32}.scope") as (_, container):
        code = f"subprocess.run({[*ENTER, str(container), str(first)]!r})"
        assert ("run", str(first)) not in service.news(code)
    assert workload(service.daemon, first)["kind"] == "container"
    with separate_cgroup("other.service") as (_, delegated):
        os.chown(delegated, 65534, 65534)
        code = f"subprocess.run({[*ENTER, str(delegated), '/usr/bin/echo']!r}, stdout=-3)"
        assert ("run", "/usr/bin/echo") in service.news(code)


def test_a_login_is_held_to_the_first_minute(daemon, tmp_path, program):
    sshd = shutil.copy("/usr/bin/python3", tmp_path / "sshd")
    dropped = program("true", "dropped")
    dropped.parent.chmod(0o1777)
    with running(sshd, "-ISc", LOGIN, env={"PYTHONHOME": "/usr"}) as server:
        for line in ("helper /usr/bin/true", "login /usr/bin/sync", f"login {dropped}"):
            server.stdin.write(f"{line}\n".encode())
            server.stdout.readline()
    assert programs(daemon, sshd) == {"sshd", "true"}
    [incident] = [it for it in daemon.ask("incidents") if str(dropped) in it["reason"]]
    assert incident["workload"] == "login:root"
    assert incident["reason"].startswith(f"A login of root ran {dropped} (a file in a folder")
    assert "baseline of login:root" in daemon.ask("accept", ids=[incident["id"]])["message"]


@pytest.mark.slow
def test_adoption_and_a_restart(own, tmp_path):
    (wrapper := tmp_path / "start.sh").write_text('#!/bin/sh\nexec "$@"\n')
    wrapper.chmod(0o755)
    with Service(own, tmp_path / "early.py") as early:
        early.do("log = open('held.log', 'a'); server = socket.create_server(('127.0.0.1', 0))")
        own.start()
        assert "held.log" in early.last_names("write")
        assert all(early.last_names(kind) for kind in ("run", "load", "listen"))
        with Service(own, tmp_path / "late.py", within=[wrapper]) as late:
            late.name = str(wrapper)
            for service in (early, late):
                service.do("open('usual.txt', 'w').close()")
                service.ask("lock")
            assert early.news("open('first.php', 'w').close()")
            before = early.baseline()["entries"]
            own.restart()
            assert [it["object"] for it in early.baseline()["entries"]] == [
                it["object"] for it in before
            ]
            assert early.baseline()["baseline"]["write"] == "locked"
            again = "for name in 'usual.txt first.php second.sh'.split(): open(name, 'w').close()"
            assert early.news(again) == [("write", str(tmp_path / "second.sh"))]
            assert late.news("open('usual.txt', 'w').close(); open('x.sh', 'w').close()") == [
                ("write", str(tmp_path / "x.sh"))
            ]
    own.stop()
    own.sql("UPDATE baselines SET content = substr(content, 1, 9) WHERE workload = ?", early.name)
    own.start()
    assert own.counter("baselines_damaged") == 1
    assert Path(f"{own.paths.database}.damaged").exists()
    assert early.baseline()["baseline"]["write"] == "locked"  # from the backup


def test_a_new_version_begins_with_the_old_baseline(daemon, tmp_path):
    with Service(daemon, tmp_path / "app-1.2/app.py") as old:
        old.do("open('../usual.txt', 'w').close()")
        old.normalize()
    with Service(daemon, tmp_path / "app-1.3/app.py") as new:
        [change] = wait_for(lambda: new.events("change"))
        assert change["deed"] == f"began with the baseline of {old.name}"
        news = new.news("open('../usual.txt', 'w').close(); open('../odd.sh', 'w').close()")
        assert news == [("write", str(tmp_path / "odd.sh"))]


def test_switching_baselines_off_and_on(service):
    service.daemon.set(baselines="false")
    assert not service.news("open('unseen.sh', 'w').close()")
    with Service(service.daemon, service.folder / "meanwhile.py") as other:
        assert not workload(service.daemon, other.name)
        service.daemon.set(baselines="true")
        wait_for(lambda: workload(service.daemon, other.name))
    assert service.news("open('unseen.sh', 'w').close()")
