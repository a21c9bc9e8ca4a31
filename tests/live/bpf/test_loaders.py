"""A program that is run as `ld.so PROGRAM` is checked as if it had been run directly."""

import fcntl
import os
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import HOME, PYTHON, at_pause, finish, run, running, wait_for

BUILT = HOME / "build/programs/loaded"
GLIBC = "/lib64/ld-linux-x86-64.so.2"
LIBRARIES = "/lib/x86_64-linux-gnu"
LOADERS = {"pie": GLIBC, "fixed": GLIBC, "i386": "./ld-linux.so.2", "musl": "./ld-musl-x86_64.so.1"}
# In 32 bits these are other calls. None has an effect, with the arguments that it gets.
USUAL = [24, 201, 24, 107] * 3
ODD = {
    "first": [110, *USUAL],
    "second": [24, 110, *USUAL],
    "late": [*USUAL, 110, 24],
    "skipped": USUAL[1:],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """New copies of the programs and loaders, in the current folder."""
    monkeypatch.chdir(shutil.copytree(BUILT, tmp_path / "loaded"))
    return Path.cwd()


def anomalies(daemon, program, *command, **options):
    """The call and the LFC of each anomaly that a command raises against a program."""
    before = len(daemon.events("anomaly", program))
    run(*command, **options)
    events = sorted(daemon.events("anomaly", program)[before:], key=lambda event: event["time"])
    return [(event["sequence"][-1], event["lfc"]) for event in events]


def assert_checked_alike(daemon, program, *through, odd=tuple(ODD)):
    daemon.set(event_burst=10**6)
    assert anomalies(daemon, program, *through, *USUAL) == []
    for name in odd:
        direct = anomalies(daemon, program, program, *ODD[name])
        assert anomalies(daemon, program, *through, *ODD[name]) == direct != [], name


@pytest.mark.parametrize("kind", ["pie", "fixed", "i386"])
def test_the_anomalies_are_those_of_a_direct_run(either, folder, kind):
    program = folder / kind
    either.train(program, *USUAL, then="lock")
    assert_checked_alike(either, program, LOADERS[kind], program)


def test_a_loader_that_is_also_the_libc(either, folder):
    program = folder / "musl"
    either.train(program, *USUAL, then="lock")
    for options in ([], ["--argv0", "other", "--library-path", "/", "--"]):
        command = LOADERS["musl"], *options, program
        assert_checked_alike(either, program, *command, odd=["first", "second", "late"])


@pytest.mark.parametrize(
    "options",
    [
        ["--argv0", "other"],
        ["--library-path", "/nowhere:/tmp"],
        ["--library-path", LIBRARIES],
        ["--inhibit-cache"],
        ["--preload", "./library.so"],
        ["--library-path", LIBRARIES, "--preload", "./library.so libm.so.6"],
    ],
    ids=" ".join,
)
def test_options_of_the_loader_are_no_anomaly(daemon, folder, options):
    program = folder / "pie"
    daemon.train(program, *USUAL, then="lock")
    assert_checked_alike(daemon, program, GLIBC, *options, "./pie", odd=["first", "second", "late"])


def test_a_preloaded_constructor_is_checked(daemon, folder):
    program = folder / "pie"
    daemon.train(program, *USUAL, then="lock")
    command = GLIBC, "--preload", "./library.so", program
    found = anomalies(daemon, program, *command, env={"INTRUDE": "1"})
    assert found == [("getsid", 1), ("getpgid", 2)]


@pytest.mark.parametrize("excluded", [False, True])
def test_a_loader_is_known_under_any_name(daemon, folder, excluded):
    program, loader = folder / "pie", shutil.copy(GLIBC, folder / "innocent")
    if excluded:
        daemon.set(exclude=f"{PYTHON},{loader}")
        run(loader, "--version")
        assert daemon.profiles(loader) == []
    daemon.train(program, *USUAL, then="lock")
    assert_checked_alike(daemon, program, loader, program)


def test_a_program_that_only_ever_runs_through_its_loader(daemon, folder):
    program = folder / "pie"
    command = GLIBC, "--library-path", LIBRARIES, program
    run(*command, *USUAL)
    daemon.ask("lock", program)
    assert daemon.inspect(program)["sha256"]
    assert anomalies(daemon, program, *command, *USUAL) == []
    assert anomalies(daemon, program, *command, *ODD["first"])[0] == ("getppid", 1)


def test_an_upgrade_that_first_runs_through_the_loader_inherits(daemon, folder):
    program = folder / "pie"
    daemon.train(program, *USUAL, then="lock")
    os.replace(folder / "fixed", program)
    assert anomalies(daemon, program, GLIBC, program, *ODD["late"])[0] == ("getppid", 1)


@pytest.mark.parametrize("status", ["unknown", "training", "locked"])
def test_listing_the_libraries_is_no_run(daemon, folder, status):
    for kind in ("pie", "musl") if status != "unknown" else ():
        daemon.train(folder / kind, *USUAL, then="lock" if status == "locked" else "inspect")

    def programs():
        return [row for row in daemon.profiles(folder) if "/ld-" not in row["path"]]

    before = programs()
    run("ldd", "-r", "./pie", "./library.so")
    run(GLIBC, "--list", "./pie")
    run(LOADERS["musl"], "--list", "./musl")
    assert programs() == before


@pytest.mark.parametrize("kind", ["static-pie", "pie"])
def test_a_program_that_loads_a_library_keeps_its_profile(daemon, folder, kind):
    program = folder / kind
    with running(program, "+./bare.so", ".") as process:
        at_pause(process)
        assert [row["path"] for row in daemon.threads(folder)] == [str(program)]


@pytest.mark.slow
def test_running_processes_are_adopted(own, folder):
    own.start()
    for kind in LOADERS:
        own.train(folder / kind, ".", *USUAL, then="lock")
    own.stop()
    with ExitStack() as stack:
        commands = [(loader, f"./{kind}", ".", *ODD["late"]) for kind, loader in LOADERS.items()]
        commands[0] = GLIBC, "--preload", "./library.so", *commands[0][1:]
        processes = [stack.enter_context(running(*command)) for command in commands]
        static = stack.enter_context(running("./static-pie", "+./bare.so", "."))
        for process in (*processes, static):
            at_pause(process)
        own.start()
        assert {row["pid"]: Path(row["path"]).name for row in own.threads(folder)} == {
            process.pid: kind
            for process, kind in zip((*processes, static), (*LOADERS, "static-pie"), strict=True)
        }
        for process in processes:
            finish(process)
    assert [len(own.events("anomaly", folder / kind)) for kind in LOADERS] == [2] * len(LOADERS)


def test_a_loader_that_is_adopted_before_it_maps_its_program(daemon, folder):
    """A lease on the program holds up the loader as it opens that."""
    program = folder / "pie"
    daemon.train(program, *USUAL, then="lock")
    with open(program, "rb") as leased, ExitStack() as stack:
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        daemon.ask("off")
        process = stack.enter_context(running(GLIBC, program, *ODD["late"]))
        wait_for(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        daemon.ask("on")
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        finish(process)
    assert len(daemon.events("anomaly", program)) == 2
