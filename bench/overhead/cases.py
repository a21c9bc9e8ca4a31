"""What is timed: single calls, forks, whole programs and services."""

import functools
import random
import shutil
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.rig import CPUS, HOME, Shell, answers, free_port, make_tree, wait_for
from bench.services.postgres import Postgres
from bench.services.service import Service
from bench.services.wiki import Wiki

# The calls in one operation, where that is fixed.
CALLS = dict.fromkeys(("getppid", "read", "write", "stat", "select", "signal install"), 1)
CALLS |= {"open/close": 2, "open/close file": 2, "signal handler": 2, "pipe": 4, "socket": 4}
CALLS |= {"mix": 64 * 18, "anomalies": 1000}
FORKS = ["fork+exit", "fork+exec", "fork+sh"]
SERVICES: dict[str, type[Service]] = {kind.name: kind for kind in (Wiki, Postgres)}
LEARNING, LOCKED = "learning", "locked"
"""The programs whose profile and baseline stay learning, and whose profile is locked."""
_VARIANTS = "checked", LEARNING, "every CPU", "out of scope"
_MILLISECONDS = 12
_COMPILER = "cc -O2 -D_GNU_SOURCE -c -o /dev/null"
_CHORES = 40

Case = Callable[[Shell], float]
"""Given the shell to run in, it returns nanoseconds."""


class Group(NamedTuple):
    """Cases that are timed together, and what trains their profiles: by default, themselves."""

    cases: dict[str, Case]
    lessons: tuple[Case, ...] = ()


def _line(line: str, shell: Shell) -> float:
    return shell.time(line) * 1e9


def _redis(port: int, shell: Shell) -> float:
    server = f"taskset -c {CPUS[0]} redis-server --bind 127.0.0.1 --port {port} --save ''"
    with shell.background(server):
        wait_for(lambda: answers(port))
        client = f"taskset -c {CPUS[-1]} redis-benchmark -p {port} -t get,set -n 10000 -q"
        return _line(client, shell)


def _micro(program: Path, name: str, cpus: list[int], shell: Shell) -> float:
    length = _MILLISECONDS * (20 if name == "anomalies" else 3 if name in (*FORKS, "mix") else 1)
    start = time.monotonic() + (0.005 if len(cpus) > 1 else 0)
    jobs = "".join(f"taskset -c {cpu} {program} '{name}' {length} {start} & " for cpu in cpus)
    return statistics.mean(map(float, shell.run(f"({jobs} wait)").split()))


def _variant(folder: Path, name: str, variant: str, outside: Shell) -> Case:
    program = folder / (LEARNING if variant == LEARNING else "checked")
    case = functools.partial(_micro, program, name, CPUS if variant == "every CPU" else CPUS[-1:])
    return (lambda _shell: case(outside)) if variant == "out of scope" else case


def program_groups(folder: Path, outside: Shell) -> dict[str, Group]:
    """The cases that start a program each time, by the name that `--case` takes."""
    for name in ("checked", LEARNING):
        for member in ("", *(f".{number}" for number in range(1, 64))):
            shutil.copy(HOME / "build/micro", folder / f"{name}{member}")
    groups = {
        name: Group({f"{name}, {it}": _variant(folder, name, it, outside) for it in _VARIANTS})
        for name in (*CALLS, *FORKS)
    }
    locked = functools.partial(_micro, Path(shutil.copy(HOME / "build/micro", folder / LOCKED)))
    groups["anomalies"] = Group(
        {f"anomalies, {LOCKED}": functools.partial(locked, "anomalies", CPUS[-1:])},
        (functools.partial(locked, "lesson", CPUS[-1:]),),
    )
    make_tree(folder)
    lines = {
        "build": f"ls {HOME}/tests/programs/*.c | xargs -P {len(CPUS)} -n1 {_COMPILER}",
        "find": f"taskset -c {CPUS[-1]} find {folder}/tree -size +1G",
        "tar": f"taskset -c {CPUS[-1]} tar -C {folder} -cf /dev/zero tree",
    }
    groups["redis"] = Group({"redis": functools.partial(_redis, free_port())})
    return groups | {
        name: Group({name: functools.partial(_line, it)}) for name, it in lines.items()
    }


def service_group(name: str, folder: Path, shell: Shell, stack: ExitStack) -> Group:
    """One of the trial's services, which runs in `shell` until `stack` closes."""
    service, rng = SERVICES[name](folder, shell, stack), random.Random(0)
    service.begin()

    def load(_shell: Shell) -> float:
        began = time.perf_counter_ns()
        service.fixed_load()
        return time.perf_counter_ns() - began

    def chores(_shell: Shell) -> float:
        weights, kinds = zip(*service.chores, strict=True)
        for chore in rng.choices(kinds, weights, k=_CHORES):
            service.do(chore, rng)
        return 0

    return Group({name: load}, (chores, load))
