"""An incident gives each fact whole, or says that it does not."""

import os
import shlex
from pathlib import Path

import pytest

from tests.harness import at_pause, finish, new_cgroup, run, running
from tests.reference import number


@pytest.fixture
def interpreter(daemon, program):
    """A locked Python, in which nearly any script is anomalous from its first call."""
    path = program("/usr/bin/python3", "interpreter")
    daemon.train(path, "-IS", "-c", "import os, _thread", then="lock")
    return path


def incident_of(daemon, interpreter, script, **options):
    run(interpreter, "-IS", "-c", f"import os, _thread\nos.getppid()\n{script}", **options)
    return daemon.ask("incident", id=daemon.incidents(interpreter)[-1]["id"])


def test_a_program_is_named_by_its_file_however_it_was_reached(daemon, interpreter, program):
    true, long = program("true"), program("true", "/".join(["a" * 100] * 4))
    folder, script = true.parent, true.parent / "script"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    opened = "fd = os.open('{}', os.O_RDONLY); os.set_inheritable(fd, True); ".format
    at_folder = (
        f"import ctypes; ctypes.CDLL(None).syscall({number('execveat')}, fd, b'true', 0, 0, 0)"
    )
    in_memory = "fd = os.memfd_create('payload'); os.write(fd, open('true', 'rb').read()); "
    by_descriptor = "os.execve(fd, ['x'], {})"
    ways = [
        (opened(true) + by_descriptor, true),
        (opened(folder) + at_folder, true),
        (opened(true) + "os.execv(f'/proc/self/fd/{fd}', ['x'])", true),
        ("os.execv('/proc/self/cwd/true', ['x'])", true),
        ("os.execv('../bin/true', ['x'])", true),
        ("os.execv('./script', ['x'])", script),
        (opened(script) + by_descriptor, script),
        (in_memory + by_descriptor, "/memfd:payload (deleted)"),
        (f"os.execv('{long}', ['x'])", long),
        (opened(true) + "os.unlink('true'); " + by_descriptor, f"{true} (deleted)"),
    ]
    daemon.set(response="audit", exec_limit=1, delay_factor=0)
    for way, file in ways:
        incident = incident_of(daemon, interpreter, way, cwd=folder)
        assert incident["programs"] == [str(file)], way
        if not incident["accesses"]:  # a program with no name is reported as an access instead
            assert incident["reason"].endswith(f"to run {file}")
        assert incident["evidence"]["summary"]["programs"] == [shlex.quote(str(file))]
        assert daemon.events("response", interpreter)[-1]["program"] == str(file)


def test_a_refused_program_is_named_by_its_file(daemon, interpreter, program):
    true = program("true", "a" * 200)
    daemon.set(response="enforce", exec_limit=1, delay_factor=0)
    script = f"os.execve(os.open('{true}', os.O_RDONLY), ['x'], {{}})"
    incident_of(daemon, interpreter, script, check=False)
    [refusal] = daemon.events("response", interpreter)
    assert (refusal["mode"], refusal["program"]) == ("enforce", str(true))


FILES = """
def touch(path, folder=None):
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, dir_fd=folder))
touch('config')
touch('config', inherited)
b = os.open('b', os.O_RDONLY)
touch('config', b)
touch('./config', os.dup(b))
os.dup2(os.open('c', os.O_RDONLY), b)
touch('config', b)
os.rename('config', 'moved', src_dir_fd=b, dst_dir_fd=inherited)
touch(f'/proc/self/fd/{b}/by-descriptor')
if not os.fork():
    os.fchdir(b)
    os.mkdir('../d')
    os.chdir('../d')
    touch('config')
    os.chroot('.')
    touch('/jailed')
    os._exit(0)
os.wait()
touch('/proc/self/cwd/indirect')
os.chdir(deep)
touch('config')
"""


def test_each_file_in_the_evidence_has_its_folder(daemon, interpreter, tmp_path):
    deep = tmp_path.joinpath(*["deep"] * 60)
    for folder in (*(tmp_path / name for name in "abc"), deep):
        folder.mkdir(parents=True)
    inherited = os.open(tmp_path / "a", os.O_RDONLY)
    script = f"inherited, deep = {inherited}, '{deep}'{FILES}"
    evidence = incident_of(daemon, interpreter, script, cwd=tmp_path, pass_fds=[inherited])[
        "evidence"
    ]
    os.close(inherited)
    *whole, indirect, cut = evidence["summary"]["changed"]
    names = "config a/config b/config c/config a/moved c/by-descriptor d d/config d/jailed"
    assert whole == [f"{tmp_path}/{name}" for name in names.split()]
    assert indirect == "/proc/self/cwd/indirect (folder unknown)"
    assert cut.startswith(".../deep/")
    shown = f'openat({inherited}, "config"<{tmp_path}/a/config>, O_WRONLY'
    assert any(call["text"].startswith(shown) for call in evidence["calls"])


def test_a_folder_that_is_mounted_nowhere_is_not_taken_for_the_root(daemon, interpreter, tmp_path):
    detached = f"ctypes.CDLL(None).syscall({number('open_tree')}, -100, b'.', 1)"
    script = f"import ctypes; os.mkdir('etc', dir_fd={detached})"
    evidence = incident_of(daemon, interpreter, script, cwd=tmp_path)["evidence"]
    assert evidence["summary"]["changed"] == [".../etc"]


@pytest.mark.parametrize("length", [10, 300, 2000])
def test_a_title_is_as_proc_has_it(daemon, program, length):
    server, title = program("retitle"), "srv: it's ".ljust(length, "x")
    environment = {"TITLE": title, "ROOM": "private " * 300}
    run(server, env=environment)
    daemon.ask("lock", server)
    with running(server, env=environment | {"ODD": ""}) as process:
        at_pause(process)
        assert Path(f"/proc/{process.pid}/cmdline").read_text().rstrip("\0") == title
        finish(process)
    [incident] = daemon.incidents(server)
    assert incident["cmdline"] == (title if length < 1024 else f"{title[:1024]}...")
    assert ("cmdline" in incident["cut"]) == (length > 1024)


def test_only_a_user_of_the_host_is_named(daemon, play, program):
    def user_within(*command):
        run(*command, 39, 110, cwd=play.parent)
        incident = daemon.incidents(play)[-1]
        return incident["uid"], incident["user"]

    as_1 = "setpriv", "--reuid=1", "./play"
    daemon.train(play, 39, then="lock")
    assert user_within(*as_1) == user_within("unshare", "--mount", *as_1) == (1, "daemon")
    assert user_within("unshare", "--pid", "--fork", *as_1) == (1, "1")
    assert user_within("unshare", "--map-user=1", play) == (0, "0")
    assert user_within("/usr/sbin/chroot", "--userspec=1:1", ".", "/play") == (1, "1")
    with new_cgroup(f"docker-{'a' * 64}.scope") as (_, container):
        enter = f'echo $$ > {container}/cgroup.procs; exec "$@"'
        assert user_within("sh", "-c", enter, "sh", *as_1) == (1, "1")


def test_each_variant_of_a_sensitive_call_is_high(daemon, play):
    names = "clone clone3 fchmodat2 lchown fchown setfsuid fsopen move_mount pidfd_getfd"
    socketcall, clone, setuid32, x32_execve = "i102", "i120", "i213", 0x40000000 | 520
    daemon.train(play, 39, then="lock")
    for call in (*map(number, names.split()), socketcall, clone, setuid32, x32_execve):
        run(play, 39, call)
    assert [row["severity"] for row in daemon.incidents(play)] == ["high"] * 13


def test_starting_a_thread_is_no_fork(daemon, interpreter):
    thread = "done = _thread.allocate(); done.acquire(); _thread.start_new(done.release, ())"
    for script, severity in ((f"{thread}; done.acquire()", "medium"), ("os.fork()", "high")):
        incident = incident_of(daemon, interpreter, script)
        assert {"clone", "clone3"} & set(incident["new_calls"])
        assert incident["severity"] == severity


def test_a_command_line_says_so_only_if_it_is_cut(daemon, play):
    daemon.train(play, 39, then="lock")
    for size in (1024, 1025):
        run(play, "110".rjust(size - len(str(play)) - 2, "0"))
        incident = daemon.incidents(play)[-1]
        assert incident["cmdline"].endswith("110" if size == 1024 else "110...")
        assert ("cmdline" in incident["cut"]) == (size > 1024)


def test_ancestors_and_a_cgroup_that_are_cut_say_so(daemon, play):
    daemon.train(play, 39, then="lock")
    with new_cgroup(*"abcdefghijklmnopq") as folders:
        enter = f'echo $$ > {folders[-1]}/cgroup.procs; "$@"; true'
        run(*("sh", "-c", enter, "sh") * 9, play, 110)
    [incident] = daemon.incidents(play)
    assert incident["cut"] == ["ancestry", "cgroup"]
    assert incident["cgroup"] == ".../" + "/".join("bcdefghijklmnopq")
    assert daemon.events("anomaly", play)[0]["cgroup"] == incident["cgroup"]
    shown = daemon.admin("incident", incident["id"]).stdout
    assert ") < ...\n" in shown
    assert "ancestry, cgroup" in shown


def test_programs_and_pairs_that_are_cut_say_so(daemon, play, program):
    shell, programs = program("dash"), [program("true", f"true{each}") for each in range(17)]
    daemon.train(shell, "-c", ":", then="lock")
    run(shell, "-c", "; ".join(map(str, programs)))
    [incident] = daemon.incidents(shell)
    assert "programs" in incident["cut"]
    assert incident["reason"].endswith("and over 12 more")
    daemon.train(play, 39, then="lock")
    run(play, *range(16, 56), *range(62, 230), *range(229, 61, -1))
    [incident] = daemon.incidents(play)
    assert "pairs" in incident["cut"]
    assert "more pairs than are kept" in daemon.ask("accept", ids=[incident["id"]])["message"]


def test_arguments_that_are_cut_between_two_words_say_so(daemon, interpreter):
    script = "os.execv('/bin/true', ['x', 'y' * 4093, 'more'])"
    [command] = incident_of(daemon, interpreter, script)["evidence"]["summary"]["programs"]
    assert command.endswith("y...")


def test_the_arguments_of_a_failed_exec_say_so_if_they_are_cut(daemon, interpreter):
    lists = [["x"] * 32, ["x"] * 33, ["x" * 4094], ["x" * 5000], ["x" * 3000] * 2]
    script = f"for words in {lists}:\n try: os.execv('missing', words)\n except: pass"
    calls = incident_of(daemon, interpreter, script)["evidence"]["calls"]
    recorded = [call["arguments"]["argv"] for call in calls if call["call"] == "execve"]
    assert [words[-1].endswith("...") for words in recorded] == [False, True, False, True, True]
    assert [recorded[0], recorded[2]] == [lists[0], lists[2]]
