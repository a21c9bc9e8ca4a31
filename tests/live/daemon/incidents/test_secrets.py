"""Secrets stay in files of mode 600."""

import json
import socket
from contextlib import suppress

from ebph.daemon.outputs.forwarding import journal_entry
from tests.harness import at_pause, finish, run, running, wait_for

SECRET = "hunter2"


def test_only_files_of_mode_600_have_a_secret(own, program, tmp_path):
    shell, mysql = program("dash"), program("true", "mysql")
    script = f"cd {tmp_path}; : > token={SECRET}; {mysql} -p{SECRET} db://u:{SECRET}@h; mkdir -p a"
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog,
        socket.socket(socket.AF_UNIX) as subscriber,
    ):
        syslog.bind(str(tmp_path / "s"))
        own.start(syslog=tmp_path / "s", metrics_file=own.root / "ebph.prom")
        subscriber.connect(str(own.paths.socket))
        subscriber.sendall(b'{"version":1,"command":"subscribe","types":["incident"]}\n')
        lines = subscriber.makefile()
        lines.readline()
        own.train(shell, "-c", ":", then="lock")
        run(shell, "-c", script, "sh", "--password", SECRET, f"--token={SECRET * 200}")
        event = json.loads(lines.readline())
        whole = own.ask("incident", id=event["id"])
        said = [event, journal_entry(event), whole, own.ask("incidents"), own.ask("metrics")]
        own.stop()
        with suppress(BlockingIOError):
            while True:
                said.append(syslog.recv(4096, socket.MSG_DONTWAIT))
    assert SECRET not in str(said)
    assert event["cmdline"].endswith("; mkdir -p a' sh --password *** --token=***...")
    assert f"{mysql} '-p***' 'db://u:***@h'" in whole["evidence"]["summary"]["programs"]
    files = [path for path in own.root.rglob("*") if path.is_file()]
    keepers = [path for path in files if SECRET.encode() in path.read_bytes()]
    assert {path.parent for path in keepers} == {own.paths.incidents, own.paths.evidence}
    assert {path.stat().st_mode & 0o777 for path in keepers} == {0o600}


def test_a_title_is_masked(daemon, program):
    server = program("retitle")
    environment = {"TITLE": f"srv: --api-key {SECRET} idle", "ROOM": " " * 200}
    run(server, env=environment)
    daemon.ask("lock", server)
    with running(server, env=environment | {"ODD": ""}) as process:
        at_pause(process)
        finish(process)
    [event] = wait_for(lambda: daemon.events("incident", server))
    assert event["cmdline"] == "srv: --api-key *** idle"


def test_redact_masks_more_even_in_earlier_incidents(daemon, program):
    shell = program("dash")
    daemon.train(shell, "-c", ":", then="lock")
    run(shell, "-c", f"cd /; /bin/true --door {SECRET} corp-{SECRET}")
    [before] = daemon.incidents(shell)
    assert before["cmdline"].count(SECRET) == 2
    daemon.set(redact="--door,corp-*")
    assert SECRET not in daemon.admin("incident", before["id"]).stdout
    assert daemon.incidents(shell)[0]["cmdline"].endswith("/bin/true --door *** ***'")
    daemon.ask("reload")
    assert daemon.incidents(shell)[0]["cmdline"] == before["cmdline"]
