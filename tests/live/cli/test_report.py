"""`ebph-admin report` on the history of a real daemon."""

import json
import shutil
from datetime import datetime

import pytest

from tests.harness import run, wait_for


def report(daemon, *arguments):
    return json.loads(daemon.admin("report", "--json", *arguments).stdout)


def test_a_week_across_a_restart_and_without_the_logs(own, program):
    env = program("env")
    own.start(exec_limit=1)
    assert "run `ebph-admin response audit`" in own.admin("report").stdout
    own.train(env, "-i", then="lock")
    own.admin("response", "audit")
    env.write_bytes(env.read_bytes() + b"new")
    run(env, "--version")
    wait_for(lambda: own.events("executable_replaced", env))
    held = own.status()["counters"]["delays_audited"]
    own.restart()
    shutil.rmtree(own.paths.logs)
    own.admin("response", "audit")
    run(env, "--chdir=/", "/bin/true")
    counters = own.status()["counters"]

    week = report(own)
    assert week["until"] - week["since"] == pytest.approx(7 * 86400, abs=60)
    assert [gap["cause"] for gap in week["gaps"]] == ["stopped"]
    assert [(it["path"], it["count"]) for it in week["changed_executables"]] == [(str(env), 1)]
    [row] = week["responses"]
    assert (row["path"], row["mode"]) == (str(env), "audit")
    assert row["calls_held"] == held + counters["delays_audited"] > held > 0
    assert (row["execs_refused"], row["programs"]) == (1, ["/bin/true"])
    incidents = {it["id"] for it in own.ask("incidents")}
    assert {it["id"] for it in week["open_incidents"]} == incidents >= set(row["incidents"])
    text = own.admin("report").stdout
    assert "The history is shorter than was asked for" in text
    assert "What enforce would have held or refused: 1 program" in text

    later = report(own, "--since", datetime.now().isoformat())
    assert later["notes"] == later["responses"] == later["open_incidents"] == []
    assert sum(later["older_open_incidents"].values()) == len(incidents)

    own.ask("save")
    own.kill()
    dead = report(own)
    assert (dead["protection"], dead["gaps"][-1]["cause"]) == (None, "died")
    assert dead["responses"] == week["responses"]


def test_losses_add_up_across_restarts(own, play):
    own.start(event_burst=1, event_rate=1, response="audit")
    own.train(play, 39, then="lock")
    run(play, *[110, 102, 104] * 30)
    first = own.counter("notices_limited")
    own.restart()
    run(play, *[110, 102, 104] * 30)
    week = report(own)
    assert week["losses"]["notices_limited"] == first + own.counter("notices_limited") > first > 0
    assert any("rate-limited" in note for note in week["notes"])
    own.stop()
    assert [it["id"] for it in report(own)["open_incidents"]]


def test_secrets_are_masked_also_without_a_daemon(own, program):
    own.paths.settings.parent.mkdir(parents=True)
    own.paths.settings.write_text('redact.add = ["corp_*"]')
    play = program("play", "corp_hunter2")
    own.start().train(play, 39, then="lock")
    run(play, 110)
    [running] = wait_for(lambda: report(own)["open_incidents"])
    own.stop()
    assert "hunter2" in own.stored().incidents[running["id"]].row["path"]
    assert report(own)["open_incidents"] == [running]
    assert "hunter2" not in json.dumps(running)
