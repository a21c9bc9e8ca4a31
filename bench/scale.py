"""Memory, and the time of commands, as profiles and threads grow in number."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.memory import anonymous_bytes, map_bytes
from bench.rig import HOME, Rig, cpu_seconds, seconds, wait_for

SIZES = 1000, 2000, 5000, 10_000
# One workload runs them all. bench/workloads.py has what each further workload takes.
_RUN_COPIES = """\
#!/bin/sh
for number in $(seq "$1" "$2"); do "${0%/*}/ls$number" -lR /usr/include/linux/netfilter; done
"""
_SETTLING_SECONDS, _IDLE_SECONDS = 20, 60
_CLIENTS = 50
"""Each command is saved before its reply, and commands that come together share a save."""


def _files(rig: Rig) -> dict[Path, int]:
    profiles = (path for path in rig.paths.profiles.iterdir() if path.name.isdecimal())
    return {path: path.stat().st_mtime_ns for path in profiles}


def _idle_percent(pid: int) -> float:
    """How much of a core the daemon takes while the threads that it watches sleep."""
    time.sleep(_SETTLING_SECONDS)
    before = cpu_seconds(pid)
    time.sleep(_IDLE_SECONDS)
    return round(100 * (cpu_seconds(pid) - before) / _IDLE_SECONDS, 3)


def _measure(rig: Rig, before: int, size: int) -> dict[str, float]:
    """The figures for one number of profiles, each that of a copy of ls."""
    row: dict[str, float] = {"size": size}
    with rig.daemon():
        for number in range(before, size):
            rig.copy("ls", f"ls{number}")
        rig.inside.run(f"{rig.folder}/run-copies {before} {size - 1} >/dev/null")
        row["save the new ones, s"] = seconds(lambda: rig.ask("save"), 1)
        with ThreadPoolExecutor(_CLIENTS) as pool:
            list(pool.map(lambda it: rig.ask("normalize", key=it["key"]), rig.ask("profiles")))
    row["first start, s"] = rig.start_seconds(compiling=True)
    row["start, s"] = rig.start_seconds(compiling=False)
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
            row["ebph-ps -t, s"] = seconds(lambda: rig.command("ebph-ps", "-t"))
            row["ebph-ps -p, s"] = seconds(lambda: rig.command("ebph-ps", "-p"))
            row["ebph-admin status, s"] = seconds(lambda: rig.command("ebph-admin", "status"))
            pid = rig.client.status()["pid"]
            row["all maps, MiB"] = round(map_bytes(pid).total() / 2**20, 1)
            row["daemon, MB"] = round(anonymous_bytes(pid) / 1e6, 1)
            row["idle, % of a core"] = _idle_percent(pid)
    return row


def measure(rig: Rig) -> list[dict[str, float]]:
    """A row of figures for each number of profiles, with as many threads."""
    (rig.folder / "run-copies").write_text(_RUN_COPIES)
    (rig.folder / "run-copies").chmod(0o755)
    os.mkfifo(rig.folder / "silence")
    return [_measure(rig, before, size) for before, size in zip((0, *SIZES), SIZES, strict=False)]
