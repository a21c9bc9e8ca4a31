"""The limit on descriptors that container runtimes hand down."""

import os
from pathlib import Path

from tests.harness import BIN, running, wait_for

MOST = 2**30 - 8  # what the kernel allows, and containerd asks for


def peak_memory(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


def test_the_daemons_memory_does_not_grow_with_it(daemon, own):
    """`daemon` fills the cache of bytecode. The bound on address space makes a failure quick."""
    Path("/proc/sys/fs/nr_open").write_text(str(MOST))
    peaks = []
    for limit in (1024, MOST):
        within = ["prlimit", f"--nofile=1024:{limit}", f"--as={2 << 30}"]
        own.start(within=within)
        peaks.append(peak_memory(own.pid))
        own.stop()
    with running(*within, BIN / "ebphd", "run", "--root", own.root, "--under", os.getpid()) as run:
        wait_for(lambda: own.answers() or run.poll() is not None)
        assert own.status()["monitoring"]
    assert peaks[1] < peaks[0] * 1.05
