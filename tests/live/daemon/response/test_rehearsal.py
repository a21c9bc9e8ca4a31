"""Turning the response on with open eyes, seeing what it acts on, and ending it all."""

import json
import os
import pty
import re

import pytest

from tests.harness import BIN, PATIENCE, at_pause, finish, go_on, run, running, state_of, wait_for
from tests.reference import number
from tests.services import Service

USUAL = [*[39] * 9, 102, *[39] * 9]


@pytest.fixture(autouse=True)
def brake(daemon):
    yield
    daemon.ask("response", mode="off", all=True)


def test_by_default_only_a_medium_incident_is_acted_on(daemon, play):
    daemon.train(play, *USUAL, then="lock")
    daemon.set(response="audit")
    run(play, "[20", 102, 39, "]")
    assert daemon.events("anomaly", play)
    assert not daemon.events("response", play)


@pytest.mark.parametrize("name", ["runc", "crun", "dockerd", "containerd-shim-runc-v2", "podman"])
def test_container_runtimes_are_protected(daemon, program, name):
    runtime = program("play", name)
    daemon.train(runtime, 39)
    assert daemon.inspect(runtime)["response"] == "protected"


@pytest.mark.parametrize("last", ["lock", "response", "set"])
def test_whichever_command_begins_to_enforce_says_that_an_audit_skipped_it(daemon, play, last):
    steps = {"lock": ["lock", play], "response": ["response", "enforce", play]}
    if last == "set":
        steps = {"lock": steps["lock"], "set": ["set", "response", "enforce"]}
    daemon.set(response="audit")
    run(play, *USUAL)
    final = steps.pop(last)
    assert "not rehearsed" not in daemon.admin(*steps.popitem()[1]).stdout
    assert "is not rehearsed" in daemon.admin(*final).stdout
    assert f"{play} is not rehearsed" in daemon.admin("response").stdout


def test_it_says_what_it_would_have_held_or_refused_until_that_is_accepted(daemon, play, tmp_path):
    daemon.set(normal_wait=0, max_delay="1ms")
    daemon.train(play, *USUAL, then="lock")
    run(play, *USUAL, number("connect"))
    with Service(daemon, tmp_path / "app.py") as service:
        service.ask("lock")
        service.do("subprocess.run('/usr/bin/true')")
        [held], [refused] = daemon.incidents(play), service.incidents()
        enforce = "response", "enforce", play, "--workload", service.name
        said = daemon.admin(*enforce).stdout
        assert (
            f"would have been held in the last week, for 1 anomaly in incident {held['id']}" in said
        )
        assert f"refused /usr/bin/true in the last week, in incident {refused['id']}" in said
        daemon.ask("response", mode="audit", all=True)
        daemon.ask("accept", ids=[held["id"], refused["id"]])
        assert "would have" not in daemon.admin(*enforce).stdout


@pytest.mark.parametrize(("typed", "own"), [(b"\n", "default"), (b"y\n", "enforce")])
def test_on_a_terminal_it_asks_first(daemon, play, typed, own):
    daemon.train(play, *USUAL, then="lock")
    keyboard, terminal = pty.openpty()
    command = BIN / "ebph-admin", "--root", daemon.root, "response", "enforce", play
    with running(*command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.write(keyboard, typed)
        assert process.wait(PATIENCE) == (own == "default")
    assert b"is not rehearsed" in os.read(keyboard, 4096)
    assert daemon.inspect(play)["own_response"] == own
    for end in (keyboard, terminal):
        os.close(end)


def test_the_list_says_what_an_enforce_waits_for(daemon, tmp_path):
    with Service(daemon, tmp_path / "app.py") as service:
        service.ask("response", mode="enforce")
        assert "enforce, once locked" in daemon.admin("response").stdout
        service.ask("lock")
        daemon.ask("off")
        try:
            assert "enforce, once monitoring is on" in daemon.admin("response").stdout
        finally:
            daemon.admin("response", "off", "--all")
            daemon.ask("on")


def test_status_shows_what_is_enforced_and_one_command_ends_it(daemon, program, tmp_path):
    plays = [program("play", f"play{it}") for it in range(6)]
    daemon.set(delay_factor=10**6, max_delay="1h")
    for play in plays:
        daemon.train(play, 39, ".", then="lock")
    with Service(daemon, tmp_path / "app.py") as service, running(plays[0], 39, ".", 110) as held:
        service.ask("lock")
        daemon.admin("response", "enforce", *plays, "--workload", service.name)
        at_pause(held)
        go_on(held)
        wait_for(lambda: state_of(held.pid) == "T")
        status = " ".join(daemon.admin("status", "--verbose").stdout.split())
        assert "enforce for 6 programs and 1 workload, otherwise off, 1 process held" in status
        assert re.search(r"workload \S*app.py program \S*play\d ", status)
        assert "and 2 more; see `ebph-admin response`" in status
        rows = json.loads(daemon.admin("response", "--json").stdout)
        enforced = [row["name"] for row in rows if row["is_enforced"]]
        assert enforced == [*map(str, plays), service.name]

        assert "6 programs and 1 workload" in daemon.admin("response", "off", "--all").stdout
        finish(held)
        assert service.do("result = subprocess.run('/usr/bin/true').returncode") == 0
    assert daemon.status()["enforced"] == {"programs": 0, "workloads": 0, "targets": []}
