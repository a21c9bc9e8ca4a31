"""Mutes, through the commands and the socket of a real daemon."""

import json
import time

import pytest

from ebph.errors import EbphError
from ebph.model.triage.mutes import MAX_MUTES
from tests.harness import assert_one_line, run, wait_for
from tests.reference import number
from tests.services import Service


@pytest.fixture
def daemon(daemon):
    yield daemon
    daemon.ask("unmute", all=True)


def test_a_mute_is_listed_logged_renewed_and_ended(daemon, play, tmp_path):
    (link := tmp_path / "link").symlink_to(play)
    assert f"all findings of {play} for 1h" in daemon.admin("mute", "--program", link).stdout
    [mute] = json.loads(daemon.admin("mutes", "--json").stdout)
    assert (mute["program"], mute["workload"], mute["kind"]) == (str(play), None, None)
    assert mute["until"] == pytest.approx(time.time() + 3600, abs=60)
    daemon.admin("mute", "--program", play, "--for", "2d")
    [_, line] = daemon.admin("mutes").stdout.splitlines()
    assert line.split()[0] == str(mute["id"])
    assert line.split()[3:] == ["2d", "0", "any", "any", str(play)]
    for page in ("status", "report"):
        assert "1 mute in force" in daemon.admin(page).stdout
    daemon.admin("unmute", mute["id"])
    assert "Muted:" not in daemon.admin("status").stdout
    assert daemon.client.mutes() == []
    logged = [it["command"] for it in daemon.events("command") if str(play) in it["message"]]
    assert logged == ["mute", "mute", "unmute"]


def test_a_program_or_a_workload_is_muted_by_its_short_name(daemon, program, tmp_path):
    run(path := program("play", "muted-off-the-path"), 39)
    with Service(daemon, tmp_path / "hushed\x1b[2J.py") as service:
        names = "--program", path.name, "--workload", "hushed\x1b[2J.py"
        said = daemon.admin("mute", *names, "--kind", "READ").stdout
    [mute] = daemon.client.mutes()
    assert (mute["program"], mute["workload"], mute["kind"]) == (str(path), service.name, "read")
    assert "\x1b" not in said + daemon.admin("mutes").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("mute", 2, "nothing is named"),
        ("mute --kind reading", 2, "invalid choice"),
        ("mute --kind read --for 31d", 2, "from 1s to 30d"),
        ("mute --kind read --for 10", 2, "such as 30m"),
        ("mute --workload nowhere", 1, "no workload 'nowhere'"),
        ("mute --program /no/where", 1, "nor a file there"),
        ("mute --program=", 2, "not a name"),
        ("unmute", 2, "IDs or --all"),
        ("unmute 999999", 1, "no mute 999999"),
    ],
)
def test_bad_input_changes_nothing(daemon, arguments, status, cause):
    assert_one_line(daemon.admin(*arguments.split(), check=False), status, cause)
    assert daemon.client.mutes() == []


def test_muted_anomalies_are_counted_and_learnt_but_not_reported(daemon, play, program):
    other = program("play", "other")
    for path in (play, other):
        daemon.train(path, 39)
    daemon.client.mute(3600, program=play)
    before = daemon.counter("findings_muted")
    for path in (play, other):
        run(path, 39, 110)
    profile, [mute] = daemon.inspect(play), daemon.client.mutes()
    assert mute["count"] == daemon.counter("findings_muted") - before == profile["anomalies"] > 0
    assert ["getppid", "getpid", [1]] in profile["train"]
    assert daemon.events("anomaly", play) == daemon.incidents(play) == []
    assert daemon.incidents(other)
    daemon.client.unmute(mute["id"])
    run(play, 39, 110)
    assert daemon.incidents(play)


def test_the_evidence_of_a_muted_anomaly_is_no_loss(own, program):
    own.start()
    muted, other = program("play", "muted"), program("play", "other")
    own.train(muted, 39)
    own.train(other, 39)
    own.client.mute(3600, program=muted)
    run(muted, number("socket"), "[100", number("write"), "]")
    run(other, number("socket"))
    [incident] = own.incidents(other)
    assert own.ask("incident", id=incident["id"])["evidence"]["calls"]  # so all records were read
    assert own.counter("records_lost") == 0


@pytest.mark.parametrize("ending", ["early", "on time"])
def test_a_muted_access_is_reported_when_it_comes_after_the_mute(daemon, tmp_path, ending):
    write = "open('new.txt', 'w').close()"
    with Service(daemon, tmp_path / "service.py") as service:
        service.normalize()
        daemon.client.mute(3600, workload=service.name, kind="write")
        assert (service.news(write), service.incidents()) == ([], [])
        assert service.news("open('/etc/passwd').close()") == [("read", "/etc/passwd")]
        [mute] = daemon.client.mutes()
        assert mute["count"] > 0
        if ending == "early":
            daemon.client.unmute(mute["id"])
        else:
            daemon.client.mute(1, workload=service.name, kind="write")
            wait_for(lambda: not daemon.client.mutes())
        assert wait_for(lambda: service.news(write)) == [("write", str(tmp_path / "new.txt"))]


def test_mutes_are_limited_survive_a_restart_and_expire(own, program):
    own.start()
    for index in range(MAX_MUTES - 1):
        own.client.mute(3600, program=program("play", f"a,[{index}%41"))
    lasting = own.client.mutes()
    own.client.mute(3600, kind="read")
    with pytest.raises(EbphError, match=f"{MAX_MUTES} mutes already"):
        own.client.mute(3600, kind="write")
    own.client.mute(1, kind="read")
    own.kill()
    own.start()
    wait_for(lambda: any("new read accesses is over" in line for line in own.log()))
    assert own.client.mutes() == lasting
    assert own.ask("mute", kind="write")["mutes"][0]["id"] == MAX_MUTES + 1

    own.stop()
    own.paths.database.with_suffix(".db.backup").unlink()
    own.sql("UPDATE lists SET content = 'ebpH' WHERE name = 'mutes'")
    own.start()
    wait_for(lambda: any("in a row of its table lists" in line for line in own.log()))
    assert own.client.mutes() == []
