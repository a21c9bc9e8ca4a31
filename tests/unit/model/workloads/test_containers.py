"""The workload of an image, and the commands that enter a container."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.model.baselines.access import Access
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.patterns.privileges import MAX_LEARNT, command_access
from ebph.model.workloads.containers import ExecSession, container_to_start, workload_name
from tests.accesses import covers, shown, taught

ID = "a1" * 32


@pytest.mark.parametrize(
    ("image", "name"),
    [
        ("nginx", "nginx"),
        ("docker.io/library/nginx:1.27", "nginx"),
        (f"nginx:1.27@sha256:{ID}", "nginx"),
        ("docker.io/grafana/grafana:11", "grafana/grafana"),
        ("docker.io/library/team/app", "library/team/app"),
        ("registry.example:5000/library/web", "registry.example:5000/library/web"),
        ("localhost/web:1", "localhost/web"),
        (f"sha256:{ID}", None),
        (ID[:12], None),
        (":1", None),
        (None, None),
    ],
)
def test_the_workload_of_an_image(image, name):
    assert workload_name(image) == name


@given(st.from_regex(r"(?:[g-z.]+(?::\d+)?/)?[g-z]+", fullmatch=True), st.from_regex(r"\A[\w.]+\Z"))
def test_tags_and_digests_share_a_workload(repository, tag):
    images = f"{repository}:{tag}", f"{repository}@sha256:{ID}", f"{repository}:{tag}@sha256:{ID}"
    assert set(map(workload_name, images)) == {workload_name(repository)}


@pytest.mark.parametrize(
    ("program", "arguments", "is_shell", "is_interactive"),
    [
        ("/usr/bin/bash", "bash", True, True),
        ("/usr/bin/bash", "bash -l", True, True),
        ("/usr/bin/dash", "/bin/sh -ec id", True, False),
        ("/bin/busybox", "sh", True, True),
        ("/bin/busybox", "busybox ash -c id", True, False),
        ("/bin/busybox", "ls -c", False, False),
        ("/usr/bin/bash", "bash /check.sh", False, False),
        ("/usr/bin/env", "env TERM=xterm /bin/bash", True, True),
        ("/bin/busybox", "timeout 5 sh -c id", True, False),
        ("/usr/bin/env", "env sh /check.sh", False, False),
        ("/usr/bin/ls", "ls /bin/sh", False, False),
    ],
)
def test_which_commands_are_shells(program, arguments, is_shell, is_interactive):
    exec_session = ExecSession(program, arguments.split())
    assert (exec_session.is_shell, exec_session.is_interactive) == (is_shell, is_interactive)


def test_a_health_check_is_known_however_it_was_run():
    script = ExecSession(
        "/usr/bin/check", ["/bin/sh", "-e", "/usr/bin/check", "--fast"], is_script=True
    )
    assert script.is_one_of([["check", "--fast"]])
    assert not script.is_one_of([["check"], ["check", "--fast", "more"]])
    assert not script.is_shell
    assert ExecSession("/bin/dash", ["/bin/sh", "-c", "aaa..."]).is_one_of([["sh", "-c", "aaaaaa"]])
    assert not ExecSession("/bin/dash", ["/bin/sh", "-c", "true; id"]).is_one_of(
        [["sh", "-c", "true"]]
    )


def test_only_a_runtime_that_makes_a_container_names_it():
    assert container_to_start(["runc", "--root", "/run/runc", "create", "-b", "/b", ID]) == ID
    assert container_to_start(["runc", "delete", ID]) is None
    assert container_to_start(["crun", "run", "by-hand"]) is None


def entered(line):
    return command_access(line, is_shell=False)


def test_a_command_is_learnt_with_any_date_and_a_shell_only_by_accept():
    shell = command_access("sh -c 'ls *'", is_shell=True)
    baseline = taught([entered("dump --to 2026-12-25.sql"), shell])
    assert covers(baseline, entered("dump --to 2027-01-02.sql"))
    assert baseline.judge(entered("dump --all"), 3.0)[:2] == ("new", "medium")
    assert baseline.judge(shell, 3.0)[:2] == ("repeat", "medium")
    baseline.accept([Access("privilege", shell.object)], 4.0)
    assert covers(Baseline.from_fields(baseline.to_fields()), shell)
    assert not covers(baseline, command_access("sh", is_shell=True))
    for entry in shown(baseline, "privilege"):
        assert baseline.remove("privilege", entry)


def test_long_commands_that_begin_alike_are_told_apart():
    baseline = taught([entered("x" * 900 + "a")])
    assert covers(baseline, entered("x" * 900 + "a"))
    assert not covers(baseline, entered("x" * 900 + "b"))


def test_commands_neither_hold_up_the_other_privileges_nor_open_them():
    baseline = Baseline("web", "container", 0.0)
    for second in range(1, 500):
        baseline.judge(entered("ls " + "x" * (second % 150)), second)
        baseline.advance(second, 200, alive=1, starts=0)
    assert baseline.status("privilege") == "watching"
    assert len(shown(baseline, "privilege")) == MAX_LEARNT


def test_a_program_outside_the_image_is_new_even_at_a_known_path():
    replaced = Access("run", "/usr/bin/ls", upper_layer=True)
    baseline = taught([Access("run", "/usr/bin/ls")])
    assert baseline.judge(replaced, 3.0)[:2] == ("new", "high")
    baseline.accept([Access("run", "/usr/bin/ls")], 4.0)
    assert covers(Baseline.from_fields(baseline.to_fields()), replaced)
