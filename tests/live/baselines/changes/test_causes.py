"""What root has lately put there explains an access. What a service could write does not."""

import json
import socket
from pathlib import Path

import pytest

from tests.harness import run, wait_for
from tests.live.baselines.changes.conftest import NOBODY, alarms


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def connect(port):
    return f"socket.create_connection(('127.0.0.1', {port})).close()"


def add_key(path, owner=0):
    run("install", "-D", "-m", "640", "-o", owner, "-g", NOBODY, "/dev/null", path)


def after_learning(path):
    """A ctime is as coarse as the kernel's tick, so wait until a change is seen to come later."""
    began = path.stat().st_ctime
    wait_for(lambda: path.touch() or path.stat().st_ctime > began + 0.02)


def test_a_renewed_key_is_low_has_a_cause_is_learnt_and_is_in_the_report(server, top):
    add_key(top / "keys/privkey4.pem")
    server.news("open('keys/privkey4.pem').close()")
    server.normalize()
    add_key(renewed := top / "keys/privkey5.pem")
    after_learning(renewed)
    assert not alarms(server, "open('keys/privkey5.pem').close()")
    [incident] = server.incidents()
    assert incident["severity"] == "low"
    assert incident["reason"].startswith(f"{server.name} read {renewed}, which root added ")
    assert incident["accesses"][0]["cause"] == server.events()[0]["cause"]
    assert any(it.startswith("privkey5.pem") for it in server.last_names("read"))
    changes = json.loads(server.daemon.admin("report", "--json").stdout)["changes"]
    assert [it["deed"] for it in changes if it["workload"] == server.name] == [f"read {renewed}"]
    assert f"read {renewed}, which root added" in server.daemon.admin("report").stdout


@pytest.mark.parametrize("odd", ["its own", "in its folder", "old", "another name"])
def test_no_other_key_is_explained(server, top, odd):
    key = top / ("data" if odd == "in its folder" else "keys") / "privkey4.pem"
    other = key.with_name("bank.pem" if odd == "another name" else "privkey5.pem")
    add_key(key)
    add_key(other, NOBODY if odd == "its own" else 0)
    after_learning(key)
    server.news(f"open('{key}').close()")
    server.normalize()
    if odd != "old":
        after_learning(other)
    assert alarms(server, f"open('{other}').close()") == [other.name]


def test_a_lock_keeps_an_explained_access_out_of_the_baseline(server, top, port):
    server.ask("lock")
    (top / "etc/app.conf").write_text(f"upstream 127.0.0.1:{port};\n")
    after_learning(top / "etc/app.conf")
    assert not alarms(server, connect(port))
    assert "app.conf, which root changed" in server.events()[-1]["cause"]
    assert f"tcp 127.0.0.1:{port}" not in server.last_names("connect")


@pytest.mark.parametrize(
    ("text", "owner", "is_explained"),
    [
        ("upstream 127.0.0.1:{}", 0, True),
        ("\ufeffHost = localhost\r\n\r\nPORT = {}\r\n", 0, True),
        ("upstream 127.0.0.1:{}", NOBODY, False),
        ("# upstream 127.0.0.1:{}", 0, False),
        ("timeout = {}", 0, False),
    ],
)
def test_a_peer_in_settings_that_root_changed(server, top, port, text, owner, is_explained):
    server.normalize()
    (settings := top / "etc/app.conf").write_text(text.format(port))
    run("chown", owner, settings)
    after_learning(settings)
    assert bool(alarms(server, connect(port))) != is_explained
    assert (f"tcp 127.0.0.1:{port}" in server.last_names("connect")) == is_explained


def test_a_peer_in_old_settings_is_reported(server, top, port):
    (top / "etc/app.conf").write_text(f"upstream 127.0.0.1:{port}")
    after_learning(top / "etc")
    server.news(
        "own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname())"
    )
    server.normalize()
    assert alarms(server, connect(port))


def test_its_own_listener_and_a_packaged_library_are_low_but_a_copy_of_that_is_not(server, top):
    library = next(Path("/usr/lib").glob("*/libuuid.so.1")).resolve()
    run("cp", library, top / "libcopy.so")
    server.news("own = socket.create_server(('127.0.0.1', 0))")
    server.normalize()
    code = f"socket.create_connection(own.getsockname()); ctypes.CDLL('{library}')"
    assert not alarms(server, code)
    causes = [it["cause"] for it in server.events() if it["kind"] != "read"]
    assert causes == ["where it listens itself", "which the package libuuid1 provides"]
    assert alarms(server, "ctypes.CDLL('./libcopy.so')") == ["libcopy.so"]


def test_a_shell_for_a_command_in_its_settings_does_not_open_the_way_for_others(server, top):
    (top / "etc/app.conf").write_text("on_ban = uname --kernel-name <address> --machine || true\n")
    after_learning(top / "etc")
    server.news("subprocess.run('/usr/bin/true')")
    server.normalize()
    command = "subprocess.run({!r}, shell=True, capture_output=True)"
    assert not alarms(server, command.format("uname --kernel-name 192.0.2.1 --machine || true"))
    assert "dash" in alarms(server, command.format("uname; id"))


@pytest.fixture
def serving(server):
    """The server, watched, once it has accepted a connection."""
    server.news("subprocess.run('/usr/bin/true')")
    server.news(
        "own = socket.create_server(('127.0.0.1', 0)); "
        "socket.create_connection(own.getsockname()); own.accept()"
    )
    server.normalize()
    return server


def test_a_helper_that_root_installed_and_named_teaches_in_its_first_run_only(serving, top):
    (helper := top / "helper").write_text('#!/bin/sh\n"$1" --version >/dev/null\n')
    helper.chmod(0o755)
    (top / "etc/app.conf").write_text(f"filter = {helper}\n")
    for path in (helper, top / "etc/app.conf"):
        after_learning(path)
    assert not alarms(serving, "subprocess.run(['./helper', 'uname'])")
    assert alarms(serving, "subprocess.run(['./helper', 'id'])") == ["id"]


def test_a_general_tool_in_changed_settings_makes_data_but_runs_nothing(serving, top):
    run("install", "-d", "-o", NOBODY, top / "out")
    (top / "etc/app.conf").write_text("filter = /usr/bin/find\n")
    after_learning(top / "etc/app.conf")
    find = "/usr/bin/find etc -maxdepth 0 -fprint out/list -exec /usr/bin/uname ;"
    assert alarms(serving, f"subprocess.run({find.split()}, capture_output=True)") == ["uname"]


def test_a_compiled_table_names_what_its_source_does(server, top, port):
    (top / "etc/peers.db").write_bytes(b"\0")
    server.news("open('etc/peers.db').close()")
    server.normalize()
    (source := top / "etc/peers").write_text(f"a.example smtp:[127.0.0.1]:{port}\n")
    after_learning(source)
    assert not alarms(server, connect(port))


def test_a_shell_that_a_client_could_have_made_up_from_changed_settings_is_medium(serving, top):
    (top / "etc/app.conf").write_text("on_mail = uname --machine || true\n")
    after_learning(top / "etc/app.conf")
    serving.news("subprocess.run('uname --machine || true', shell=True, capture_output=True)")
    [shell] = [it for it in serving.events() if it["object"].endswith("/dash")]
    assert shell["severity"] == "medium"
    assert shell["cause"].startswith(f"for a command in {top}/etc/app.conf, which root changed")
    assert "dash" not in serving.last_names("run")


def test_settings_beside_those_that_it_has_read_count(server, top, port):
    server.normalize()
    (added := top / "etc/more.local").write_text(f"upstream 127.0.0.1:{port}\n")
    after_learning(added)
    assert not alarms(server, connect(port))


def test_evidence_is_kept_for_an_access_that_waits_for_its_facts(server, top):
    add_key(top / "bank.key", NOBODY)
    server.normalize()
    for number in range(40):  # these are slow to read
        (top / f"etc/{number}.conf").write_text("a.b:1 " * 40000)
    run("install", "-d", "-m", "1777", top / "shared")
    run(
        "cp", "/usr/bin/cat", top / "shared"
    )  # a rule reports this at once, and begins the evidence
    server.do("subprocess.run(['shared/cat', 'bank.key'])")
    wait_for(lambda: any(it["object"].endswith("bank.key") for it in server.events()))
    [incident] = [it for it in server.incidents() if it["severity"] == "high"]
    assert server.daemon.ask("incident", id=incident["id"])["evidence"]["calls"]
