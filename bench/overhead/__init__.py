"""Time added to calls and to real work, under each set-up in interleaved rounds.

The speed of a machine drifts within a second, so a group of cases passes through all the set-ups
before the next begins. Daemons are therefore switched on and off. bpftrace cannot be, and is last.
A daemon that is off still follows forks, so for those cases it is stopped and started instead.
"""

import functools
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import NamedTuple

from bench.overhead import cases
from bench.overhead.cases import FORKS, LEARNING, LOCKED, SERVICES, Case, Group
from bench.overhead.setups import Floor, bpftrace, monitoring
from bench.rig import Rig, Shell, cpu_seconds

# `full` is the default, and each of the others differs from it by one setting.
_DAEMONS: dict[str, dict[str, str]] = {
    "full": {},
    "exit-only": {"hooks": "exit-only"},
    "combined": {"detectors": "combined"},
}
HOOK_SETS = "exit-only", "full"
_TRAINING_RUNS = 2
_RUNS_IN_A_ROUND = 3

Samples = defaultdict[str, dict[str, list[float]]]
"""By case and then by set-up, nanoseconds in each run."""


class Overhead(NamedTuple):
    """All that was measured."""

    samples: Samples
    totals: defaultdict[str, dict[str, float]]
    """By case, under `full`: `syscalls`, `anomalies`, and seconds `elapsed` and of the `daemon`."""


class _Setup(NamedTuple):
    name: str
    shell: Shell
    context: Callable[[], AbstractContextManager[None]]
    rig: Rig | None = None


def _no_figures() -> Overhead:
    return Overhead(Samples(lambda: defaultdict(list)), defaultdict(lambda: defaultdict(float)))


def _start_daemons(folder: Path, shell: Shell | None, stack: ExitStack) -> dict[str, Rig]:
    rigs = {name: Rig(folder / name, shell) for name in _DAEMONS}
    for name, rig in rigs.items():
        stack.enter_context(rig.daemon(**_DAEMONS[name]))
    return rigs


def _train(shell: Shell, groups: list[Group]) -> None:
    for _ in range(_TRAINING_RUNS):
        for group in groups:
            for lesson in group.lessons or group.cases.values():
                lesson(shell)


def _end_training(rig: Rig) -> None:
    """Have profiles and baselines checked, as they would be after a week."""
    for row in rig.ask("profiles"):
        if not row["comm"].startswith(LEARNING):
            rig.ask("lock" if row["comm"] == LOCKED else "normalize", key=row["key"])
    for row in rig.ask("workloads"):
        if not row["name"].endswith(LEARNING):
            rig.ask("normalize", workload=row["name"])


def _totalled(case: Case, rig: Rig, totals: dict[str, float]) -> float:
    """Run a case, and add what the daemon did meanwhile to `totals`."""
    before = rig.client.status()
    began, used = time.perf_counter(), cpu_seconds(before["pid"])
    nanoseconds = case(rig.inside)
    totals["elapsed"] += time.perf_counter() - began
    totals["daemon"] += cpu_seconds(before["pid"]) - used
    after = rig.client.status()
    totals["syscalls"] += after["syscalls"] - before["syscalls"]
    totals["anomalies"] += after["anomalies"] - before["anomalies"]
    return nanoseconds


def _paused_setups(outside: Shell, rigs: dict[str, Rig]) -> list[_Setup]:
    """Pause some daemons. The hooks that they keep meanwhile are in every set-up."""
    setups = [_Setup("nothing", outside, nullcontext)]
    for name, rig in rigs.items():
        status = rig.client.status()
        rig.ask("off")
        setups.append(_Setup(name, rig.inside, functools.partial(monitoring, rig), rig))
        if name in HOOK_SETS:
            floor = Floor(status, shared=rig.client.status()["attached"])
            setups.append(_Setup(f"floor {name}", outside, floor.attached))
    return setups


def _stopped_setups(folder: Path, outside: Shell, groups: list[Group]) -> list[_Setup]:
    """Train some daemons and stop them, so that nothing at all is attached between set-ups."""
    setups = [_Setup("nothing", outside, nullcontext)]
    for name in HOOK_SETS:
        rig = Rig(folder / f"{name}-forks")
        daemon = functools.partial(rig.daemon, **_DAEMONS[name])
        with daemon():
            _train(rig.inside, groups)
            _end_training(rig)
            floor = Floor(rig.client.status())
        setups += (
            _Setup(name, rig.inside, daemon, rig),
            _Setup(f"floor {name}", outside, floor.attached),
        )
    return setups


def _runs(group: Group) -> list[tuple[str, Case]]:
    return list(group.cases.items()) * _RUNS_IN_A_ROUND


def _one_round(groups: list[Group], setups: list[_Setup], number: int, into: Overhead) -> None:
    print(f"round {number + 1}", end="\r", file=sys.stderr)
    order = random.Random(number)
    for group in groups:
        for setup in order.sample(setups, len(setups)):
            with setup.context():
                for name, case in _runs(group):
                    if setup.rig and setup.name == "full":
                        nanoseconds = _totalled(case, setup.rig, into.totals[name])
                    else:
                        nanoseconds = case(setup.shell)
                    into.samples[name][setup.name].append(nanoseconds)


def _warm_up(groups: list[Group], setups: list[_Setup]) -> None:
    """A round that does not count. At its first incident a daemon reads dpkg's database."""
    _one_round(groups, setups, -1, _no_figures())


def _compare(groups: list[Group], setups: list[_Setup], rounds: int, into: Overhead) -> None:
    """Time some programs in every set-up, and under bpftrace."""
    _warm_up(groups, setups)
    for number in range(rounds):
        _one_round(groups, setups, number, into)
        with bpftrace():
            for name, case in (each for group in groups for each in _runs(group)):
                into.samples[name]["bpftrace"].append(case(setups[0].shell))


def _measure_programs(folder: Path, rounds: int, wanted: list[str], into: Overhead) -> None:
    outside = Shell()
    known = cases.program_groups(folder, outside)
    names = [name for name in known if name in wanted or not wanted]
    if groups := [known[name] for name in names if name not in FORKS]:
        with ExitStack() as stack:
            rigs = _start_daemons(folder, None, stack)
            for rig in rigs.values():
                _train(rig.inside, groups)
                _end_training(rig)
            _compare(groups, _paused_setups(outside, rigs), rounds, into)
    if groups := [known[name] for name in names if name in FORKS]:
        together = Group({name: it for group in groups for name, it in group.cases.items()})
        _compare([together], _stopped_setups(folder, outside, groups), rounds, into)


def _measure_service(folder: Path, rounds: int, name: str, into: Overhead) -> None:
    """One server is timed in every set-up, so all the daemons watch the same shell."""
    shell = Shell()
    with ExitStack() as stack:
        rigs = _start_daemons(folder / f"{name}-daemons", shell, stack)
        groups = [cases.service_group(name, folder, shell, stack)]
        _train(shell, groups)
        for rig in rigs.values():
            _end_training(rig)
        setups = _paused_setups(shell, rigs)
        _warm_up(groups, setups)
        for number in range(rounds):
            _one_round(groups, setups, number, into)


def measure(folder: Path, rounds: int, wanted: list[str]) -> Overhead:
    """Run the groups of cases that are `wanted`, or all."""
    found = _no_figures()
    folder.chmod(0o755)
    _measure_programs(folder, rounds, wanted, found)
    for name in SERVICES:
        if name in wanted or not wanted:
            _measure_service(folder, rounds, name, found)
    return found
