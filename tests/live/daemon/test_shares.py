"""A flood hides no other workload's severe finding, and each loss is counted once."""

import json
import os
import shutil
import time

import pytest

from tests.harness import (
    at_pause,
    finish,
    go_on,
    install,
    new_cgroup,
    run,
    running,
    sizes,
    wait_for,
)
from tests.live.daemon.recordings.test_recording import recording
from tests.live.daemon.test_faults import fates
from tests.live.replay.test_incidents import replay
from tests.reference import number

ROOT, NOBODY, SOMEBODY = 0, 65534, 65533
SOCKET, PTRACE, GETUID = number("socket"), number("ptrace"), number("getuid")
USUAL = [*[39] * 9, 110, *[39] * 9, ".", *[39] * 9, "{", 39, "}", *[39] * 9]
NEW_ORDER = [110, 110]
FLOOD = ["[300", 110, "]"]
"""Known calls only, so it gives no more than `medium`."""
ON_ONE_CPU = "taskset", "-c", min(os.sched_getaffinity(0))


def run_as(user, path, *words, times=1):
    """Run a program some times over as a user, who has no way to its folder from the root."""
    script = f'i=0; while [ $((i += 1)) -le {times} ]; do "$@"; done'
    run("sh", "-c", script, "sh", f"./{path.name}", *words, cwd=path.parent, user=user)


def locked(daemon, program, *names):
    paths = [program("play", name) for name in names]
    for path in paths:
        daemon.train(path, *USUAL, then="lock")
    return paths


def recorded_calls(daemon, incident):
    evidence = daemon.ask("incident", id=incident["id"])["evidence"]
    return [call["call"] for call in evidence["calls"]] if evidence else []


def warnings_of(daemon, counter):
    return [each for each in daemon.events("warning") if each.get("counter") == counter]


@sizes((20, 48), (1000, 1104))
def test_a_flood_of_incidents_erases_nothing_serious_of_another(own, program, size):
    most, runs = size
    own.start(max_incidents=most)
    quiet, noisy, *many = locked(own, program, "quiet", "noisy", *"abcdefgh")
    run(quiet, SOCKET)
    run(quiet, GETUID)
    run_as(NOBODY, noisy, PTRACE)
    roots, [severe] = own.incidents(quiet), own.incidents(noisy)

    def assert_kept(*incidents):
        wait_for(lambda: len(own.ask("incidents")) <= most)
        kept = {row["id"] for row in own.ask("incidents")}
        assert {each["id"] for each in incidents} <= kept
        assert all(recorded_calls(own, each) for each in incidents)

    for path in many:
        run_as(NOBODY, path, *NEW_ORDER, times=runs // len(many))
    assert_kept(*roots, severe)
    for user, path in ((NOBODY, noisy), (NOBODY, quiet), (ROOT, noisy)):
        run_as(user, path, SOCKET, times=runs)
        assert_kept(*roots)
    for user in range(60000, 60000 + most + 4):
        run_as(user, noisy, SOCKET)
    assert_kept(*roots)


def test_an_incident_that_was_just_closed_can_be_undone_during_a_flood(own, program):
    most = 32
    own.start(max_incidents=most)
    quiet, noisy = locked(own, program, "quiet", "noisy")

    def flood():
        run_as(ROOT, noisy, SOCKET, times=most)
        wait_for(lambda: len(own.ask("incidents")) <= most)

    run(quiet, GETUID)
    run_as(ROOT, quiet, SOCKET, times=4)
    dismissed, accepted, *repeats = [row["id"] for row in own.incidents(quiet)]
    assert own.ask("accept", ids=[accepted])["repeats"] == repeats
    own.ask("dismiss", ids=[dismissed])
    flood()
    assert [row["id"] for row in own.incidents(quiet)] == [dismissed, accepted]
    own.restart()
    flood()
    assert own.ask("undo", ids=[dismissed, accepted])["reopened"] == [dismissed, accepted]


def test_an_incident_that_goes_on_is_dropped_only_once(own, program):
    own.start(max_incidents=1)
    [play] = locked(own, program, "play")
    with running(play, SOCKET, ".", PTRACE) as process:
        at_pause(process)
        for reported in (2, 3, 4):
            run(play, SOCKET)
            wait_for(lambda reported=reported: own.status()["incidents"] == reported)
            wait_for(lambda: own.status()["incidents_kept"] == 1)
            own.ask("incidents")
        assert own.counter("incidents_dropped") == 3
        finish(process)
    wait_for(lambda: own.events("incident_update"))
    wait_for(lambda: own.status()["incidents_kept"] == 1)
    assert own.counter("incidents_dropped") == 3


def test_a_flood_of_evidence_erases_nothing_serious_of_another(own, program):
    own.start(evidence_budget_mib=1)
    [quiet], noisy = locked(own, program, "quiet"), program("play", "noisy")
    own.train(noisy, "[20", 1, "]", then="lock")
    run(quiet, GETUID)
    [incident] = own.incidents(quiet)
    assert incident["severity"] == "medium"
    run_as(NOBODY, noisy, SOCKET, "[40000", 1, "]", times=8)
    [warning, *_] = wait_for(lambda: warnings_of(own, "evidence_dropped"))
    assert "evidence_budget_mib" in warning["message"]
    assert recorded_calls(own, incident)


def test_evidence_that_waits_for_the_disk_is_bounded_and_hides_no_incident(own, program):
    own.start(evidence_kib=768)  # the kernel's ring has room for two such recordings
    [quiet], noisy = locked(own, program, "quiet"), program("play", "noisy")
    few, many = ("[20", 1, "]"), ("[100000", 1, "]")
    own.train(noisy, *few, ".", *few, then="lock")
    own.paths.evidence.write_text("not a folder")

    def try_to_save(path):
        own.ask("incident", id=own.incidents(path)[-1]["id"])

    for _ in range(30):
        with running(noisy, SOCKET, *few, ".", *many) as first:
            at_pause(first)
            try_to_save(noisy)
            with own.stalled():  # the first wakes it, so the second's calls precede their event
                finish(first)
                run(noisy, SOCKET, *many)
    assert own.status()["degraded"]
    assert own.counter("records_lost")
    run(quiet, SOCKET)
    try_to_save(quiet)
    own.paths.evidence.unlink()
    [incident] = own.incidents(quiet)
    assert incident["severity"] == "high"
    assert "socket" in recorded_calls(own, own.incidents(noisy)[0])
    waited = sum(path.stat().st_size for path in own.paths.evidence.iterdir())
    assert 32 << 20 <= waited < 34 << 20


def test_a_flood_of_low_severity_recordings_leaves_room_for_severe_ones(own, program):
    own.start(event_burst=10**6, max_incidents=2000)
    quiet, noisy = locked(own, program, "quiet", "noisy")
    with own.stalled():  # so that none ends
        run_as(NOBODY, noisy, *NEW_ORDER, times=1030)
        run_as(NOBODY, quiet, GETUID)
        run_as(NOBODY, noisy, SOCKET)
    [medium], high = own.incidents(quiet), own.incidents(noisy)[-1]
    assert (medium["severity"], high["severity"]) == ("medium", "high")
    assert own.counter("evidence_refused") > 0
    assert own.counter("incidents_cut") == 64
    assert recorded_calls(own, medium)
    assert recorded_calls(own, high)
    run_as(NOBODY, noisy, *NEW_ORDER)  # there is room again, since the others have ended
    assert recorded_calls(own, own.incidents(noisy)[-1])


def test_recordings_past_eight_count_once_and_the_severe_one_is_kept(own, program):
    own.start(evidence_kib=1)
    [play] = locked(own, program, "play")
    pause = ["[130", 39, "]"]
    fill = [*NEW_ORDER, "[50", "{", 39, "}", "[9", 39, "]", "]", *pause]
    run(play, *pause, "[5", *fill, "]", SOCKET, *fill, "[6", *fill, "]")
    [incident] = own.incidents(play)
    assert len(incident["recordings"]) == 8
    assert "socket" in recorded_calls(own, incident)
    [warning] = wait_for(lambda: [each for each in own.events("warning") if "counter" in each])
    assert (warning["counter"], warning["count"]) == ("evidence_skipped", 4)
    assert "evidence_budget_mib" not in warning["message"]
    assert own.counter("evidence_dropped") == 0


@pytest.mark.parametrize("status", ["lock", "normalize"])
def test_a_flood_of_anomalies_hides_no_first_call(daemon, program, status):
    daemon.set(event_burst=20, event_rate=1, anomaly_limit=10**9)
    play = program("play")
    daemon.train(play, *USUAL, then=status)
    words = *FLOOD, ".", *FLOOD, "{", SOCKET, "}", *FLOOD, PTRACE, ".", *FLOOD
    with running(play, *words) as flooder:
        at_pause(flooder)
        [flooding] = daemon.incidents(play)
        assert flooding["severity"] == "low"
        for user in (ROOT, NOBODY):
            for calls in ([SOCKET], [PTRACE], [GETUID], [*FLOOD, GETUID, SOCKET], NEW_ORDER):
                run_as(user, play, *calls)
        go_on(flooder)
        at_pause(flooder)
    _, *siblings, child, parent = daemon.incidents(play)
    assert (child["new_calls"], parent["new_calls"]) == (["socket"], ["ptrace"])
    assert [row["severity"] for row in siblings] == ["high", "high", "medium", "high"] * 2
    assert "socket" in recorded_calls(daemon, siblings[0])


def test_a_flood_of_anomalies_hides_no_exec_and_no_refusal(daemon, program):
    shell, true = program("dash"), program("true")
    daemon.train(shell, "-c", ":", then="lock")
    daemon.set(event_burst=5, event_rate=1, response="audit", exec_limit=1)
    flood = "i=0; while [ $((i += 1)) -le 300 ]; do cd /; done"
    run(shell, "-c", f"{flood}; exec {true}")
    run(shell, "-c", f"cd /; exec {true}")
    assert [row["programs"] for row in daemon.incidents(shell)] == [[str(true)]] * 2
    assert [each["program"] for each in daemon.events("response", shell)].count(str(true)) == 2


def test_replay_hears_a_first_call_in_a_flood_too(daemon, program, tmp_path):
    [play] = locked(daemon, program, "play")
    daemon.admin("export", play, "-o", tmp_path / "profile")
    with recording(daemon, tmp_path / "recording", "--under", os.getpid(), "--every-call"):
        run(play, *FLOOD, PTRACE)
        run(play, SOCKET)
    rows = json.loads(replay(daemon, tmp_path, "--json", "--set=event_burst=5").stdout)
    assert [row["new_calls"] for row in rows] == [["ptrace"], ["socket"]]


@sizes(1000, 50_000)
@pytest.mark.parametrize("baselines", [True, False], ids=["by origin", "by cgroup"])
def test_a_flood_by_ever_new_processes_is_bounded_and_hides_no_other_workload(
    own, program, tmp_path, size, baselines
):
    own.start(event_burst=20, event_rate=1, baselines=baselines)
    [play], began = locked(own, program, "play"), time.monotonic()
    # On another CPU the last child could leave fork before its parent, and not join its incident.
    run(*ON_ONE_CPU, play, f"[{size}", "[9", 39, "]", "{", SOCKET, "}", "]", "{", PTRACE, "}")
    script = tmp_path / "script"  # a script begins a workload, and so does a new cgroup
    with new_cgroup() as [cgroup]:
        script.write_text('"$@"' if baselines else f'echo $$ > {cgroup}/cgroup.procs; "$@"')
        run("sh", script, play, SOCKET)
    assert [row["new_calls"] for row in own.incidents(play)[-2:]] == [["ptrace"], ["socket"]]
    produced, delivered, lost, limited = fates(own)
    assert produced == delivered + lost + limited >= size
    calls = [event["sequence"][-1] for event in own.events("anomaly", play)]
    assert sorted(calls[-5:]) == ["fork", "fork", "ptrace", "socket", "wait4"]
    assert delivered - 5 <= 20 + 64 + 2 * (time.monotonic() - began)


def test_a_full_buffer_hides_no_first_call(own, program):
    own.start(event_burst=10**6)
    quiet, noisy = locked(own, program, "quiet", "noisy")
    with own.stalled():
        run(*ON_ONE_CPU, noisy, "[12000", 110, "]")
        run(*ON_ONE_CPU, quiet, SOCKET)
    assert [row["severity"] for row in wait_for(lambda: own.incidents(quiet))] == ["high"]
    produced, delivered, lost, limited = fates(own)
    assert lost > 0
    assert produced == delivered + lost + limited


def test_a_flood_of_events_suppresses_none_of_another_user(own, program, tmp_path):
    def come_change_and_go(user, paths):
        for name in ("play", "true"):
            for path in paths:
                shutil.move(install(name, tmp_path / "new"), path)
                run_as(user, path)
            own.ask("inspect", paths[-1])
        for path in paths:
            path.unlink()

    own.start(event_burst=2, event_rate=1, expire_after="1s")
    quiet = program("play", "quiet")
    noisy = [quiet.with_name(f"noisy{each}") for each in range(30)]
    come_change_and_go(NOBODY, noisy)
    come_change_and_go(SOMEBODY, [quiet])
    assert len(own.events("profile_created", quiet)) == 2
    assert len(wait_for(lambda: own.events("executable_replaced", quiet))) == 1
    assert own.counter("notices_limited") > 0
    wait_for(lambda: not own.profiles(quiet.parent))
    assert len(own.events("profile_expired", quiet)) == 2


def test_an_update_has_its_own_time(daemon, program):
    [play] = locked(daemon, program, "play")
    with running(play, SOCKET, ".", PTRACE) as process:
        at_pause(process)
        [first] = wait_for(lambda: daemon.events("incident", play))
        before = time.time()
        finish(process)
    [update] = wait_for(lambda: daemon.events("incident_update", play))
    assert first["time"] < before <= update["time"] + 0.001
    [row] = daemon.incidents(play)
    assert update["start_time"] == first["start_time"] == first["time"] == row["time"]
