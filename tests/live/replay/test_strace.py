"""Each ordinary way to run strace gives the pairs of `-f -o`, or a refusal that names the cause."""

import gzip
import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from ebph.errors import EbphError
from ebph.host.architecture import ARCHITECTURE
from ebph.model.pairs import named
from ebph.replay import engine
from ebph.replay.sources import Reader
from ebph.replay.traces import Vocabulary
from tests.harness import BIN, at_pause, built, finish, go_on, run, running, state_of, wait_for

FAMILY = [39, "(", 110, "{", 107, "}", ")", "{", 104, "(", 102, ")", "{", 39, "}", "}", 108, 39]


def pairs(*paths, program=None, **options):
    learnt = engine.Learnt()
    for _, batch in Reader(Vocabulary(keep_foreign=False), None, program, **options).read(*paths):
        learnt.train(batch)
    return named(learnt.pairs())


def traced(folder, manner, options, *command):
    """A folder with what strace wrote to a file, to a file for each thread, or to stderr."""
    folder.mkdir()
    where = {"file": ["-f", "-o", "log"], "separate": ["-ff", "-o", "log"], "terminal": ["-f"]}
    result = run("strace", *where[manner], *options.split(), *command, cwd=folder)
    if manner == "terminal":
        (folder / "log").write_text(result.stderr)
    return folder


manners = pytest.mark.parametrize("manner", ["file", "separate", "terminal"])


@manners
def test_options_of_form_change_no_pair(tmp_path, manner):
    command = built("play"), *FAMILY
    expected = pairs(traced(tmp_path / "plain", "file", "", *command))
    ways = "-t -yy -Y|-tt -r -T -i -n -y -v -x -q|-ttt -xx -qq -a0|-r -qqq -s0|-Xraw|-Xverbose|"
    ways += "-eraw=all|-everbose=none|--timestamps=unix,s|--relative-timestamps=s|"
    ways += "|-k" if ARCHITECTURE.debian == "amd64" else ""  # Debian's for arm64 cannot unwind
    ways += "" if manner == "separate" else "|-C|-C -U name,calls"
    found = {
        options: pairs(traced(tmp_path / str(place), manner, options, *command)) == expected
        for place, options in enumerate(ways.split("|"))
    }
    assert [options for options, same in found.items() if not same] == []


@manners
@pytest.mark.parametrize("options", ["", "-qqq"])
@pytest.mark.parametrize(
    "words",
    [
        ("exec_from_thread", "/bin/true"),
        ("vfork_exec", "/bin/true"),
        ("leader_exits",),
        ("timer_signals", 5, 1),
        ("dash", "-c", "(/bin/true; /bin/true; :) & trap : USR1; kill -USR1 $$"),
    ],
    ids=lambda words: words[0],
)
def test_threads_execs_and_orphans_give_the_kernels_pairs(
    daemon, program, tmp_path, manner, options, words
):
    first, second = program(words[0]), program("true")
    arguments = [str(word).replace("/bin/true", str(second)) for word in words[1:]]
    folder = traced(tmp_path / "trace", manner, options, first, *arguments)
    paths = [first, second] if "true" in str(words) else [first]
    if words[0] == "exec_from_thread":  # strace gives no result for the call that its exec cuts off
        paths.remove(first)
    for path in paths:
        learnt = daemon.inspect(path)["train"]
        assert list(map(list, pairs(folder, program=str(path)))) == learnt


def test_the_files_of_ff_may_be_named_one_by_one_and_compressed(tmp_path):
    folder = traced(tmp_path / "trace", "separate", "", built("play"), *FAMILY)
    expected, files = pairs(folder), sorted(folder.iterdir(), reverse=True)
    for file in files:
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes()))
    assert pairs(*files) == pairs(*folder.glob("*.gz")) == expected
    with pytest.raises(EbphError, match="all the files of -ff"):
        pairs(*files[1:])

    usual = traced(tmp_path / "usual", "file", "", built("play"), 39)
    run(BIN / "ebph-replay", "train", usual, "-o", tmp_path / "profile")
    checked = run(BIN / "ebph-replay", "check", "--json", "-p", tmp_path / "profile", *files)
    places = {(row["file"], row["pid"]) for row in json.loads(checked.stdout)}
    assert places == {(str(file), int(file.suffix[1:])) for file in files}


@manners
def test_arguments_cannot_pass_for_what_strace_says(tmp_path, manner):
    """cat reads and writes such text, in files and under names that -y and -Y show."""
    found = []
    for name, options in (("plain", ""), ("strace: a = ?) = ? ...", "-y -Y -s99 -ewrite=all")):
        (tmp_path / name).write_text("strace: Process 1 attached\n")
        cat = shutil.copy(built("cat"), tmp_path / f"{name[8:]}cat")
        folder = traced(tmp_path / str(len(found)), manner, options, cat, tmp_path / name)
        found.append(pairs(folder, program=Path(cat).name))
    assert found[0] == found[1]


def test_a_program_is_found_by_a_name_that_strace_escapes(program, tmp_path):
    play = program("play", "jouée")
    found = [
        pairs(traced(tmp_path / o, "file", o, play, 39), program="jouée") for o in ("-x", "-xx")
    ]
    assert found == [pairs(tmp_path / "-x")] * 2


@pytest.mark.parametrize("where", [["-f", "-o", "log"], ["-ff", "-o", "log"], ["-f"]])
def test_attaching_to_a_process_whose_handlers_are_not_known(tmp_path, where):
    """Its SIGTRAP has a handler and its SIGCHLD has none, which only what follows can tell."""
    whole = pairs(traced(tmp_path / "whole", "file", "", built("play"), ".", *FAMILY))
    (folder := tmp_path / "attached").mkdir()
    with running(built("play"), ".", *FAMILY) as process:
        at_pause(process)
        status = Path(f"/proc/{process.pid}/status")
        with running("strace", *where, "-p", process.pid, cwd=folder, stderr=subprocess.PIPE) as it:
            assert b"attached" in it.stderr.readline()
            wait_for(lambda: "TracerPid:\t0" not in status.read_text())
            wait_for(lambda: state_of(process.pid) == state_of(it.pid) == "S")
            go_on(process)
            (folder / "terminal").write_bytes(it.stderr.read())
            finish(process)
    unseen = "execve", "prctl", "seccomp", "rt_sigaction", "write"
    assert pairs(folder) == [pair for pair in whole if pair[1] not in unseen]


def test_detaching_in_the_middle_of_a_call(tmp_path):
    with running(built("play"), ".", 39, 110, ".") as process:
        at_pause(process)
        with running("strace", "-p", process.pid, stderr=subprocess.PIPE) as strace:
            assert b"attached" in strace.stderr.readline()
            wait_for(lambda: state_of(process.pid) == state_of(strace.pid) == "S")
            go_on(process)
            at_pause(process)
            strace.send_signal(signal.SIGINT)
            (tmp_path / "log").write_bytes(strace.stderr.read())
    assert ("write", "getpid", [2]) in pairs(tmp_path / "log")


@pytest.mark.parametrize("manner", ["separate", "terminal"])
@pytest.mark.parametrize(
    "options",
    [
        *("-z", "-Z", "-qq -z", "-qq -Z", "-etrace=file", "-qq -etrace=openat", "-etrace=process"),
        *("-etrace=file,process", "-etrace=desc", "-etrace=!read", "-etrace=!%memory"),
    ],
)
def test_a_filter_is_refused(tmp_path, manner, options):
    command = "dash", "-c", "cat /none 2>/dev/null; :"
    folder = traced(tmp_path / "trace", manner, options, *command)
    with pytest.raises(EbphError, match=r"-e trace=, -P, -z or -Z.*--partial"):
        pairs(folder)
    assert pairs(folder, partial=True)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("strace -o log", "Trace with -f"),
        ("strace -f -c -o log", "strace -c"),
        ("strace -f -esignal=none -o log", "-e signal="),
        ("strace -f -o log unshare --pid --fork", "--decode-pids=pidns"),
    ],
)
def test_what_else_is_missing_is_named(tmp_path, command, cause):
    run(*command.split(), built("play"), *FAMILY, cwd=tmp_path)
    with pytest.raises(EbphError, match=cause):
        pairs(tmp_path)


@pytest.mark.soak  # strace searches all of /proc for each PID
@manners
def test_a_pid_namespace(tmp_path, manner):
    command = built("play"), *FAMILY
    within = "unshare", "--pid", "--fork", *command
    folder = traced(tmp_path / "within", manner, "--decode-pids=pidns", *within)
    assert pairs(folder, program="play") == pairs(traced(tmp_path / "plain", "file", "", *command))


def test_runs_that_were_appended_to_one_file(tmp_path):
    for call in (39, 110):
        run("strace", "-f", "-C", "-A", "-o", tmp_path / "both", built("play"), call)
        run("strace", "-f", "-o", tmp_path / f"{call}", built("play"), call)
    assert pairs(tmp_path / "both") == pairs(tmp_path / "39", tmp_path / "110")
