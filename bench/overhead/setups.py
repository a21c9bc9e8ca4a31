"""What can be attached while a case is timed: a floor, a daemon's programs, or bpftrace."""

import signal
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from bench.rig import GROUP, Rig
from ebph.kernel.layout import CONSTANTS
from ebph.kernel.loader import perf_events
from ebph.kernel.loader.hooks import PREEMPTION_HOOKS, PROCESS_HOOKS, Hooks
from ebph.kernel.loader.module import Module
from ebph.kernel.probes import IDLE
from ebph.wire import replies

_PEER = f"tracepoint:raw_syscalls:sys_exit /gid == {GROUP}/ {{ @[tid] = count(); }}"


class Floor:
    """An empty program wherever the daemon with some `status` has one, but on `shared` hooks."""

    def __init__(self, status: replies.Status, shared: Collection[str] = ()) -> None:
        is_preemptible = PREEMPTION_HOOKS.keys() <= set(status["attached"])
        options = {"perf_event": is_preemptible and perf_events.has_tracefs()}
        self._copies = CONSTANTS["HOOK_COPIES"] if is_preemptible else 1
        self._programs = {
            name: Hooks(Module(IDLE, {}, options))
            for name in status["attached"]
            if name not in shared and not name.startswith("uprobe:")
        }

    @contextmanager
    def attached(self) -> Iterator[None]:
        """Have the programs attached meanwhile."""
        for name, program in self._programs.items():
            program.attach(name, "idle", self._copies if name in PROCESS_HOOKS else 1)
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
