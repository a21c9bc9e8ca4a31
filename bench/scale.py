"""Memory, and the time of commands, as profiles and threads grow in number."""

import os
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench.rig import HOME, Rig, wait_for
from ebph.host import procfs

SIZES = 1000, 2000, 5000, 10_000
_LOAD = "-lR /usr/include/linux/netfilter"


def _seconds(action: Callable[[], object], times: int = 5) -> float:
    def once() -> float:
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return round(statistics.median(once() for _ in range(times)), 3)


def _field(text: str, name: str) -> int:
    return int((text.partition(f"\n{name}:")[2] or "0").split()[0])


def _map_bytes(status: dict[str, int]) -> int:
    """The bytes of the daemon's maps as the kernel accounts them, each map counted once."""
    texts = [
        procfs.read(str(path)).decode() for path in Path(f"/proc/{status['pid']}/fdinfo").iterdir()
    ]
    return sum(
        {
            _field(text, "map_id"): _field(text, "memlock") for text in texts if "map_type" in text
        }.values()
    )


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
            status = rig.ask("status")
            row["all maps, MiB"] = round(_map_bytes(status) / 2**20, 1)
            anonymous = _field(Path(f"/proc/{status['pid']}/status").read_text(), "RssAnon")
            row["daemon, MB"] = round(anonymous * 1024 / 1e6, 1)
    return row


def measure(rig: Rig) -> list[dict[str, float]]:
    """A row of figures for each number of profiles, with as many threads."""
    os.mkfifo(rig.folder / "silence")
    return [_measure(rig, before, size) for before, size in zip((0, *SIZES), SIZES, strict=False)]
