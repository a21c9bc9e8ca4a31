"""A shell that runs programs on request, and a daemon that watches only those programs."""

import json
import os
import select
import shlex
import signal
from contextlib import contextmanager
from pathlib import Path

from tests.harness import BIN, PATIENCE, Daemon, install, running, state_of, wait_for

# An incident lists this many ancestors. As many nested shells keep the host's processes out of it.
_ANCESTORS = 8
# Arguments for `play`, which makes the system calls with these numbers.
SOCKET, GETUID = 41, 102
USUAL = [39, 110, 39, 39]
_LOOP = [102, 104, 107]
# Enough calls for the second signal, and a loop that is seen too seldom to be common.
LONG_TRAINING = ["[100000", 39, "]", *_LOOP * 6, *[39] * 10]
RARE = [*[39] * 10, *_LOOP * 20]


def has_baselines(checkout):
    """Whether a checkout has baselines, and with them dismiss, undo, mutes and report."""
    return (checkout / "docs/baselines.md").exists()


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
        """A new copy of a program, which gets a profile of its own."""
        return install(original, self.folder / "bin" / called)

    def private_path(self, path):
        """The path by which a test reaches a file in the shell's mount namespace."""
        return Path(f"/proc/{self.pid}/root{path}")

    def service(self, path):
        """A new script that runs its first argument as shell code. Its path names its workload."""
        script = self.private_path(path)
        script.write_text('#!/bin/sh\neval "$1"\n')
        script.chmod(0o755)
        return str(path)

    def run(self, *words):
        """Have the shell run a command that prints nothing, and wait until it has succeeded."""
        with self.begun(*words):
            pass

    @contextmanager
    def paused(self, *words):
        """Run a command that prints a `.` and then reads, which lasts until the block ends."""
        with self.begun(*words):
            assert self._printed().read(1) == b"."
            yield
            self._shell.stdin.write(b"\n")

    def train(self, path, *words, then="lock"):
        """Run a program, and apply a command to its profile."""
        self.run(path, *words)
        self.daemon.ask(then, path)

    @contextmanager
    def in_background(self, *words):
        """Run a command that becomes `sleep`, yield its PID, and kill it when the block ends."""
        self._send(words, "> /dev/null & echo $!")
        pid = int(self._printed().readline())
        try:
            name = Path(f"/proc/{pid}/comm")
            wait_for(lambda: name.read_text() == "sleep\n" and state_of(pid) == "S", "sleep")
            yield pid
        finally:
            os.kill(pid, signal.SIGKILL)

    @contextmanager
    def begun(self, *words):
        """Have the shell start a command. At the end of the block, wait until it has succeeded."""
        self._send(words, "; echo $?")
        yield
        assert self._printed().readline() == b"0\n", f"{words} failed"

    def _send(self, words, ending):
        self._shell.stdin.write(os.fsencode(f"{shlex.join(map(str, words))} {ending}\n"))

    def _printed(self):
        assert select.select([self._shell.stdout], [], [], PATIENCE)[0], "a program is stuck"
        return self._shell.stdout


@contextmanager
def staged(checkout, folder, private_srv=False):
    """A stage whose daemon is not yet started, and is killed when the block ends.

    With `private_srv`, the shell has an empty /srv in a mount namespace of its own. Programs there
    have the same paths in every run, and runs that overlap do not see each other's files.
    """
    shells = ["sh", "-c", '"$@"; exit', "sh"] * _ANCESTORS
    if private_srv:
        mount = 'mount -t tmpfs -o mode=755 none /srv && exec "$@"'
        shells = ["unshare", "--mount", "sh", "-c", mount, "sh", *shells]
    with running(*shells, "sh", cwd="/", env={"PATH": "/usr/bin:/bin"}) as shell:
        stage = Stage(checkout, folder, shell)
        try:
            yield stage
        finally:
            stage.daemon.kill()
