"""`ebph-replay incidents` against the daemon, on a recording of the same run."""

import gzip
import json
import os

import pytest

from ebph.wire.replies import IncidentSummary
from tests.harness import assert_one_line, run
from tests.live.daemon.recordings.test_recording import recording
from tests.reference import number

STEADY = [*[39] * 9, 102, *[39] * 9, 104, *[39] * 9]
USUAL = ["[1000", 39, "]", *STEADY, "{", 39, "}"]
RUNS = [
    STEADY,
    [*[39] * 9, 102, 39, 104, 39],  # known steps in a new order
    [*[39] * 9, 104, 102],  # a new step
    [*[39] * 9, 104, 102],
    [*STEADY, 110, "{", 107, "(", 39, ")", "{", 108, "}", "}"],
    [*STEADY, number("connect"), "[200", 39, "]", 107],
    ["[40", 102, 104, "]"],
    [*STEADY, 121],
]
# Calls that two CPUs make at the same moment have no one order.
ON_ONE_CPU = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
SAME = sorted(IncidentSummary.__required_keys__ - {"id", "time", "last_time"})


def replay(daemon, tmp_path, *options, **more):
    files = tmp_path / "recording", "--profile", tmp_path / "profile"
    return daemon.command("ebph-replay", "incidents", *files, *options, **more)


def assert_agreement(daemon, path, tmp_path, commands, through=None, **settings):
    """Run a program with each of some lists of arguments, and return its incidents."""
    daemon.admin("export", path, "-o", tmp_path / "profile")
    with recording(daemon, tmp_path / "recording", "--under", os.getpid(), "--every-call"):
        for command in commands:
            run(*ON_ONE_CPU, through or path, *command)
            live = daemon.incidents(path)
    options = [f"--set={name}={value}" for name, value in settings.items()]
    replayed = json.loads(replay(daemon, tmp_path, "--json", *options).stdout)
    assert [[row[name] for name in SAME] for row in replayed] == [
        [row[name] for name in SAME] for row in live
    ]
    return replayed


@pytest.mark.parametrize("status", ["lock", "normalize"])
@pytest.mark.parametrize("settings", [{}, {"detectors": "combined", "event_burst": 10**6}], ids=str)
def test_replay_raises_the_incidents_that_the_daemon_does(daemon, play, tmp_path, status, settings):
    daemon.set(**settings)
    daemon.train(play, *USUAL, then=status)
    incidents = assert_agreement(daemon, play, tmp_path, RUNS, **settings)
    assert {row["severity"] for row in incidents} >= {"low", "medium"}


def test_both_leave_out_drift(daemon, play, tmp_path):
    daemon.set(drift_after=1000)
    daemon.train(play, *USUAL, then="lock")
    assert len(assert_agreement(daemon, play, tmp_path, RUNS[:3], drift_after=1000)) == 1


def test_both_name_what_a_real_program_goes_on_to_run(daemon, program, tmp_path):
    shell, true = program("dash"), program("true")
    daemon.train(shell, "-c", ":", then="lock")
    scripts = ":", f"cd /; exec {true}", f"{true} | {true}; (umask; {true})"
    first, _ = assert_agreement(daemon, shell, tmp_path, [["-c", each] for each in scripts])
    assert first["programs"] == [str(true)]
    assert first["reason"] in replay(daemon, tmp_path).stdout


def test_both_know_a_program_by_its_file_and_not_by_its_name(daemon, play, program, tmp_path):
    namesake, link = program("play", "other/play"), tmp_path / "link"
    link.symlink_to(play)
    daemon.train(play, 39, then="lock")
    runs = [[namesake, 39, 102], [link, 39, 104]]
    [incident] = assert_agreement(daemon, play, tmp_path, runs, through="env")
    assert incident["reason"].startswith("link (play) called getgid")
    judged, passed_over = replay(daemon, tmp_path).stderr.split("passed over")
    assert str(link) in judged
    assert str(namesake) in passed_over
    assert "2 incidents" in replay(daemon, tmp_path, "--program", namesake).stdout


def test_what_cannot_be_replayed_is_refused(daemon, play, tmp_path):
    def assert_refused(*words):
        assert_one_line(replay(daemon, tmp_path, check=False), 1, *words)

    run(play, 39)
    daemon.admin("export", play, "-o", tmp_path / "profile")
    assert_refused("is training")
    daemon.ask("lock", play)
    daemon.admin("export", play, "-o", tmp_path / "profile")
    assert_refused("No such file")
    for options, cause in (([], "--every-call"), (["--every-call"], "/bin/true")):
        with recording(daemon, tmp_path / "recording", "--under", os.getpid(), *options):
            run("/bin/true")
        assert_refused(cause)
    (tmp_path / "recording").write_bytes(gzip.compress((tmp_path / "recording").read_bytes()))
    assert_refused("/bin/true")
    (tmp_path / "recording").write_text("execve read\n")
    assert_refused("not an ebpH recording")
    daemon.admin("export", "--all", "-o", tmp_path / "profile")
    assert_refused("profiles")
