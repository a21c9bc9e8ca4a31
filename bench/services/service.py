"""What all of the trial's services have in common."""

import os
import pwd
import random
import select
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.rig import Shell, answers, wait_for
from bench.services.decoys import lay_decoys, service_port

FILES = Path(__file__).parent / "files"
WORDS = [
    "amber", "basin", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "juniper",
    "kelp", "lagoon", "meadow", "nectar", "orchid", "pebble", "quartz", "ridge", "sorrel", "tundra",
]  # fmt: skip
_PATIENCE_SECONDS = 60

Chore = Callable[[random.Random], object]


class StandIn(NamedTuple):
    """A harmless act that a compromise would resemble."""

    act: str
    target: str | Path
    """The object that an incident has to name."""
    perform: Callable[[], object]


def run(*words: object) -> str:
    """What a command prints. It runs outside the daemon's scope."""
    done = subprocess.run(
        [str(word) for word in words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_PATIENCE_SECONDS,
    )
    if done.returncode:
        raise RuntimeError(f"{words} failed: {done.stdout}{done.stderr}")
    return done.stdout.strip()


def as_user(user: str) -> tuple[object, ...]:
    """The words that start a program with a user's rights."""
    return "setpriv", "--reuid", user, "--regid", pwd.getpwnam(user).pw_gid, "--clear-groups"


def tcp(port: int) -> str:
    """A port of loopback, as incidents name it."""
    return f"tcp 127.0.0.1:{port}"


def prose(rng: random.Random, words: int) -> str:
    """Some random words."""
    return " ".join(rng.choices(WORDS, k=words))


class Service:
    """A server on loopback, started by the rig's shell. Its clients are outside the scope."""

    name: str
    user = "nobody"
    """Who does its work, and owns its folder and its decoys."""
    stop_signal = signal.SIGTERM
    program: str
    """Its executable or script."""
    interpreter: str | None = None
    """What runs that, if it is not run by itself."""
    command: tuple[object, ...]
    chores: list[tuple[int, Chore]]
    """All that is usual but for a restart, with weights."""
    stand_ins: list[StandIn]
    """Each has an object of its own."""

    def __init__(self, folder: Path, shell: Shell, stack: ExitStack) -> None:
        self.folder = folder / self.name
        self.folder.mkdir()
        shutil.chown(self.folder, self.user)
        self.decoys = lay_decoys(folder / f"{self.name}-decoys", self.user, stack)
        self.port = service_port()
        self.pid = 0
        self.failed_chores = 0
        self.environment: dict[str, object] = {"PATH": "/usr/bin:/usr/sbin", "LANG": "C.UTF-8"}
        self._shell = shell
        self._stack = stack
        self.set_up()

    @property
    def workload(self) -> str:
        """The name of its workload, in which links are resolved."""
        return os.path.realpath(self.program)

    @property
    def executable(self) -> str:
        """The file whose profile its main process has."""
        return os.path.realpath(self.interpreter or self.program)

    def set_up(self) -> None:
        """Write its files, and set its command, chores and stand-ins."""
        raise NotImplementedError

    def begin(self) -> None:
        """Start it for the first time. It runs until the stack closes."""
        self._stack.callback(self._stop)
        self._start()

    def restart(self, _rng: random.Random) -> None:
        """Stop it, and start it again."""
        self._stop()
        self._start()

    def fixed_load(self) -> None:
        """Serve the same requests as every time, for a benchmark to time."""
        raise NotImplementedError

    def do(self, chore: Chore, rng: random.Random) -> None:
        """Do a chore. A failure is only counted, since a reload can cut a client off."""
        try:
            chore(rng)
        except (RuntimeError, OSError, subprocess.TimeoutExpired) as error:
            self.failed_chores += 1
            print(f"{self.name}: {str(error)[-300:]!r}", file=sys.stderr)

    def _start(self) -> None:
        self._spawn()
        try:
            wait_for(self._is_ready, _PATIENCE_SECONDS)
        except TimeoutError:
            raise RuntimeError(f"{self.name} did not start: {self._output()}") from None

    def _is_ready(self) -> bool:
        return answers(self.port)

    def _stop(self) -> None:
        if self.pid:
            self._shell.run(f"kill -{self.stop_signal.value} {self.pid} 2>/dev/null; true")
            self._wait()

    def _spawn(self, *arguments: object) -> None:
        """Start the command as an init system would: in its own session and a clean environment."""
        variables = {**self.environment, **self.decoys.environment()}
        assignments = [f"{name}={value}" for name, value in variables.items()]
        words = "setsid", "env", "-i", "-C", self.folder, *assignments, *self.command, *arguments
        output = shlex.quote(str(self.folder / "output"))
        self.pid = int(self._shell.run(f"{shlex.join(map(str, words))} >>{output} 2>&1 & echo $!"))

    def _wait(self) -> int:
        """Its exit status. The shell, which all services share, is asked once that is there."""
        try:
            handle = os.pidfd_open(self.pid)
        except ProcessLookupError:
            pass
        else:
            if not select.select([handle], [], [], _PATIENCE_SECONDS)[0]:
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)
        pid, self.pid = self.pid, 0
        return int(self._shell.run(f"wait {pid} 2>/dev/null; echo $?"))

    def _output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")[-1000:]

    def _make_folders(self, *names: str) -> None:
        for name in names:
            (self.folder / name).mkdir(parents=True)
            shutil.chown(self.folder / name, self.user)

    def _rotate(self, name: str) -> None:
        if (self.folder / name).exists():
            (self.folder / name).replace(self.folder / f"{name}.1")
