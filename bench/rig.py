"""A daemon on a scratch root that watches only what a benchmark starts."""

import os
import platform
import re
import shlex
import shutil
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ebph.client import Client
from ebph.paths import Paths

HOME = Path(__file__).resolve().parent.parent
RESULTS = HOME / "build/bench"
# Only what the rig starts has this group, which keeps bpftrace from watching anything else.
GROUP = 64_123
_Result = TypeVar("_Result")


def wait_for(condition: Callable[[], _Result], seconds: float = 120) -> _Result:
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {condition}")
        time.sleep(0.02)
    return result


def seconds(action: Callable[[], object], times: int = 5) -> float:
    """The median time that an action takes."""

    def once() -> float:
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return round(statistics.median(once() for _ in range(times)), 3)


def machine() -> str:
    """What the figures were measured on."""
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return f"{len(CPUS)} CPUs, {model}, Linux {platform.release()}"


def cpu_seconds(pid: int) -> float:
    """The CPU time that a process's threads have used."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def make_tree(folder: Path) -> Path:
    """Some thousands of small files, for find and tar."""
    for number in range(8):
        shutil.copytree("/usr/include/linux", folder / f"tree/{number}")
    return folder / "tree"


def free_port() -> int:
    """A port on loopback that nothing uses."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def answers(port: int) -> bool:
    """Whether a server listens on a port of loopback."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Shell:
    """A shell that lives as long as the benchmark, and runs its lines one at a time."""

    def __init__(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(["dash"], stdin=pipe, stdout=pipe, text=True, group=GROUP)
        self._turn = threading.Lock()

    def run(self, line: str) -> str:
        """What a line prints."""
        with self._turn:
            return self._run(line)

    def _run(self, line: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(
            f"{{ {line}\n}} </dev/null; printf '\\n\\1%s\\n' $?",
            file=self.process.stdin,
            flush=True,
        )
        output = []
        while not (text := self.process.stdout.readline()).startswith("\1") and text:
            output.append(text)
        if text != "\x010\n":
            raise RuntimeError(f"{line} failed: {''.join(output)}")
        return "".join(output).strip()

    @contextmanager
    def background(self, line: str) -> Iterator[int]:
        """The PID of a command that runs meanwhile."""
        pid = int(self.run(f"{line} >/dev/null 2>&1 & echo $!"))
        try:
            yield pid
        finally:
            self.run(f"kill {pid}; wait {pid} 2>/dev/null; true")

    def time(self, line: str) -> float:
        """How many seconds a line takes."""
        began = time.perf_counter()
        self.run(line)
        return time.perf_counter() - began


class Rig:
    """A daemon's root, and the shell whose descendants it watches. Rigs can share that."""

    def __init__(self, folder: Path, inside: Shell | None = None) -> None:
        self.folder = folder
        self.paths = Paths(folder / "root")
        self.client = Client(self.paths.root)
        self.inside = inside or Shell()

    def command(self, name: str, *arguments: object) -> str:
        """What one of ebpH's commands prints."""
        words = [str(word) for word in (HOME / "bin" / name, "--root", self.paths.root, *arguments)]
        return subprocess.check_output(words, text=True)

    def ask(self, command: str, **arguments: object) -> Any:
        """The result of a request."""
        return self.client.request(command, **arguments)

    @contextmanager
    def daemon(self, **settings: object) -> Iterator[None]:
        """A running daemon."""
        assignments = [f"--set={name}={value}" for name, value in settings.items()]
        self.command("ebphd", "start", "--under", self.inside.process.pid, *assignments)
        try:
            yield
        finally:
            self.command("ebphd", "stop")

    def start_seconds(self, *, compiling: bool) -> float:
        """The median time that the daemon takes to start monitoring."""
        times = []
        for _ in range(3):
            if compiling:
                shutil.rmtree(self.paths.cache, ignore_errors=True)
            began = time.perf_counter()
            with self.daemon():
                times.append(time.perf_counter() - began)
        return round(statistics.median(times), 2)

    def copy(self, program: str | Path, name: str) -> str:
        """A program as a new file, which gets a profile of its own; quoted for a shell."""
        return shlex.quote(str(shutil.copy(shutil.which(program) or program, self.folder / name)))


CPUS = sorted(os.sched_getaffinity(0))
