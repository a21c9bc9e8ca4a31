"""Mounts that are full or never answer, in a mount namespace that only one daemon shares."""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness import run, running


class Namespace:
    """Give `within` to `Daemon.start`. The test itself goes on seeing the folders underneath."""

    def __init__(self, pid):
        self.within = "nsenter", "--mount", "--target", pid

    @contextmanager
    def hang(self, folder):
        """Cover a folder with a FUSE mount whose server never reads a request."""
        folder.mkdir(parents=True, exist_ok=True)
        server = os.open("/dev/fuse", os.O_RDWR)
        try:
            options = f"fd={server},rootmode=40000,user_id=0,group_id=0"
            mount = "mount", "-icn", "-t", "fuse", "-o", options, "hung", folder
            run(*self.within, *mount, pass_fds=[server])
            yield
        finally:
            os.close(server)  # which fails every call that waits
            run(*self.within, "umount", "-icnl", folder, check=False)


@contextmanager
def private_mounts():
    with running(
        "unshare", "--mount", "--propagation=private", "sh", "-c", "echo; read _"
    ) as shell:
        shell.stdout.readline()
        yield Namespace(shell.pid)


def small_disk(mounts, folder):
    """Put a folder, with what it holds, on a small file system of its own."""
    script = 'cd "$0" && mount -n -ttmpfs -osize=4m,mode=700 none "$0" && cp -a . "$0"'
    run(*mounts.within, "sh", "-c", script, folder)


@contextmanager
def full(mounts, folder):
    """Fill the small disk of a folder."""
    filling = run(*mounts.within, "sh", "-c", f"cat /dev/zero >{folder}/filler", check=False)
    assert "No space left" in filling.stderr
    try:
        yield
    finally:
        run(*mounts.within, "rm", folder / "filler")


def threads_waiting_in(pid, function="fuse"):
    """How many threads of a process sleep in a kernel function with this in its name."""
    waiting = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            waiting += function in (thread / "wchan").read_text()
    return waiting
