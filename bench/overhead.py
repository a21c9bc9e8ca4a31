"""Time added to calls and to real work, under each set-up in interleaved rounds."""

import functools
import random
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from bench.rig import CPUS, GROUP, HOME, Rig, Shell, answers, free_port, make_tree, wait_for
from ebph.kernel.loader.hooks import Hooks
from ebph.kernel.loader.module import Module
from ebph.kernel.probes import IDLE

# The calls in one operation, where that is fixed.
CALLS = dict.fromkeys(("getppid", "read", "write", "stat", "select", "signal install"), 1)
CALLS |= {"open/close": 2, "signal handler": 2, "pipe": 4, "socket": 4, "mix": 64 * 18}
FORKS = ["fork+exit", "fork+exec", "fork+sh"]
_VARIANTS = "normal", "training", "every CPU", "out of scope"
_DAEMONS = {
    "exit-only": {"hooks": "exit-only"},
    "full": {"hooks": "full"},
    "combined": {"hooks": "exit-only", "detectors": "combined"},
}
# Each profile keeps its status. Training is short, so some anomalies come, and are not recorded.
_STEADY = {"normal_factor": 10**6, "anomaly_limit": 10**12, "evidence": False}
_MILLISECONDS = 12
_COMPILER = "cc -O2 -D_GNU_SOURCE -c -o /dev/null"
_PEER = f"tracepoint:raw_syscalls:sys_exit /gid == {GROUP}/ {{ @[tid] = count(); }}"

Samples = defaultdict[str, dict[str, list[float]]]
"""By case and then by set-up, nanoseconds in each round."""


@contextmanager
def _floor(programs: dict[str, Hooks], *names: str) -> Iterator[None]:
    for name in names:
        programs[name].attach(name, "idle")
    try:
        yield
    finally:
        for name in names:
            programs[name].detach(name)


@contextmanager
def _on(rig: Rig) -> Iterator[None]:
    rig.ask("on")
    try:
        yield
    finally:
        rig.ask("off")


@contextmanager
def _bpftrace() -> Iterator[None]:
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


class Cases:
    """What is timed. Each case takes the shell to run in, and gives nanoseconds."""

    def __init__(self, folder: Path, outside: Shell) -> None:
        self._folder = folder
        self._outside = outside
        for status in ("training", "normal"):
            for member in ("", *(f".{number}" for number in range(1, 64))):
                shutil.copy(HOME / "build/micro", folder / f"{status}{member}")
        self.watched = str(shutil.copy(HOME / "build/micro", folder / "watched"))
        make_tree(folder)
        self.groups: dict[str, dict[str, Callable[[Shell], float]]] = {
            name: {
                f"{name}, {each}": functools.partial(self._micro, name, each) for each in _VARIANTS
            }
            for name in (*CALLS, *FORKS)
        }
        self.groups["open/close"] |= {
            "open/close, baseline watching": functools.partial(self._watched, "open/close"),
            "open/close, baseline watching a file": functools.partial(
                self._watched, "open/close file"
            ),
        }
        sources = f"{HOME}/tests/programs/*.c"
        lines = {
            "build": f"ls {sources} | xargs -P {len(CPUS)} -n1 {_COMPILER}",
            "find": f"taskset -c {CPUS[-1]} find {folder}/tree -size +1G",
            "tar": f"taskset -c {CPUS[-1]} tar -C {folder} -cf /dev/zero tree",
        }
        self.groups["redis"] = {"redis": self._redis}
        for name, line in lines.items():
            self.groups[name] = {name: functools.partial(self._line, line)}

    def _micro(self, name: str, variant: str, shell: Shell) -> float:
        shell = self._outside if variant == "out of scope" else shell
        program = self._folder / ("training" if variant == "training" else "normal")
        cpus = CPUS if variant == "every CPU" else CPUS[-1:]
        length = _MILLISECONDS * (3 if name in (*FORKS, "mix") else 1)
        start = time.monotonic() + (0.005 if len(cpus) > 1 else 0)
        jobs = "".join(f"taskset -c {cpu} {program} '{name}' {length} {start} & " for cpu in cpus)
        return statistics.mean(map(float, shell.run(f"({jobs} wait)").split()))

    def _watched(self, name: str, shell: Shell) -> float:
        return float(shell.run(f"taskset -c {CPUS[-1]} {self.watched} '{name}' {_MILLISECONDS}"))

    @staticmethod
    def _line(line: str, shell: Shell) -> float:
        return shell.time(line) * 1e9

    def _redis(self, shell: Shell) -> float:
        port = free_port()
        server = f"taskset -c {CPUS[0]} redis-server --bind 127.0.0.1 --port {port} --save ''"
        with shell.background(server):
            wait_for(lambda: answers(port))
            return self._line(
                f"taskset -c {CPUS[-1]} redis-benchmark -p {port} -t get,set -n 10000 -q", shell
            )


def _prepare(rig: Rig, cases: list[Callable[[Shell], float]], watched: str | None) -> None:
    for case in 2 * cases:
        case(rig.inside)
    for row in rig.ask("profiles"):
        if not row["comm"].startswith("training"):
            rig.ask("normalize", key=row["key"])
    if watched:
        rig.command("ebph-admin", "normalize", "--workload", watched)
    rig.ask("off")


def measure(folder: Path, rounds: int, wanted: list[str]) -> Samples:
    """Run the groups of cases that are `wanted`, or all.

    The speed of a machine drifts within a second, so a group passes through all the set-ups before
    the next begins. Daemons are therefore switched on and off. bpftrace cannot be, and comes last.
    """
    outside, samples, order = Shell(), Samples(lambda: defaultdict(list)), random.Random(0)
    cases = Cases(folder, outside)
    groups = [group for name, group in cases.groups.items() if name in wanted or not wanted]
    watched = cases.watched if cases.groups["open/close"] in groups else None
    idle = {name: Hooks(Module(IDLE, {})) for name in ("sys_enter", "sys_exit")}
    setups: list[tuple[str, Shell, Callable[[], AbstractContextManager[None]]]] = [
        ("nothing", outside, nullcontext),
        ("floor exit-only", outside, lambda: _floor(idle, "sys_exit")),
        ("floor full", outside, lambda: _floor(idle, *idle)),
    ]
    with ExitStack() as stack:
        for name, settings in _DAEMONS.items():
            rig = Rig(folder / name)
            stack.enter_context(rig.daemon(**_STEADY, **settings))
            _prepare(rig, [case for group in groups for case in group.values()], watched)
            setups.append((name, rig.inside, functools.partial(_on, rig)))
        for number in range(rounds):
            print(f"round {number + 1} of {rounds}", end="\r", file=sys.stderr)
            for group in groups:
                for setup, shell, context in order.sample(setups, len(setups)):
                    with context():
                        for name, case in group.items():
                            samples[name][setup].append(case(shell))
            with _bpftrace():
                for name, case in (each for group in groups for each in group.items()):
                    samples[name]["bpftrace"].append(case(outside))
    return samples
