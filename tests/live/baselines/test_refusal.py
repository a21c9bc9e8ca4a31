"""A locked baseline refuses to run a program outside it."""

import signal
import tempfile
import time
from pathlib import Path

import pytest

from tests.harness import HAS_LSM, install, run
from tests.services import Service

RUN = "result = subprocess.run({!r}).returncode"


@pytest.fixture
def locked(daemon, tmp_path, program):
    """A locked service, a program that it runs, and one that would leave a trace."""
    usual, other = program("true", "tool1"), program("mkdir", "tool2")
    with Service(daemon, tmp_path / "app.py") as service:
        service.do(RUN.format([str(usual)]))
        service.ask("lock")
        yield service, RUN.format([str(usual)]), RUN.format([str(other), "ran"])


@pytest.fixture
def unnumbered():
    """A folder with no version in its path. The number in pytest's own would be folded."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def responses(service):
    service.daemon.status()
    return [(it["action"], it["mode"], it["program"]) for it in service.events("response")]


def test_enforce_refuses_until_the_program_is_accepted(locked):
    service, usual, other = locked
    daemon, path = service.daemon, str(service.folder / "bin/tool2")
    daemon.set(response="enforce")
    assert service.do(usual) == 0
    refusal = daemon.status()["exec_refusal"]
    assert refusal == "lsm" or not HAS_LSM
    for _ in range(2):
        outcome = service.do(other)
        assert "PermissionError" in outcome if refusal == "lsm" else outcome == -signal.SIGKILL
    assert not (service.folder / "ran").exists()
    action = "refuse_exec" if refusal == "lsm" else "kill_at_exec"
    assert responses(service) == [(action, "enforce", path)] * 2
    [event] = [it for it in service.events() if it["kind"] == "run"]
    assert (event["object"], event["refused"]) == (path, True)
    assert f"tried to run {path}" in service.incidents()[-1]["reason"]
    daemon.ask("accept", ids=[event["incident"]])
    assert service.do(other) == 0


@pytest.mark.slow
def test_a_refusal_does_not_depend_on_the_daemon(locked):
    service, _, other = locked
    service.ask("response", mode="enforce")
    with service.daemon.stalled():
        until = time.monotonic() + 6  # a hold lapses after 5 seconds without the daemon
        while time.monotonic() < until:
            assert service.do(other) != 0
    service.ask("response", mode="default")
    assert not (service.folder / "ran").exists()


@pytest.mark.every_call
def test_anomalous_programs_cannot_unlock_a_service(locked, program):
    service, _, other = locked
    daemon, plays = service.daemon, [program("play", f"play{number}") for number in range(2)]
    for play in plays:
        daemon.train(play, 39, then="lock")
    daemon.set(max_responding=1, max_delay="1ms", response="enforce")
    for play in plays:
        run(play, 110)
    assert "locked baselines still refuse programs" in daemon.status()["problems"][0]
    assert service.do(other) != 0


@pytest.mark.parametrize(
    "folders", [("app-v1", "app-v2"), ("app-0123456789ab", "app-ba9876543210")]
)
def test_the_next_version_of_a_locked_tree_runs_and_is_kept_to_its_programs(
    daemon, unnumbered, folders
):
    old, new = (install("dash", unnumbered / folder / "svc") for folder in folders)
    for svc in (old, new):
        install("true", svc.with_name("helper"))
    job = "-c", '"${0%/*}/helper" && exit 0'
    run(old, *job)
    daemon.ask("lock", workload=str(old))
    daemon.ask("response", workload=str(old), mode="enforce")
    for _ in range(3):
        run(new, *job)
        daemon.status()
    assert run(new, "-c", "/usr/bin/id && exit 0", check=False).returncode
    daemon.ask("response", mode="off", all=True)


def test_audit_says_what_it_would_have_refused(locked):
    service, _, other = locked
    service.ask("response", mode="audit")
    assert service.do(other) == 0
    assert [it[1:] for it in responses(service)] == [("audit", str(service.folder / "bin/tool2"))]


@pytest.mark.slow
@pytest.mark.parametrize("safeguard", ["unlocked", "protected", "own response"])
def test_safeguards(locked, safeguard):
    service, _, other = locked
    service.daemon.set(response="enforce")
    if safeguard == "unlocked":
        service.ask("unlock")
    elif safeguard == "protected":
        service.daemon.set(protect="*/app.py")
    else:
        service.ask("response", mode="off")
    assert service.do(other) == 0
    assert not responses(service)


@pytest.mark.slow
def test_too_many_refusing_workloads_fall_back_to_audit(locked):
    first, _, other = locked
    with Service(first.daemon, first.folder / "second.py") as second:
        second.ask("lock")
        first.daemon.set(max_responding=1, response="enforce")
        assert first.do(other) != 0
        assert second.do(other) != 0
        assert first.daemon.status()["response"] == "audit"
        assert first.do(other) == 0
