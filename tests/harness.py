"""Real daemons and real programs for the live tests."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from ebph.client import Client
from ebph.daemon.service.pidfile import running_pid
from ebph.errors import NoDaemonError, UsageError
from ebph.host.architecture import ARCHITECTURE
from ebph.host.cgroups import cgroup_of, find_cgroup
from ebph.model.workloads.cgroups import place_of
from ebph.paths import Paths
from ebph.store.database import Database

HOME = Path(__file__).resolve().parent.parent
BIN = HOME / "bin"
CACHE = HOME / "build/bytecode"
WHOLE_HOST = "the whole host"
IN_GUEST = os.path.exists("/.ebph-guest")
HAS_LSM = IN_GUEST and (ARCHITECTURE.debian == "amd64" or not os.uname().release.startswith("6.1."))
"""Whether BPF LSM is sure to work here."""
PATIENCE = 180 if IN_GUEST else 30

# A child of pytest is Python until it execs, and would pass any LFC on to the program.
PYTHON = f"*/python3*,{BIN}/*"


def wait_for(condition, what="a condition"):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1 if IN_GUEST else 0.02)
    return result


def run(*command, check=True, **options):
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True} | options
    result = subprocess.run([str(word) for word in command], timeout=10 * PATIENCE, **options)
    assert not check or result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result


@contextmanager
def running(*command, **options):
    """A child with pipes, which is killed at the end if need be."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0} | options
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def sizes(quick, long):
    """Runs a test with `size` small in CI, and large under `make soak`."""
    return pytest.mark.parametrize("size", [quick, pytest.param(long, marks=pytest.mark.soak)])


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0].decode()


def at_pause(process):
    """Wait until `play` has reached a `.` and sleeps in it."""
    assert process.stdout.read(1) == b"."
    wait_for(lambda: state_of(process.pid) == "S")


def go_on(process):
    process.stdin.write(b".")


def finish(process):
    process.stdin.close()
    assert process.wait(PATIENCE) == 0


@contextmanager
def new_cgroup(*names, below=None):
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    folders = [Path(find_cgroup(below or own), f"ebph-test-{os.getpid()}")]
    for name in names:
        folders.append(folders[-1] / name)
    folders[-1].mkdir(parents=True)
    try:
        yield folders
    finally:
        for folder in reversed(folders):
            folder.rmdir()


def separate_cgroup(*names):
    """New cgroups, outside any unit, login or container that the tests themselves run in."""
    return new_cgroup(*names, below="/" if place_of(cgroup_of(os.getpid())) else None)


def built(name):
    path = HOME / "build" / (name if name == "anomaly" else f"programs/{name}")
    return path if path.exists() else Path(shutil.which(name))


def package(version):
    """In a guest, the .deb of version 1 or 2."""
    return f"/exchange/ebph_{version}_{ARCHITECTURE.debian}.deb"


def install(name, path):
    """A copy of a program: a new file, with a profile of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(built(name), path))


def assert_one_line(result, status, *words):
    """A failure is one message that names its cause, and no traceback."""
    assert result.returncode == status, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert str(word) in result.stderr


class Daemon:
    """An instance under its own root that watches only descendants of the test run."""

    def __init__(self, root, bin_directory=BIN):
        self.root = root
        self.paths = Paths(root)
        self.client = Client(root)
        self.bin = bin_directory

    def command(self, name, *arguments, **options):
        return run(self.bin / name, "--root", self.root, *arguments, **options)

    def admin(self, *arguments, **options):
        return self.command("ebph-admin", *arguments, **options)

    def start(self, *arguments, under=None, within=(), **settings):
        """`within` is a command that runs the rest of its arguments, as `env` does."""
        assignments = [f"--set={n}={v}" for n, v in ({"exclude": PYTHON} | settings).items()]
        assert IN_GUEST or under != WHOLE_HOST
        scope = [] if under == WHOLE_HOST else ["--under", under or os.getpid()]
        self.share_cache()
        ebphd = self.bin / "ebphd", "--root", self.root
        run(*within, *ebphd, "start", *scope, *assignments, *arguments)
        return self

    def share_cache(self):
        """Compile once for all the tests: in a guest it takes half a minute."""
        if not self.paths.cache.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            self.paths.cache.parent.mkdir(parents=True, exist_ok=True)
            self.paths.cache.symlink_to(CACHE)

    def stop(self):
        self.command("ebphd", "stop")

    def restart(self):
        self.command("ebphd", "restart")

    @property
    def pid(self):
        return running_pid(self.paths)

    def answers(self):
        """Whether it takes requests. Its socket exists a moment before it does."""
        try:
            return bool(self.status())
        except NoDaemonError:
            return False

    def kill(self):
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not self.pid)

    @contextmanager
    def stalled(self):
        pid = self.pid
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_for(lambda: state_of(pid) == "T")
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def ask(self, command, path=None, **arguments):
        return self.client.request(command, **arguments, **({"path": str(path)} if path else {}))

    def set(self, **settings):
        for name, value in settings.items():
            self.ask("set", name=name, value=str(value))

    def status(self):
        return self.ask("status")

    def counter(self, name):
        return self.status()["counters"][name]

    def inspect(self, path):
        return self.ask("inspect", path)

    def profiles(self, under):
        return [row for row in self.ask("profiles") if row["path"].startswith(str(under))]

    def threads(self, under):
        return [row for row in self.ask("threads") if row["path"].startswith(str(under))]

    def incidents(self, path):
        return [row for row in self.ask("incidents") if row["path"] == str(path)]

    def reported(self, path, count=1):
        """A program's incidents, once so many are announced. A list has them a moment sooner."""
        wait_for(lambda: len(self.events("incident", path)) >= count, "an announcement")
        return self.incidents(path)

    def log(self, name="ebph.log"):
        """The log as the daemon writes it unasked: a real command would make it read events."""
        for _ in range(2 if self.pid else 0):  # a turn of its loop reads them, and one writes
            with pytest.raises(UsageError):
                self.ask("nothing")
        return (self.paths.logs / name).read_text().splitlines()

    def events(self, kind, path=None):
        wanted = f'"type":"{kind}"'
        events = [json.loads(line) for line in self.log("events.jsonl") if wanted in line]
        return [event for event in events if path is None or event.get("path") == str(path)]

    def train(self, path, *arguments, then="normalize"):
        run(path, *arguments)
        return self.ask(then, path)

    def stored(self):
        """The state in the database."""
        return Database(self.paths.database).load().state

    def sql(self, statement, *arguments):
        with closing(sqlite3.connect(self.paths.database)) as connection, connection:
            return connection.execute(statement, arguments).fetchall()

    def anonymous_memory(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) << 10

    def assert_no_faults(self):
        with suppress(FileNotFoundError, NotADirectoryError):
            log = (self.paths.logs / "events.jsonl").read_text(errors="replace")
            assert not [line for line in log.splitlines() if "Internal error" in line]


@contextmanager
def lent(daemon):
    """A daemon that several tests share. It gets its settings back after each."""
    yield daemon
    daemon.ask("reload")
    if not daemon.status()["monitoring"]:
        daemon.ask("on")
    daemon.assert_no_faults()
