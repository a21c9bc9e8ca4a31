"""Writes down the state of the host and of its daemon."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from bench.trial.guest.commands import RESULTS, run, running_daemon
from bench.trial.host.inside.chores import versions
from bench.trial.host.records import RunningProcess, Snapshot, Stage
from ebph.client import Client

_REPORTING_SECONDS = 3
"""An incident is out within 2 seconds of its first finding."""
_START_TIME_FIELD = 19
"""In /proc/PID/stat, counted from the field after the name."""


def _failures() -> list[str]:
    """What systemd has said of each failure of the daemon, in any boot."""
    lines = run("journalctl", "--unit=ebphd", "--output=cat").splitlines()
    return [line for line in lines if "Failed with result" in line]


def _processes(client: Client) -> list[RunningProcess]:
    """Every process with a program, whether or not the daemon lists it."""
    known = {row["pid"]: row for row in client.processes()}
    now, found = time.clock_gettime(time.CLOCK_BOOTTIME), list[RunningProcess]()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # a kernel thread, or a process that has ended
            row = known.get(int(folder.name))
            program = os.readlink(folder / "exe").removesuffix(" (deleted)")
            ticks = (folder / "stat").read_text().rpartition(")")[2].split()[_START_TIME_FIELD]
            groups = (folder / "cgroup").read_text().strip().split("/")
            found.append(
                {
                    "pid": int(folder.name),
                    "program": row["path"] if row else program,
                    "unit": next(it for it in groups if it.endswith((".service", ".scope"))),
                    "seconds": now - int(ticks) / os.sysconf("SC_CLK_TCK"),
                    "profile": row["status"] if row else None,
                    "workload": row["workload"] if row else None,
                }
            )
    return found


def end_phase(stage: Stage, phase: str) -> None:
    """Add a snapshot to the results."""
    time.sleep(_REPORTING_SECONDS)
    client = running_daemon()
    snapshot: Snapshot = {
        "stage": stage,
        "phase": phase,
        "time": time.time(),
        "status": client.status(),
        "incidents": client.incidents(),
        "profiles": client.profiles(),
        "workloads": client.workloads(),
        "processes": _processes(client),
        "versions": versions(),
        "failures": _failures(),
    }
    with open(RESULTS / "snapshots.jsonl", "a") as file:
        print(json.dumps(snapshot), file=file)
    print(f"{stage}, {phase}: {len(snapshot['incidents'])} incidents so far", flush=True)


def keep_baselines(name: str) -> None:
    """Write every baseline to a file of the results."""
    client = running_daemon()
    baselines = {row["name"]: client.baseline(row["name"]) for row in client.workloads()}
    (RESULTS / name).write_text(json.dumps(baselines, indent=1))


def keep_incidents() -> None:
    """Write the incidents to the results: as they are listed, and each with its pairs."""
    (RESULTS / "incidents.json").write_text(run("ebph-admin", "incidents", "--json"))
    client = running_daemon()
    whole = [client.incident(row["id"], evidence=False) for row in client.incidents()]
    (RESULTS / "incidents-with-pairs.json").write_text(json.dumps(whole))
