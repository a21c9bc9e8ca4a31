"""A user's services, and services that su has put in a session, are workloads."""

import os
import shutil

from tests.containers import ENTER
from tests.harness import run, separate_cgroup
from tests.live.baselines.acts.conftest import alarms, decoy, objects
from tests.services import Service

NOBODY = 65534
MANAGER = """
import os, sys
cgroup, *command = sys.argv[1:]
if not (pid := os.fork()):
    with open(f'{cgroup}/cgroup.procs', 'w') as procs: procs.write('0')
    os.setuid(int(os.environ['USER_ID']))
    os.execv(command[0], command)
os.waitpid(pid, 0)
"""


def stop(service):
    service.process.stdin.close()
    service.process.wait()


def test_a_users_unit_is_a_workload_of_its_own(daemon, top):
    systemd = shutil.copy("/usr/bin/python3", top / "systemd")
    decoy(top, "a.key", 0o644)
    environment = {"PYTHONHOME": "/usr", "USER_ID": str(NOBODY)}
    with separate_cgroup(f"user@{NOBODY}.service", "app.slice", "web.service") as folders:
        os.chown(folders[-1], NOBODY, NOBODY)
        within = systemd, "-ISc", MANAGER, folders[-1]
        with Service(daemon, top / "web.py", within=within, env=environment) as service:
            service.name = "user:nobody:web.service"
            service.normalize()
            found = objects(alarms(service, "open('a.key').close()"))
            stop(service)
    assert found == ["a.key"]


def test_a_session_that_su_opens_stays_in_its_service(service, top):
    su = shutil.copy("/usr/bin/python3", top / "su")
    with separate_cgroup("user-7.slice", "session-c1.scope") as folders:
        command = [str(su), "-ISc", MANAGER, str(folders[-1]), "/usr/bin/sync", "/dev/null"]
        options = "env={'PYTHONHOME': '/usr', 'USER_ID': '0'}, stderr=subprocess.DEVNULL"
        assert ("run", "/usr/bin/sync") in service.news(f"subprocess.run({command}, {options})")


def test_a_service_that_begins_in_a_session_is_a_tree(daemon, program):
    cat = program("cat", "by-su")
    with separate_cgroup("user-7.slice", "session-c1.scope") as folders:
        run(*ENTER, folders[-1], cat)
    assert daemon.ask("baseline", name=str(cat))["kind"] == "tree"
