"""A daemon that watches nothing but the programs which one shell is told to run."""

import json
import select
import shlex
from contextlib import contextmanager

from tests.harness import BIN, PATIENCE, Daemon, install, running

# An incident names this many ancestors. With a shell for each, none of them is the host's.
_ANCESTORS = 8
USUAL = [39, 110, 39, 39]
_LOOP = [102, 104, 107]
# Enough calls for the second signal, and a loop that is seen too seldom to be common.
LONG_TRAINING = ["[100000", 39, "]", *_LOOP * 6, *[39] * 10]
RARE = [*[39] * 10, *_LOOP * 20]


class Stage:
    """The shell, the daemon that watches its children, and a folder for their files."""

    def __init__(self, checkout, folder, shell):
        self.folder = folder
        self.daemon = Daemon(folder / "root", checkout / "bin")
        self._shell = shell
        shell.stdin.write(b"echo $$\n")
        self.pid = int(self._printed().readline())
        if self.daemon.bin == BIN:
            self.daemon.share_cache()

    def start(self, verb="start"):
        """Start or restart the daemon with no setting on its command line, and return its JSON."""
        return json.loads(self.daemon.command("ebphd", verb, "--under", self.pid, "--json").stdout)

    def program(self, called, original="play"):
        """A new executable."""
        return install(original, self.folder / "bin" / called)

    def run(self, *words):
        """Have the shell run a command that prints nothing, and wait until it has succeeded."""
        with self.begun(*words):
            pass

    @contextmanager
    def paused(self, *words):
        """Run `play`, which waits at its one `.` until the block ends."""
        with self.begun(*words):
            assert self._printed().read(1) == b"."
            yield
            self._shell.stdin.write(b".")

    def train(self, path, *words, then="lock"):
        """Run a program, and apply a command to its profile."""
        self.run(path, *words)
        self.daemon.ask(then, path)

    @contextmanager
    def begun(self, *words):
        """Have the shell begin a command, which must have succeeded once the block is over."""
        self._shell.stdin.write(f"{shlex.join(map(str, words))}; echo $?\n".encode())
        yield
        assert self._printed().readline() == b"0\n", f"{words} failed"

    def _printed(self):
        assert select.select([self._shell.stdout], [], [], PATIENCE)[0], "a program is stuck"
        return self._shell.stdout


@contextmanager
def staged(checkout, folder):
    """A stage whose daemon is not yet started, and does not outlive the block."""
    shells = ["sh", "-c", '"$@"; exit', "sh"] * _ANCESTORS
    with running(*shells, "sh", cwd="/", env={"PATH": "/usr/bin:/bin"}) as shell:
        stage = Stage(checkout, folder, shell)
        try:
            yield stage
        finally:
            stage.daemon.kill()
