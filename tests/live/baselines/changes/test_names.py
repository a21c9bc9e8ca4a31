"""Each service and each job has a workload of its own."""

import os
import shutil

import pytest

from tests.harness import run, running, wait_for
from tests.services import Service

MANAGER = """#!/usr/bin/python3 -IS
import subprocess, sys
for line in sys.stdin:
    subprocess.Popen(eval(line), stdin=subprocess.PIPE)
    print(flush=True)
"""


def workloads(daemon):
    return {row["name"]: row for row in daemon.client.workloads()}


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def start(manager, *command):
    manager.stdin.write(f"{[str(it) for it in command]}\n".encode())
    manager.stdout.readline()


def test_each_command_of_a_scheduler_is_a_job_and_the_scheduler_stays_as_it_is(daemon, top):
    cron, weekly = script(top / "cron", MANAGER), script(top / "weekly/tidy", "#!/bin/sh\nuname\n")
    with running(cron) as manager:
        start(manager, "/usr/bin/true")
        daemon.ask("normalize", workload=str(cron))
        line = f"run-parts {weekly.parent} >/dev/null"
        start(manager, "/bin/sh", "-c", line)
        start(manager, "/bin/sh")
        names = {f"job:root:{it}" for it in (line, weekly, "(one-off jobs)")}
        wait_for(lambda: names <= workloads(daemon).keys())
    assert {workloads(daemon)[it]["kind"] for it in names} == {"job"}
    assert set(workloads(daemon)["job:root:(one-off jobs)"]["baseline"].values()) == {"open"}
    assert not [it for it in daemon.client.incidents() if it["workload"] in {str(cron), *names}]


def test_a_service_that_is_not_root_cannot_leave_through_a_scheduler(server, top):
    cron = script(top / "cron", "#!/bin/sh\n/usr/bin/uname >/dev/null\n:\n")
    server.normalize()
    assert ("run", "/usr/bin/uname") in server.news(f"subprocess.run('{cron}')")


@pytest.mark.parametrize("interpreter", [(), ("/usr/bin/python3", "-IS")])
@pytest.mark.parametrize("is_adopted", [False, True])
def test_each_child_of_a_supervisor_is_a_tree(own, top, is_adopted, interpreter):
    supervisor = script(top / "supervisord", MANAGER)
    children = [
        script(top / name, "#!/bin/sh\nread line\n") for name in ("shop", "billing", "late")
    ]
    if not is_adopted:
        own.start()
    with running(*interpreter, supervisor) as manager:
        wait_for(lambda: is_adopted or str(supervisor) in workloads(own))
        start(manager, children[0])
        start(manager, "/usr/bin/env", "A=b", children[1])
        if is_adopted:
            own.start()
        start(manager, children[2])
        wait_for(lambda: set(map(str, [supervisor, *children])) <= workloads(own).keys())


def test_an_entry_point_and_a_main_class_after_a_long_class_path_name_a_tree(daemon, top):
    server, java = (
        script(top / "gunicorn", "#!/bin/sh\n"),
        shutil.copy("/usr/bin/true", top / "java"),
    )
    for name in ("shop", "billing"):
        run(server, "-w", "4", f"{name}:app")
        run(java, "-cp", "lib/a.jar:" * 300, f"org.{name}{os.getpid()}.Main")
        names = {f"{server} {name}:app", f"org.{name}{os.getpid()}.Main"}
        assert names <= workloads(daemon).keys()


def test_a_service_that_is_rebuilt_in_a_hashed_store_keeps_its_baseline_and_says_so(daemon, top):
    first, second = (top / f"store/{it * 16}-shop-1.0/app.py" for it in ("a1", "k7"))
    with Service(daemon, first) as old:
        old.normalize()
    with Service(daemon, second) as new:
        assert new.news("open('odd.sh', 'w').close()")
        [change] = wait_for(lambda: new.events("change"))
        assert change["deed"] == f"began with the baseline of {old.name}"
