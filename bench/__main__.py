"""Runs the benchmarks, and writes tables, JSON and a chart to build/bench/."""

import argparse
import json
import tempfile
from pathlib import Path

from bench import lateness, notifications, overhead, recording, report, scale, start, workloads
from bench.overhead import report as overhead_report
from bench.rig import RESULTS, Rig, machine

_TABLES = {
    "scale": scale,
    "workloads": workloads,
    "start": start,
    "recording": recording,
    "lateness": lateness,
    "notifications": notifications,
}
_PARTS = "overhead", *_TABLES


def main() -> None:
    """Run the benchmarks that `make bench` asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=_PARTS, action="append", help="run only this part")
    parser.add_argument("--case", action="append", default=[], help="of overhead, only this case")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    results: dict[str, object] = {"machine": machine()}
    text = f"{machine()}\n\n"
    RESULTS.mkdir(parents=True, exist_ok=True)
    for part in arguments.part or _PARTS:
        with tempfile.TemporaryDirectory(prefix="ebph-bench-") as folder:
            if part == "overhead":
                found = overhead.measure(Path(folder), max(2, arguments.rounds), arguments.case)
                results[part] = found._asdict()
                text += overhead_report.tables(found)
                overhead_report.chart(found.samples, RESULTS / "overhead.png")
            else:
                results[part] = rows = _TABLES[part].measure(Rig(Path(folder)))
                text += report.table(rows)
    (RESULTS / "results.json").write_text(json.dumps(results))
    (RESULTS / "results.md").write_text(text)
    print(f"{text}These tables, their JSON and a chart are in {RESULTS}.")


main()
