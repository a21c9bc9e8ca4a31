"""The trial of profiles: what the order of calls alone finds, and how often it is wrong."""

import random
import time

from bench.services.nginx import Nginx
from bench.services.postgres import Postgres
from bench.services.redis import Redis
from bench.services.service import Service
from bench.trial.site import APART_SECONDS, Options, Row, Site, Tables, say

SERVICES = Nginx, Redis, Postgres
MINUTES = 60
# Minutes stand in for the default week. Both signals run, and their incidents are told apart.
SETTINGS: dict[str, object] = {
    "normal_wait": "4m",
    "normal_factor": 1.5,
    "settle_on": "steps",
    "detectors": "combined",
    "baselines": False,
}


class _Trial:
    """One service: training until it is normal, a test under another seed, and the stand-ins."""

    def __init__(self, site: Site, service: Service, options: Options) -> None:
        self._site = site
        self._service = service
        self._options = options
        self._deadline = time.monotonic() + 60 * options.minutes
        self._key = site.rig.ask("inspect", path=service.program)["key"]
        self.row: Row = {"service": service.name}
        self.false: list[Row] = []

    def _profile(self) -> Row:
        rows: list[Row] = self._site.rig.ask("profiles")
        return next(row for row in rows if row["key"] == self._key)

    def _incidents(self) -> dict[int, Row]:
        return {
            row["id"]: row for row in self._site.rig.ask("incidents") if row["key"] == self._key
        }

    def _findings_since(self, before: dict[int, Row]) -> list[Row]:
        """The incidents that began or came again, each with only what has been added to it."""
        sums = "count", "anomalies", "rare_calls"
        added = [
            row | {name: row[name] - before.get(number, {}).get(name, 0) for name in sums}
            for number, row in self._incidents().items()
        ]
        return [row for row in added if row["count"]]

    def _goes_on(self) -> bool:
        return time.monotonic() < self._deadline and not self._site.abandoned.is_set()

    def load(self) -> None:
        """Train, and then test."""
        self._train()
        self._test()

    def try_stand_ins(self) -> list[Row]:
        """What came of each stand-in."""
        rows = []
        for name, action in self._service.detours.items():
            if self._site.abandoned.wait(APART_SECONDS):
                break
            before = self._incidents()
            action()
            time.sleep(2)  # some act at their next timer
            found = self._findings_since(before)
            rows.append(
                {
                    "stand-in": f"{self._service.name} {name}",
                    "incident": found[0]["severity"] if found else "none",
                    "reason": found[0]["reason"] if found else "",
                }
            )
        return rows

    def _train(self) -> None:
        rng, began = random.Random(self._options.seed), time.monotonic()
        while (profile := self._profile())["status"] != "normal" and self._goes_on():
            self._service.step(rng)
        minutes = f"{(time.monotonic() - began) / 60:.1f}"
        self.row["minutes to normal"] = minutes if profile["status"] == "normal" else "never"
        self.row["M calls trained"] = round(profile["count"] / 1e6, 1)
        say(str(self.row))

    def _test(self) -> None:
        """Count false incidents, over only those calls that a normal profile checked."""
        rng, earlier, checked = random.Random(self._options.seed + 1), self._incidents(), 0
        first = before = self._profile()
        while checked < self._options.calls and self._goes_on():
            self._service.step(rng)
            after = self._profile()
            if before["status"] == after["status"] == "normal":
                checked += after["count"] - before["count"]
            before = after
        self.false = self._findings_since(earlier)
        self.row |= {
            "M calls checked": round(checked / 1e6, 1),
            "anomalies": before["anomalies"] - first["anomalies"],
            "false incidents": sum(bool(row["anomalies"]) for row in self.false),
            "with rare calls": sum(bool(row["rare_calls"]) for row in self.false),
            "findings in them": sum(row["count"] for row in self.false),
            "status": before["status"],
        }
        say(str(self.row))


def measure(site: Site, options: Options) -> Tables:
    """Train and test all services, and try the stand-ins once none is under load."""
    trials = {service: _Trial(site, service, options) for service in site.services}
    site.for_each(lambda service: trials[service].load())
    stand_ins = site.for_each(lambda service: trials[service].try_stand_ins())
    columns = "severity", "count", "anomalies", "rare_calls", "reason"
    return {
        "services": [trial.row for trial in trials.values()],
        "false_incidents": [
            {name: row[name] for name in columns}
            for trial in trials.values()
            for row in trial.false
        ],
        "stand_ins": [row for rows in stand_ins for row in rows],
    }
