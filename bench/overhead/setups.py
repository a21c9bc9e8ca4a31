"""What can be attached while a case is timed: a floor, a daemon's programs, or bpftrace."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from bench.rig import GROUP, Rig
from ebph.kernel.loader import host
from ebph.kernel.loader.hooks import Hooks, call_hooks
from ebph.kernel.loader.module import Module
from ebph.kernel.probes import IDLE

_PEER = f"tracepoint:raw_syscalls:sys_exit /gid == {GROUP}/ {{ @[tid] = count(); }}"


class Floor:
    """An empty program on each hook that `ebph-admin on` attaches, for a value of `hooks`.

    A paused daemon stays on the hooks of fork, exec and exit, so every set-up has those.
    """

    def __init__(self, hooks: str) -> None:
        names = call_hooks(hooks, kretprobe=hooks == "full" and host.has_kprobes())
        self._programs = {name: Hooks(Module(IDLE, {})) for name in names}

    @contextmanager
    def attached(self) -> Iterator[None]:
        """Have the programs attached meanwhile."""
        for name, program in self._programs.items():
            program.attach(name, "idle")
        try:
            yield
        finally:
            for name, program in self._programs.items():
                program.detach(name)


@contextmanager
def monitoring(rig: Rig) -> Iterator[None]:
    """Have a paused daemon monitor meanwhile."""
    rig.ask("on")
    try:
        yield
    finally:
        rig.ask("off")


@contextmanager
def bpftrace() -> Iterator[None]:
    """Run bpftrace meanwhile, with tracefs mounted for it alone."""
    script = (
        "cd /sys/kernel; mount -t tmpfs none debug; mkdir debug/tracing; "
        'mount -t tracefs none debug/tracing; exec bpftrace -Bnone -e "$0"'
    )
    program = f'{_PEER} interval:ms:100 {{ printf("ready\\n"); }}'
    command = ["unshare", "--mount", "sh", "-ec", script, program]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as peer:
        if "ready\n" not in (peer.stdout or ()):
            raise RuntimeError("bpftrace did not start")
        try:
            yield
        finally:
            peer.send_signal(signal.SIGINT)
            peer.communicate()
