"""Where processes belong that were running before the daemon."""

import os
import shutil
import sys
from contextlib import contextmanager

import pytest

from ebph.host import procfs
from ebph.host.workloads import role_of, survey
from tests.harness import running, separate_cgroup, wait_for

ID = "a1" * 32
TOP = os.getpid()
PYTHON = os.path.realpath(sys.executable)
SCRIPT = "echo $$; read _\n"
WAIT = "print(os.getpid(), flush=True); os.read(0, 1)\n"
DAEMON = f"""#!{PYTHON} -S
import os, time
parent = os.getpid()
if os.fork(): os._exit(0)
while os.getppid() == parent: time.sleep(0.001)
os.setsid(); os.chdir("/")
{WAIT}"""
FILES = {
    "job": f"#!/bin/sh\n{SCRIPT}",
    "by-env": f"#!/usr/bin/env sh\n{SCRIPT}",
    "parent": "#!/bin/sh\nsh -c './job; :'; :\n",
    "app.py": f"import os; {WAIT}",
    "daemon.py": DAEMON,
    "titled": '#!/usr/bin/perl\n$0 = "a title"; $| = 1; print "$$\\n"; <STDIN>',
}


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "link").symlink_to("daemon.py")
    return tmp_path


def has_ended(pid):
    return not procfs.read(f"/proc/{pid}/cmdline")


@contextmanager
def started(folder, line):
    """The line of processes from a shell's down to the one that prints its PID."""
    with running("sh", "-c", line, cwd=folder) as shell:
        pids = [int(shell.stdout.readline())]
        while pids[0] != shell.pid and pids[0] in procfs.descendants({shell.pid}):
            pids.insert(0, procfs.task(pids[0], pids[0]).ppid)
        try:
            yield pids
        finally:
            shell.stdin.close()
            wait_for(lambda: all(map(has_ended, pids)))


def places(pids, known=None):
    found = survey(set(pids), TOP, known or {})
    return [found[pid] if isinstance(found[pid], int) else found[pid][:2] for pid in pids]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("exec env A=b nice ./job", "./job"),
        ("exec ./by-env", "./by-env"),
        ("exec sh -e job", "./job"),
        (f"exec {PYTHON} -S app.py", "./app.py"),
        (f"exec {PYTHON} -Sm app", "app"),
        (f"exec {PYTHON} -Sc 'import app'", PYTHON),
        (f"exec {PYTHON} -S daemon.py", "./daemon.py"),
        ("exec ./link", "./daemon.py"),
        ("exec ./titled", "./titled"),
    ],
)
def test_a_tree_gets_the_name_that_it_started_with(folder, line, name):
    with started(folder, line) as pids:
        assert places(pids) == [("tree", name.replace("./", f"{folder}/"))]


def test_launchers_name_nothing_and_descendants_inherit(folder):
    with started(folder, "timeout 600 ./parent; :") as pids:
        launcher, tree = ("launcher", ""), ("tree", f"{folder}/parent")
        assert places([TOP, *pids]) == [launcher] * 3 + [tree] * 3
        assert places(pids[-1:]) == [tree]
        assert places(pids, {pids[3]: 0, TOP: 9}) == [launcher, launcher, tree, 0, 0]
    assert survey({pids[0]}, TOP, {}) == {}


def test_deleted_programs_keep_their_paths(folder):
    shutil.copy("/bin/sh", folder / "server")
    with started(folder, "exec ./server job") as program, started(folder, "exec ./job") as script:
        (folder / "server").unlink()
        (folder / "job").unlink()
        assert places(program + script) == [("tree", f"{folder}/server"), ("tree", f"{folder}/job")]


def test_a_fork_of_the_top_is_a_launcher():
    with running(PYTHON, "-Sc", f"import os\nif os.fork(): os.wait()\nelse: {WAIT}") as top:
        fork = int(top.stdout.readline())
        found = survey({fork}, top.pid, {})
        top.stdin.close()
        top.wait()
    assert found[fork].kind == "launcher"


@pytest.mark.parametrize("user", ["", "setpriv --reuid 65534"])
@pytest.mark.parametrize(("session", "is_login"), [("setsid", True), ("", False)])
def test_a_login_program_begins_logins(folder, user, session, is_login):
    shutil.copy("/bin/sh", folder / "sshd")
    folder.chmod(0o755)
    (folder / "inner").write_text(f"{session} sh -c 'sh job; :'; :")
    with started(folder, f"exec {user} ./sshd -c './sshd inner; :'") as pids:
        tree = ("tree", f"{folder}/sshd")
        assert places(pids) == [tree] * 2 + [("login", "") if is_login else tree] * 2
        assert survey({pids[3]}, TOP, {})[pids[3]].uid == (65534 if user else 0)
        assert [role_of(pid).opens_logins for pid in pids] == [True, True, False, False]


def test_a_service_cannot_leave_through_a_login_program_of_its_own(folder):
    shutil.copy("/bin/sh", folder / "sshd")
    folder.chmod(0o755)
    (folder / "service").write_text("./sshd -c 'setsid sh job; :'; :")
    with started(folder, "exec setpriv --reuid 65534 sh service") as pids:
        assert places(pids) == [("tree", f"{folder}/service")] * 3


def enter(folder):
    return f"echo $$ > {folder}/cgroup.procs;"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["foo@1.service", "bar.service"], ("unit", "foo@.service", None, 0)),
        (["user@7.service", "init.scope"], ("login", "", None, 7)),
        (["user@0.service", "web.service"], ("unit", "user:root:web.service", None, 0)),
    ],
)
def test_a_cgroup_decides(folder, names, expected):
    with (
        separate_cgroup(*names) as folders,
        started(folder, f"{enter(folders[-1])} ./job; :") as pids,
    ):
        [found] = set(survey(set(pids), TOP, {TOP: 1}).values())
        assert (found.kind, found.name, found.container, found.uid) == expected
        assert found.cgroup.endswith("/".join(names))
        assert places(pids, {pids[0]: 5}) == [5, 5]


def test_a_container_is_named_by_its_first_program(folder):
    with (
        separate_cgroup("runtime.service", f"docker-{ID}.scope") as (_, unit, container),
        started(folder, f"{enter(container)} ./job; :") as first,
        started(folder, f"{enter(container)} exec ./by-env") as [joined],
    ):
        assert places(first) == places([joined]) * 2 == [("container", f"{folder}/job")] * 2
        assert survey({joined}, TOP, {})[joined].container == ID
        os.chown(unit, 65534, 65534)
        assert places([joined]) == [("unit", "runtime.service")]


@pytest.mark.parametrize("has_own_pids", [True, False])
def test_what_has_joined_a_container_with_its_own_pids_is_a_visit(folder, has_own_pids):
    unshare = ["unshare", *(["--pid"] if has_own_pids else []), "--fork", "--kill-child"]
    with separate_cgroup(f"docker-{ID}.scope") as (_, container):
        with running(*unshare, "sh", "-c", f"{enter(container)} exec ./job", cwd=folder) as first:
            first.stdout.readline()
            with started(folder, f"{enter(container)} exec ./by-env") as [joined]:
                found = survey({*procfs.descendants({first.pid}), joined}, TOP, {})
            first.stdin.close()
            first.wait()
        assert [pid for pid in found if found[pid].is_exec_session] == [joined] * has_own_pids
