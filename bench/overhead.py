"""Time added to calls and to real work, under each set-up in interleaved rounds."""

import functools
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from bench.rig import CPUS, GROUP, HOME, Rig, answers, free_port, wait_for
from ebph.kernel.hooks import Hooks
from ebph.kernel.module import Module
from ebph.kernel.probes import IDLE

# The calls in one operation, where that is fixed.
CALLS = dict.fromkeys(("getppid", "read", "write", "stat", "select", "signal install"), 1)
CALLS |= {"open/close": 2, "signal handler": 2, "pipe": 4, "socket": 4, "mix": 64 * 18}
FORKS = ["fork+exit", "fork+exec", "fork+sh"]
WORK = ["redis", "build", "find", "tar"]
_MILLISECONDS = 40
_PEER = f"tracepoint:raw_syscalls:sys_exit /gid == {GROUP}/ {{ @[tid] = count(); }}"

Samples = dict[str, dict[str, list[float]]]
"""By case and then by set-up, nanoseconds in each round."""


@contextmanager
def _floor(*names: str) -> Iterator[None]:
    attached = [(Hooks(Module(IDLE, {})), name) for name in names]
    for hooks, name in attached:
        hooks.attach(name, "idle")
    try:
        yield
    finally:
        for hooks, name in attached:
            hooks.detach(name)


@contextmanager
def _bpftrace() -> Iterator[None]:
    """With tracefs mounted for it alone."""
    script = (
        "cd /sys/kernel; mount -t tmpfs none debug; mkdir debug/tracing; "
        'mount -t tracefs none debug/tracing; exec bpftrace -Bnone -e "$0"'
    )
    program = f'{_PEER} interval:ms:100 {{ printf("ready\\n"); }}'
    command = ["unshare", "--mount", "sh", "-ec", script, program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as peer:
        if "ready\n" not in (peer.stdout or ()):
            raise RuntimeError("bpftrace did not start")
        try:
            yield
        finally:
            peer.send_signal(signal.SIGINT)
            peer.communicate()


class Overhead:
    """The cases, and the set-ups to run them under."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._micro = {status: self._copy_micro(status) for status in ("training", "normal")}
        self._tools = {name: rig.copy(name, name) for name in ("find", "tar")}
        shutil.copytree("/usr/include", rig.folder / "tree", symlinks=True)
        self.setups: dict[str, Callable[[], AbstractContextManager[None]]] = {
            "nothing": nullcontext,
            "floor exit-only": lambda: _floor("sys_exit"),
            "floor full": lambda: _floor("sys_enter", "sys_exit"),
            "exit-only": lambda: self._daemon(hooks="exit-only"),
            "full": lambda: self._daemon(hooks="full"),
            "bpftrace": _bpftrace,
        }

    def _copy_micro(self, name: str) -> str:
        for member in range(1, 64):
            self._rig.copy(HOME / "build/micro", f"{name}.{member}")
        return self._rig.copy(HOME / "build/micro", name)

    def _daemon(self, **settings: object) -> AbstractContextManager[None]:
        """Under these settings each profile keeps the status that it is given."""
        return self._rig.daemon(normal_factor=10**6, anomaly_limit=10**12, **settings)

    def _time_micro(self, name: str, variant: str = "normal") -> float:
        shell = self._rig.outside if variant == "out of scope" else self._rig.inside
        program = self._micro["training" if variant == "training" else "normal"]
        cpus = CPUS if variant == "every CPU" else CPUS[-1:]
        length = _MILLISECONDS * (5 if name in FORKS else 1)
        start = time.monotonic() + 0.01 * (len(cpus) > 1)
        jobs = "".join(f"taskset -c {cpu} {program} '{name}' {length} {start} & " for cpu in cpus)
        return statistics.mean(map(float, shell.run(f"({jobs} wait)").split()))

    def _time_redis(self) -> float:
        port, shell = free_port(), self._rig.inside
        server = f"taskset -c {CPUS[0]} redis-server --bind 127.0.0.1 --port {port} --save ''"
        pid = int(shell.run(f"{server} >/dev/null & echo $!"))
        try:
            wait_for(lambda: answers(port))
            return shell.time(
                f"taskset -c {CPUS[-1]} redis-benchmark -p {port} -t get,set -n 30000 -q"
            )
        finally:
            os.kill(pid, signal.SIGKILL)

    def _time_work(self, name: str) -> float:
        folder, pin = self._rig.folder, f"taskset -c {CPUS[-1]}"
        sources = f"{HOME}/tests/programs/*.c {HOME}/bench/*.c"
        lines = {
            "build": f"ls {sources} | xargs -P {len(CPUS)} -n1 cc -O2 -D_GNU_SOURCE -co /dev/null",
            "find": f"{pin} {self._tools['find']} {folder}/tree -size +1G",
            "tar": f"{pin} {self._tools['tar']} -C {folder} -cf /dev/zero tree",
        }
        if name == "redis":
            return self._time_redis() * 1e9
        return (
            statistics.median(
                self._rig.inside.time(lines[name]) for _ in range(1 if name == "build" else 5)
            )
            * 1e9
        )

    def _cases(self, wanted: list[str]) -> dict[str, Callable[[], float]]:
        cases: dict[str, Callable[[], float]] = {}
        for name in (*CALLS, *FORKS):
            for variant in ("normal", "training", "every CPU", "out of scope"):
                cases[f"{name}, {variant}"] = functools.partial(self._time_micro, name, variant)
        cases |= {name: functools.partial(self._time_work, name) for name in WORK}
        return {
            name: case
            for name, case in cases.items()
            if not wanted or any(map(name.startswith, wanted))
        }

    def measure(self, rounds: int, wanted: list[str]) -> Samples:
        """Run every case whose name begins with one of `wanted`, or all of them."""
        cases = self._cases(wanted)
        with self._daemon():
            for case in 3 * list(cases.values()):
                case()
            for row in self._rig.ask("profiles"):
                if not row["comm"].startswith("training"):
                    self._rig.ask("normalize", key=row["key"])
        samples: Samples = defaultdict(lambda: defaultdict(list))
        order = random.Random(0)
        for number in range(rounds):
            print(f"round {number + 1} of {rounds}", file=sys.stderr)
            for setup in order.sample(list(self.setups), len(self.setups)):
                with self.setups[setup]():
                    for name, case in cases.items():
                        samples[name][setup].append(case())
        return samples
