"""`make trial`: false and true incidents on real services. Results land in build/trial/."""

import argparse
import json
import random
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench.report import table
from bench.rig import HOME, Rig, Shell, machine
from bench.services import Nginx, Postgres, Redis, Service
from ebph.model.grouping import END_AFTER_QUIET, SECOND
from ebph.settings.sources import parse_assignments

RESULTS = HOME / "build/trial"
# Minutes stand in for the default week. Both signals run, and their incidents are told apart.
SETTINGS = {
    "normal_wait": "4m",
    "normal_factor": 1.5,
    "settle_on": "steps",
    "detectors": "combined",
}
_APART_SECONDS = END_AFTER_QUIET // SECOND + 1


class Trial:
    """One service: training until it is normal, a test under another seed, and the stand-ins."""

    def __init__(self, rig: Rig, service: Service, arguments: argparse.Namespace) -> None:
        self._rig = rig
        self._service = service
        self._arguments = arguments
        self._deadline = time.monotonic() + 60 * arguments.minutes
        self._key = rig.ask("inspect", path=service.program)["key"]
        self.row: dict[str, Any] = {"service": service.name}
        self.false: list[dict[str, Any]] = []
        self.stand_ins: list[dict[str, Any]] = []

    def _profile(self) -> dict[str, Any]:
        rows: list[dict[str, Any]] = self._rig.ask("profiles")
        return next(row for row in rows if row["key"] == self._key)

    def _incidents(self, since: float) -> list[dict[str, Any]]:
        rows = self._rig.ask("incidents")
        return [row for row in rows if row["key"] == self._key and row["last_time"] >= since]

    def _say(self, text: str) -> None:
        print(f"{time.strftime('%X')} {self._service.name}: {text}", file=sys.stderr)

    def run(self, load_over: threading.Barrier) -> None:
        """Train, test, and then try the stand-ins once no service is under load."""
        try:
            self._train()
            self._test()
        finally:
            load_over.wait()
        for name, action in self._service.stand_ins.items():
            if not self._deadline:
                return
            time.sleep(_APART_SECONDS)
            began = time.time()
            action()
            time.sleep(2)  # some act at their next timer
            found = [row for row in self._incidents(began) if row["time"] >= began]
            self.stand_ins.append(
                {
                    "stand-in": f"{self._service.name} {name}",
                    "incident": found[0]["severity"] if found else "none",
                    "reason": found[0]["reason"] if found else "",
                }
            )

    def give_up(self) -> None:
        """Have `run` return soon."""
        self._deadline = 0

    def _train(self) -> None:
        rng, began = random.Random(self._arguments.seed), time.monotonic()
        while (profile := self._profile())[
            "status"
        ] != "normal" and time.monotonic() < self._deadline:
            self._service.step(rng)
        minutes = f"{(time.monotonic() - began) / 60:.1f}"
        self.row["minutes to normal"] = minutes if profile["status"] == "normal" else "never"
        self.row["M calls trained"] = round(profile["count"] / 1e6, 1)
        self._say(str(self.row))

    def _test(self) -> None:
        """Count false incidents, over only those calls that a normal profile checked."""
        rng, began, checked = random.Random(self._arguments.seed + 1), time.time(), 0
        first = before = self._profile()
        while checked < self._arguments.calls * 1e6 and time.monotonic() < self._deadline:
            self._service.step(rng)
            after = self._profile()
            if before["status"] == after["status"] == "normal":
                checked += after["count"] - before["count"]
            before = after
        self.false = self._incidents(began)
        self.row |= {
            "M calls checked": round(checked / 1e6, 1),
            "anomalies": before["anomalies"] - first["anomalies"],
            "false incidents": sum(bool(row["anomalies"]) for row in self.false),
            "with rare calls": sum(bool(row["rare_calls"]) for row in self.false),
            "status": before["status"],
        }
        self._say(str(self.row))


def main() -> None:
    """Run the field trial of `make trial`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=30)
    parser.add_argument("--calls", type=float, default=20, help="millions to check, per service")
    parser.add_argument("--minutes", type=float, default=60, help="the longest that load may last")
    parser.add_argument("--service", action="append", help="try only this service")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    settings = SETTINGS | parse_assignments(arguments.set)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ebph-trial-")))
        folder.chmod(0o755)
        rig, redis = Rig(folder), Redis(folder)
        services = [Nginx(folder), redis, Postgres(folder)]
        services = [each for each in services if each.name in (arguments.service or [each.name])]
        stack.enter_context(rig.daemon(**settings))
        stack.enter_context(Shell().background(redis.other_line))
        for service in services:
            service.pid = stack.enter_context(rig.inside.background(service.line))
            service.prepare()
        trials = [Trial(rig, service, arguments) for service in services]
        load_over = threading.Barrier(len(trials))
        with ThreadPoolExecutor() as pool:
            try:
                list(pool.map(lambda trial: trial.run(load_over), trials))
            finally:
                for trial in trials:
                    trial.give_up()
        shutil.copytree(rig.paths.logs, RESULTS, dirs_exist_ok=True)
    results = {
        "services": [trial.row for trial in trials],
        "false_incidents": [
            {name: row[name] for name in ("severity", "anomalies", "rare_calls", "reason")}
            for trial in trials
            for row in trial.false
        ],
        "stand_ins": [row for trial in trials for row in trial.stand_ins],
    }
    text = f"{machine()}; {settings}\n\n" + "".join(map(table, results.values()))
    (RESULTS / "results.json").write_text(json.dumps(results))
    (RESULTS / "results.md").write_text(text)
    print(f"{text}These tables and the daemon's logs are in {RESULTS}.")


if __name__ == "__main__":
    main()
