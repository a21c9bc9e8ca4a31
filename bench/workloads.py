"""The memory and time that baselines take, as running workloads of ordinary size grow in number."""

import re
import shlex
import socket
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.memory import NAME_LENGTH, anonymous_bytes, map_bytes
from bench.rig import HOME, Rig, cpu_seconds, seconds, wait_for

SIZES = 100, 200, 500, 1000
# Some 170 entries, as a wiki has: most files have an extension of their own, and so do not fold.
_DISTINCT_FILES = 150
_ALIKE_FILES = 300
_SETTLING_SECONDS = 12
"""By then the daemon has given back what the flood of first sightings took."""
_SCRIPT = """\
#!/bin/bash
cd {folder}
cat settings/* pages/* | sort | uniq | cut -c1 | tr a b | gzip | wc -c >log
for name in {{1..20}}; do date >spool/$name.txt; done
rm spool/*
: >/dev/tcp/127.0.0.1/{port}
touch ready
exec sleep infinity
"""


class _Use(NamedTuple):
    maps: Counter[str]
    anonymous: int
    times: dict[str, float]


def _make_workload(folder: Path, port: int) -> Path:
    for name in ("settings", "pages", "spool"):
        (folder / name).mkdir(parents=True)
    for number in range(_DISTINCT_FILES):
        extension = "".join(chr(ord("a") + digit) for digit in divmod(number, 26))
        (folder / f"settings/part.{extension}").touch()
    for number in range(_ALIKE_FILES):
        (folder / f"pages/{number}.html").touch()
    script = folder / "serve"
    script.write_text(_SCRIPT.format(folder=shlex.quote(str(folder)), port=port))
    script.chmod(0o755)
    return script


def _use_while_running(rig: Rig, scripts: list[Path]) -> _Use:
    with ExitStack() as stack:
        for script in scripts:
            stack.enter_context(rig.inside.background(shlex.quote(str(script))))
            wait_for(script.with_name("ready").exists)
            script.with_name("ready").unlink()
        pid = rig.client.status()["pid"]
        times = {"daemon's CPU so far, s": round(cpu_seconds(pid), 2)}
        times["save all, s"] = seconds(lambda: rig.ask("save"), 1)
        time.sleep(_SETTLING_SECONDS)
        memory = map_bytes(pid), anonymous_bytes(pid)
        times["ebph-ps -w, s"] = seconds(lambda: rig.command("ebph-ps", "-w"))
        times["ebph-admin status, s"] = seconds(lambda: rig.command("ebph-admin", "status"))
        return _Use(*memory, times)


def _maps_of_baselines() -> set[str]:
    """The maps that exist for baselines, which are made even when those are off."""
    source = "".join(path.read_text() for path in (HOME / "bpf/access").iterdir())
    declaration = r'^BPF_\w+\((?:"\w+",[^,]+,[^,]+,\s*)?(\w+)'
    return {name[:NAME_LENGTH] for name in re.findall(declaration, source, re.MULTILINE)}


def _measure(folder: Path, scripts: list[Path]) -> dict[str, float]:
    """What some workloads take with baselines, beyond what they take without."""
    plain, rig = Rig(folder / "plain"), Rig(folder)
    with plain.daemon(baselines=False):
        without = _use_while_running(plain, scripts)
    with rig.daemon():
        use = _use_while_running(rig, scripts)
        names = [row["name"] for row in rig.ask("workloads")]
        entries = sum(len(rig.ask("baseline", name=name)["entries"]) for name in names)
    own = _maps_of_baselines()
    kernel = sum(size - (0 if it in own else without.maps[it]) for it, size in use.maps.items())
    return {
        "workloads": len(names),
        "entries each": round(entries / len(names)),
        "kernel, MiB": round(kernel / 2**20, 1),
        "daemon, MB": round((use.anonymous - without.anonymous) / 1e6, 1),
        **use.times,
        "start, s": rig.start_seconds(compiling=False),
    }


def measure(rig: Rig) -> list[dict[str, float]]:
    """A row of figures for each number of workloads."""
    with socket.create_server(("127.0.0.1", 0), backlog=2 * sum(SIZES)) as peer:
        port = peer.getsockname()[1]
        scripts = [_make_workload(rig.folder / f"service{it}", port) for it in range(max(SIZES))]
        return [_measure(rig.folder / str(size), scripts[:size]) for size in SIZES]
