"""From anomalies to incidents, and what an administrator does with one."""

import json
import os
import time

from tests.harness import assert_one_line, at_pause, finish, go_on, run, running, wait_for
from tests.reference import number

USUAL = [39, 110, 39, 39]


def test_a_run_of_anomalies_is_one_incident_that_explains_itself(daemon, play):
    daemon.train(play, *USUAL)
    words = [*USUAL, number("socket"), number("connect"), "{", 39, "}"]
    with running("sh", "-c", '"$@"; true', "sh", play, *words) as shell:
        shell.wait()
    [event] = wait_for(lambda: daemon.events("incident", play))
    anomalies = daemon.events("anomaly", play)
    assert {each["incident"] for each in anomalies} == {event["id"]}
    assert len({each["pid"] for each in anomalies}) == 2
    assert (event["anomalies"], event["severity"]) == (len(anomalies), "high")
    assert (
        event["reason"]
        == "play called socket, connect, fork and wait4, which it never did in 8 calls"
    )
    assert event["cmdline"] == f"{play} 39 110 39 39 41 42 '{{' 39 '}}'"
    assert (event["user"], event["ppid"]) == ("root", shell.pid)
    assert event["ancestry"][0] == {"pid": shell.pid, "comm": "sh"}
    assert event["ancestry"][1]["pid"] == os.getpid()
    assert event["reason"] in daemon.admin("incidents").stdout
    shown = daemon.admin("incident", event["id"]).stdout
    assert event["reason"] in shown
    assert f"sh ({shell.pid}) < " in shown


def test_an_anomaly_wakes_the_daemon(daemon, play):
    """Nothing here makes it read events, and its timer would not come at each of these moments."""
    daemon.train(play, 39, then="lock")
    for count in range(1, 21):
        run(play, 39, 110)
        assert len(daemon.events("anomaly", play)) == count


def test_each_process_and_each_more_severe_finding_has_its_own_incident(daemon, play):
    daemon.train(play, *USUAL, ".", then="lock")
    with running(play, *USUAL, 39, ".", number("ptrace")) as process:
        at_pause(process)
        [first] = daemon.reported(play)
        assert first["severity"] == "low"
        assert first["reason"].startswith("play called getpid 3 calls after getppid, which it")
        run(play, 102)
        before = time.time()
        go_on(process)
        finish(process)
    low, other, worse = daemon.reported(play, 3)
    assert [row["severity"] for row in (low, other, worse)] == ["low", "medium", "high"]
    assert (low["pid"], worse["pid"], worse["new_calls"]) == (process.pid, process.pid, ["ptrace"])
    assert low["time"] == first["time"] < before <= worse["time"] + 0.001
    assert len(daemon.events("incident", play)) == 3


def test_an_exec_after_anomalies_is_named(daemon, program):
    shell, true = program("dash"), program("true")
    daemon.train(shell, "-c", ":")
    run(shell, "-c", f"cd /; exec {true}")
    [incident] = daemon.incidents(shell)
    assert incident["reason"].endswith(f", and then called execve to run {true}")
    assert incident["severity"] == "high"


def test_accept_teaches_exactly_those_pairs(daemon, play):
    def test_set():
        return {(a, b, d) for a, b, found in daemon.inspect(play)["test"] for d in found}

    daemon.train(play, *USUAL, then="lock")
    before = test_set()
    run(play, *USUAL, 102)
    run(play, *USUAL, 104, 39)
    _, harmless = daemon.incidents(play)
    anomalies = [each for each in daemon.events("anomaly") if each["incident"] == harmless["id"]]
    daemon.admin("accept", harmless["id"])
    taught = {(a, b, d) for each in anomalies for a, b, found in each["pairs"] for d in found}
    assert test_set() == before | taught != before
    assert daemon.inspect(play)["status"] == "locked"
    run(play, *USUAL, 104, 39)
    run(play, *USUAL, 102)
    assert [bool(row["accepted"]) for row in daemon.incidents(play)] == [False, True, False]
    assert_one_line(daemon.admin("accept", 10**9, check=False), 1, "no incident 1000000000")


def test_incidents_and_trigrams_survive_a_restart_within_the_retention(own, play):
    own.start(detectors="combined")
    own.train(play, "[20", *USUAL, "]", then="lock")
    for call in (number("socket"), 102, 104, 102):
        run(play, "[5", *USUAL, "]", call)
    before = own.ask("incidents")
    whole = own.ask("incident", id=before[0]["id"])
    own.stop()
    own.paths.database.with_suffix(".db.backup").unlink()
    own.sql("UPDATE incidents SET details = substr(details, 1, 9) WHERE id = ?", before.pop()["id"])
    own.start(detectors="combined")
    assert own.ask("incidents") == before
    assert json.loads(own.admin("incident", whole["id"], "--json").stdout) == whole
    assert f"{own.paths.database} is damaged" in own.events("error")[0]["message"]
    own.ask("accept", ids=[before[1]["id"]])
    run(play, "[5", *USUAL, "]", 104)
    assert own.ask("incidents")[-1]["score"] == before[2]["score"]

    own.set(max_incidents=1)
    wait_for(lambda: own.ask("incidents") == before[:1])
    assert own.counter("incidents_dropped") >= 3
    assert sum(own.status()["incidents_open"].values()) == (before[0]["state"] == "open")
    own.set(incident_retention="1s")
    wait_for(lambda: not own.stored().incidents)
    assert not any(own.status()["incidents_open"].values())


def test_evidence_of_sequence_anomalies_is_limited_but_severe_evidence_is_not(daemon, play):
    read = number("read")
    daemon.train(play, *[read] * 9, *[110] * 8, 102, *[read] * 9, then="lock")
    limited, refused = daemon.counter("evidence_limited"), daemon.counter("evidence_refused")
    run(play, "[400", "[1000", read, "]", 102, "]")
    assert daemon.incidents(play)[0]["recordings"]
    assert daemon.counter("evidence_limited") > limited
    assert daemon.counter("evidence_refused") == refused
    run(play, *[read] * 9, number("ptrace"), *[read] * 9)
    severe = daemon.incidents(play)[-1]
    assert "ptrace(" in daemon.admin("incident", severe["id"]).stdout


def test_known_steps_in_a_new_order_are_no_incident_in_a_busy_program(daemon, play):
    daemon.set(drift_after=1000)
    daemon.train(play, "[1000", 39, "]", 102, *[39] * 9, 104, *[39] * 9, then="lock")
    run(play, *[39] * 9, 102, 39, 104, 39)
    assert [event["incident"] for event in daemon.events("anomaly", play)] == [None]
    assert daemon.incidents(play) == []
    run(play, *[39] * 9, 102, 39, 104, 102)
    [incident] = daemon.incidents(play)
    assert incident["anomalies"] == 2
    assert "called getuid right after getgid" in incident["reason"]
    run(play, *[39] * 9, 104, 102)
    [again] = daemon.incidents(play)
    assert (again["id"], again["count"], again["anomalies"]) == (incident["id"], 2, 3)
