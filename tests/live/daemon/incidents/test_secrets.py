"""Secrets stay in files of mode 600."""

import json
import socket
from contextlib import suppress

from ebph.daemon.outputs.forwarding import journal_entry
from tests.harness import at_pause, finish, install, run, running, wait_for
from tests.services import Service

SECRET = "hunter2"
ADD_AND_REMOVE = "--add", "--remove"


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
    assert {path.parent for path in keepers} == {own.paths.evidence}
    assert SECRET in own.stored().incidents[event["id"]].row["cmdline"]  # which is compressed
    keepers += own.paths.profiles.glob("ebph.db*")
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


def test_a_token_in_a_name_is_masked_everywhere_and_the_masked_name_is_a_target(own, tmp_path):
    def said(*words):
        return own.admin(*words).stdout + own.admin(*words, "--json").stdout

    token = "ghp_" + "Zq7" * 12
    tool = install("play", tmp_path / token / "tool")
    own.start()
    with Service(own, tmp_path / token / "app.py") as service, running(tool, ".") as process:
        at_pause(process)
        name, path = (str(it).replace(token, "***") for it in (service.name, tool))
        service.do("open('known', 'w').close()")
        texts = [said("status"), said("lock", "--workload", name), said("lock", path)]
        service.do("open('new.sh', 'w').close()")
        entry = f"{tmp_path}/***/new.sh"
        for words in (
            ("response", "enforce", "--workload", name, "--key", own.inspect(tool)["key"]),
            ("mute", "--workload", name, "--kind", "read"),
            ("mute", "--program", path),
            ("status", "--verbose"),
            *[(it,) for it in ("response", "mutes", "report")],
            ("baseline", name),
            ("inspect", path),
            ("incidents", "--workload", name),
            ("accept", "--workload", name, "--dry-run"),
            ("diff", "--workload", name, "--workload", path),
        ):
            texts.append(said(*words))
            assert "***" in texts[-1], words
        texts += [own.admin("baseline", name, it, "write", entry).stdout for it in ADD_AND_REMOVE]
        texts.append(own.admin("reset", "--workload", name, check=False).stderr)
        for flags in ((), ("-p",), ("-t",), ("-w",)):
            texts.append(own.command("ebph-ps", *flags, "--json").stdout)
        texts.append(own.command("ebph-top", "--json").stdout)
    assert [text for text in texts if "Zq7" in text] == []
    assert [line for line in own.log("events.jsonl") if "Zq7" in line] == []
