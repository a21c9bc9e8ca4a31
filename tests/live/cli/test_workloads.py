"""Workloads and their baselines, through the commands and the client."""

import json
import os
from contextlib import contextmanager

import pytest

from ebph.errors import EbphError, UsageError
from ebph.model.baselines.access import KINDS
from ebph.store import bundle
from ebph.store.seal import seal, unseal
from tests.harness import BIN, assert_one_line, at_pause, run, running, wait_for


def row_of(daemon, name):
    return next((row for row in daemon.client.workloads() if row["name"] == name), None)


def objects(daemon, name, kind):
    return [it["object"] for it in daemon.client.baseline(name)["entries"] if it["kind"] == kind]


def refusal(call, *arguments, **fields):
    with pytest.raises(EbphError) as caught:
        call(*arguments, **fields)
    return caught.value


@contextmanager
def workload(daemon, path):
    """A running tree that is named after a program."""
    with running(path, ".") as process:
        at_pause(process)
        wait_for(lambda: row_of(daemon, str(path)) and objects(daemon, str(path), "run"))
        yield process


@pytest.fixture
def name(daemon, play):
    with workload(daemon, play):
        yield str(play)


def test_listings(daemon, name):
    expected = {"name": name, "kind": "tree", "processes": 1}
    rows = json.loads(daemon.command("ebph-ps", "-w", "--json").stdout)
    assert expected | {"baseline": dict.fromkeys(KINDS, "learning")} in rows
    lines = daemon.command("ebph-ps", "-w", env=os.environ | {"COLUMNS": "80"}).stdout.splitlines()
    assert lines[0].split() == ["NAME", "KIND", "PROCESSES", "BASELINE"]
    assert max(map(len, lines)) <= 80
    assert any(name[-25:] in line and line.endswith("1  learning") for line in lines)
    for threads in (False, True):
        rows = daemon.client.processes(threads=threads)
        assert [row["workload"] for row in rows if row["path"] == name] == [name]
    assert "Workloads:" in daemon.admin("status", "--verbose").stdout


def test_the_life_cycle(daemon, name):
    def after(command):
        message = daemon.client.change_workload(command, name)
        [status] = set(row_of(daemon, name)["baseline"].values())
        assert f"is {status}" in message
        return status, message

    assert "not locked" in refusal(after, "unlock").message
    assert after("normalize")[0] == "watching"
    assert "nothing was changed" in after("normalize")[1]
    assert after("tolerize")[0] == "learning"
    assert "is locked" in daemon.admin("lock", "--workload", name).stdout
    for command in ("normalize", "tolerize", "reset", "delete"):
        assert "unlock" in refusal(daemon.client.change_workload, command, name).hint
    assert after("unlock")[0] == "watching"
    daemon.client.add_entry(name, "privilege", "mount")
    assert "it forgot" in after("reset")[1]
    daemon.client.add_entry(name, "privilege", "bpf")
    assert objects(daemon, name, "privilege") == ["bpf"]
    assert "still running" in daemon.client.change_workload("delete", name)
    assert not row_of(daemon, name) or not objects(daemon, name, "privilege")
    events = [it for it in daemon.events("command") if it.get("workload") == name]
    assert [it["command"] for it in events[-3:]] == ["reset", "add_entry", "delete"]
    assert not any("name" in event for event in events)


def test_a_workloads_response_is_its_own(daemon, name):
    result = daemon.admin("response", "audit", "--workload", name)
    assert "no effect until its baseline is locked" in result.stdout
    assert daemon.client.baseline(name)["response"] == "audit"
    for odd in (None, "", 7):
        assert isinstance(refusal(daemon.ask, "response", mode="audit", workload=odd), UsageError)
    assert daemon.status()["response"] == "off"
    daemon.ask("response", mode="default", workload=name)
    assert daemon.client.baseline(name)["response"] == "off"


def test_wrong_targets(daemon, name):
    result = daemon.admin("inspect", "--workload", name, check=False)
    assert_one_line(result, 2, "inspect takes a profile", "ebph-admin baseline")
    assert "not a workload" in refusal(daemon.ask, "sensitize", workload=name).message
    assert "only one" in refusal(daemon.ask, "lock", name, workload=name).message
    assert "ebph-ps -w" in refusal(daemon.client.baseline, "no-such-workload").hint


def test_entries_by_hand(daemon, name):
    client = daemon.client
    client.change_workload("lock", name)
    assert "Added" in daemon.admin("baseline", name, "--add", "connect", "tcp 127.0.0.1:80").stdout
    assert "already" in client.add_entry(name, "connect", "tcp 127.0.0.1:80")
    client.add_entry(name, "write", "/srv/a\x1b\udcff")
    text = daemon.admin("baseline", name).stdout
    assert "Talks to\n  tcp 127.0.0.1:80 " in text
    assert "Listens on: nothing" in text
    assert "  /srv/a\\x1b\\xff " in text
    assert "Removed" in client.remove_entry(name, "write", "/srv/a\\x1b\\xff")
    daemon.admin("baseline", name, "--remove", "connect", "tcp 127.0.0.1:80")
    assert objects(daemon, name, "connect") == objects(daemon, name, "write") == []
    assert "has no entry" in refusal(client.remove_entry, name, "connect", "nonsense").message
    assert "absolute" in refusal(client.add_entry, name, "read", "relative").message
    assert "privilege" in refusal(client.add_entry, name, "eat", "/srv/x").message


def test_a_new_access_is_shown(daemon, program, tmp_path):
    name, first, second = str(program("tee")), tmp_path / "first.txt", tmp_path / "second.php"
    with running(name, first) as process:
        wait_for(lambda: row_of(daemon, name) and objects(daemon, name, "write"))
        process.stdin.close()
    daemon.client.change_workload("normalize", name)
    watched = tmp_path / "watched"
    with (
        watched.open("w") as output,
        running(BIN / "ebph-watch", "--root", daemon.root, stdout=output, stderr=output),
    ):
        wait_for(lambda: "waiting" in watched.read_text())
        with running(name, second):
            wait_for(lambda: f"write {second}" in watched.read_text())
    [incident] = wait_for(
        lambda: [it for it in daemon.client.incidents() if it["workload"] == name]
    )
    text = daemon.admin("incident", incident["id"]).stdout
    assert f"Workload: {name} " in " ".join(text.split())
    assert f"write {second}" in text
    line = daemon.admin("baseline", name).stdout.splitlines()[-1].split()
    assert (line[0], *line[-2:]) == (str(incident["id"]), "write", str(second))


def test_a_baseline_of_another_architecture_comes_with_a_warning(daemon, name, tmp_path):
    own, old, foreign, merged = (tmp_path / each for each in ("own", "old", "foreign", "merged"))
    daemon.admin("export", "--workload", name, "-o", own)
    fields = unseal("baseline", 1, own.read_bytes())
    assert fields.pop("architecture") == "x86_64"
    old.write_bytes(seal("baseline", 1, fields))
    foreign.write_bytes(seal("baseline", 1, fields | {"architecture": "aarch64"}))
    run(BIN / "ebph-admin", "merge", own, foreign, "-o", merged)
    assert [daemon.admin("import", file).stderr for file in (own, old)] == ["", ""]
    for file in (foreign, merged):
        result = daemon.admin("import", file)
        assert "Imported 1 baseline," in result.stdout
        assert_one_line(result, 0, "warning", name, "learnt on aarch64")


def test_a_baseline_travels(daemon, name, program, tmp_path):
    client, file, other = daemon.client, tmp_path / "file", str(program("play", "other"))
    client.add_entry(name, "listen", "tcp 127.0.0.1:80")
    client.change_workload("lock", name)
    daemon.ask("response", mode="audit", workload=name)
    assert "1 baseline " in daemon.admin("export", "--workload", name, "-o", file).stdout
    assert "locked" in refusal(daemon.ask, "import", files=[str(file)]).message
    assert "waiting" in daemon.admin("import", file, "--workload", other).stdout
    with workload(daemon, other):
        imported = client.baseline(other)
    assert set(imported["baseline"].values()) == {"watching"}
    assert (imported["own_response"], imported["processes"]) == ("default", 1)
    client.remove_entry(other, "listen", "tcp 127.0.0.1:80")
    assert "+ listen tcp 127.0.0.1:80\n" in daemon.admin("diff", "--workload", other, file).stdout
    client.add_entry(other, "privilege", "mount")
    result = daemon.ask("import", files=[str(file)], workload=other)
    assert result["baselines"] == [{"workload": other, "outcome": "watching", "is_skipped": False}]
    both = "--workload", name, "--workload", other
    [row] = json.loads(daemon.admin("diff", "--json", *both).stdout)
    assert row["entries_only_first"] == []
    assert row["entries_only_second"] == [{"kind": "privilege", "object": "mount"}]


def test_an_export_of_all_has_the_baselines(daemon, name, tmp_path):
    assert "ebpH baseline" in daemon.ask("export", all=True)["content"]
    counts = json.loads(daemon.admin("export", "--all", "--json", "-o", tmp_path / "all").stdout)
    assert len(bundle.read(tmp_path / "all")) == counts["profiles"]
    assert len(bundle.merge_files([tmp_path / "all"]).baselines) == counts["baselines"] > 0
