"""What recording costs: its size, its losses, and CPU time in the daemon and in the command."""

import json
import os
import signal
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.rig import CPUS, HOME, Rig, cpu_seconds, make_tree

_ROUNDS = 5
_MICRO = HOME / "build/micro"


def _repeated(times: int, line: str) -> str:
    return f"for i in $(seq {times}); do {line}; done"


def _on_every_cpu(line: str) -> str:
    return "(" + "".join(f"taskset -c {cpu} sh -c '{line}' & " for cpu in CPUS) + "wait)"


@contextmanager
def _recording(rig: Rig, pid: int) -> Iterator[dict[str, Any]]:
    """Record under a PID meanwhile. The dictionary then has the result, and its CPU time."""
    command = [str(HOME / "bin/ebph-admin"), "--root", str(rig.paths.root), "--json", "record"]
    command += ["--under", str(pid), "-o", str(rig.folder / "recording")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as recorder:
        assert recorder.stderr and recorder.stderr.readline()
        result, before = dict[str, Any](), cpu_seconds(recorder.pid)
        try:
            yield result
        finally:
            result["command"] = cpu_seconds(recorder.pid) - before
            recorder.send_signal(signal.SIGINT)
        result |= json.loads(recorder.communicate()[0])


def _children_seconds(rig: Rig) -> float:
    fields = Path(f"/proc/{rig.inside.process.pid}/stat").read_text().split()
    return (int(fields[15]) + int(fields[16])) / os.sysconf("SC_CLK_TCK")


def _round(rig: Rig, line: str) -> dict[str, Any]:
    line = _on_every_cpu(line)
    plain, daemon = rig.inside.time(line), rig.ask("status")["pid"]
    with _recording(rig, rig.inside.process.pid) as result:
        work, own = -_children_seconds(rig), -cpu_seconds(daemon)
        seconds = rig.inside.time(line)
        work, own = work + _children_seconds(rig), own + cpu_seconds(daemon)
    return {
        "M calls a second": result["calls"] / seconds / 1e6,
        "bytes a call": result["bytes"] / result["calls"],
        "daemon, % of its CPU": 100 * own / work,
        "ebph-admin, %": 100 * result["command"] / work,
        "% longer": 100 * (seconds / plain - 1),
        "lost": result["lost"],
    }


def _bystander(rig: Rig) -> dict[str, Any]:
    """A process in scope that is not recorded, while another is."""
    line, ratios = f"taskset -c {CPUS[-1]} {_MICRO} getppid 30 0", []
    with rig.inside.background("sleep 3600") as other:
        for _ in range(8 * _ROUNDS):
            before = float(rig.inside.run(line))
            with _recording(rig, other):
                meanwhile = float(rig.inside.run(line))
            ratios.append(2 * meanwhile / (before + float(rig.inside.run(line))))
    return {"% longer": round(100 * (statistics.median(ratios) - 1), 1)}


def measure(rig: Rig) -> list[dict[str, Any]]:
    """Medians for each workload, run on every CPU at once; and all that was lost."""
    tree = make_tree(rig.folder)
    workloads = {
        "find": _repeated(100, f"find {tree} -size +1G"),
        "tar": _repeated(30, f"tar -C {tree} -cf /dev/zero ."),
        "exec loop": _repeated(2500, "/bin/true"),
        "read/write loop": "dd if=/dev/zero of=/dev/null bs=64 count=3000000 status=none",
    }
    rows = []
    with rig.daemon(normal_factor=10**6):
        for name, line in workloads.items():
            rounds = [_round(rig, line) for _ in range(_ROUNDS)]
            row = {key: round(statistics.median(r[key] for r in rounds), 2) for key in rounds[0]}
            rows.append({"recording": name, **row, "lost": sum(each["lost"] for each in rounds)})
        rows.append(dict.fromkeys(rows[0], "") | {"recording": "another process"} | _bystander(rig))
    return rows
