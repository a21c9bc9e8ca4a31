"""The changes of a period: each explained access, and what starts, reloads and stops taught."""

from collections.abc import Iterable, Iterator

from ebph.text import counted, listing
from ebph.wire.events import BOOT
from ebph.wire.report import Change

_TOGETHER_SECONDS = 300
"""Phases with no longer a pause between them are one restart, or one reboot."""


def in_order(changes: Iterable[Change]) -> list[Change]:
    """Changes, the latest first. All the phases of one reboot or restart become one."""
    rows = sorted(changes, key=lambda it: it["time"])
    phases = [it for it in rows if it["learnt"]]
    joined = [_joined(group) for run in _runs(phases) for group in _episodes(run)]
    return sorted([*joined, *(it for it in rows if not it["learnt"])], key=lambda it: -it["time"])


def _runs(phases: list[Change]) -> list[list[Change]]:
    runs: list[list[Change]] = []
    for phase in phases:
        if not runs or phase["time"] - runs[-1][-1]["time"] > _TOGETHER_SECONDS:
            runs.append([])
        runs[-1].append(phase)
    return runs


def _episodes(run: list[Change]) -> Iterator[list[Change]]:
    """Everything up to the end of a boot, and then the phases of each workload."""
    end = max((at for at, it in enumerate(run, 1) if it["cause"] == BOOT), default=0)
    yield from [run[:end]] if end else []
    for name in dict.fromkeys(it["workload"] for it in run[end:]):
        yield [it for it in run[end:] if it["workload"] == name]


def _joined(phases: list[Change]) -> Change:
    last = phases[-1]
    if len(phases) == 1:
        return last
    names, learnt = {it["workload"] for it in phases}, sum(it["learnt"] for it in phases)
    causes = listing(list(dict.fromkeys(it["cause"] for it in phases)))
    return {
        "time": last["time"],
        "workload": last["workload"] if len(names) == 1 else counted(len(names), "workload"),
        "deed": f"learnt {counted(learnt, 'access', 'accesses')}",
        "cause": "in a reboot" if last["cause"] == BOOT else causes,
        "learnt": learnt,
    }
