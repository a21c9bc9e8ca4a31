"""Memory, and the time of commands, as profiles and threads grow in number."""

import os
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench.memory import anonymous_bytes, map_bytes
from bench.rig import HOME, Rig, wait_for

SIZES = 1000, 2000, 5000, 10_000
_LOAD = "-lR /usr/include/linux/netfilter"


def _seconds(action: Callable[[], object], times: int = 5) -> float:
    def once() -> float:
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return round(statistics.median(once() for _ in range(times)), 3)


def _files(rig: Rig) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in rig.paths.profiles.iterdir()}


def _start_seconds(rig: Rig, *, compiling: bool) -> float:
    times = []
    for _ in range(3):
        if compiling:
            shutil.rmtree(rig.paths.cache)
        began = time.perf_counter()
        with rig.daemon():
            times.append(time.perf_counter() - began)
    return round(statistics.median(times), 2)


def _measure(rig: Rig, before: int, size: int) -> dict[str, float]:
    """The figures for one number of profiles, each that of a copy of ls."""
    row: dict[str, float] = {"size": size}
    with rig.daemon():
        for number in range(before, size):
            rig.inside.run(f"{rig.copy('ls', f'ls{number}')} {_LOAD} >/dev/null")
        for profile in rig.ask("profiles"):
            rig.ask("normalize", key=profile["key"])
        row["save all, s"] = _seconds(lambda: rig.ask("save"), 1)
    row["first start, s"] = _start_seconds(rig, compiling=True)
    row["start, s"] = _start_seconds(rig, compiling=False)
    shutil.rmtree(rig.paths.cache)  # the daemon that has compiled is the larger one
    with rig.daemon():
        saved = _files(rig)
        rig.ask("save")
        row["files written by an idle save"] = len(_files(rig).items() - saved.items())
        row["one profile, KiB"] = round(
            rig.ask("inspect", path=f"{rig.folder}/ls0")["memory"] / 1024, 1
        )
        with rig.inside.background(f"{HOME}/build/programs/crowd {size} <>{rig.folder}/silence"):
            wait_for(lambda: rig.ask("status")["threads"] > size)
            row["ebph-ps -t, s"] = _seconds(lambda: rig.command("ebph-ps", "-t"))
            row["ebph-ps -p, s"] = _seconds(lambda: rig.command("ebph-ps", "-p"))
            row["ebph-admin status, s"] = _seconds(lambda: rig.command("ebph-admin", "status"))
            pid = rig.client.status()["pid"]
            row["all maps, MiB"] = round(map_bytes(pid).total() / 2**20, 1)
            row["daemon, MB"] = round(anonymous_bytes(pid) / 1e6, 1)
    return row


def measure(rig: Rig) -> list[dict[str, float]]:
    """A row of figures for each number of profiles, with as many threads."""
    os.mkfifo(rig.folder / "silence")
    return [_measure(rig, before, size) for before, size in zip((0, *SIZES), SIZES, strict=False)]
