"""The trial of services: whether they are protected unaided, and how often ebpH is wrong."""

import json
import random
import time
from collections import Counter
from collections.abc import Callable

from bench.services.service import Chore, Service
from bench.trial import stand_ins
from bench.trial.site import APART_SECONDS, Options, Row, Site, Tables, say
from ebph.model.baselines.access import KINDS
from ebph.model.incident import SEVERITIES
from ebph.wire.counters import LOSSES

MINUTES = 24
# Minutes stand in for the default day and week, so every chore comes several times in each.
SETTINGS: dict[str, object] = {"baseline_wait": "90s", "normal_wait": "3m"}
_OVERDUE_SECONDS = 20
_LEAST_CHECK_SECONDS = 90
_LONG_RUNNING_SECONDS = 5


class _Routine:
    """A service's chores, restarts among them: at random, but with none left out for long."""

    def __init__(self, service: Service, seed: int) -> None:
        self._service = service
        self._rng = random.Random(f"{service.name} {seed}")
        self._chores: list[Chore] = [*(chore for _, chore in service.chores), service.restart]
        self._weights = [*(weight for weight, _ in service.chores), 0]
        self._last_done = [time.monotonic()] * len(self._chores)
        self.times_done = [0] * len(self._chores)

    def step(self) -> None:
        """Do one chore, and pause."""
        numbers = range(len(self._chores))
        number = min(numbers, key=self._last_done.__getitem__)
        if time.monotonic() - self._last_done[number] < _OVERDUE_SECONDS:
            number = self._rng.choices(numbers, self._weights)[0]
        self._last_done[number] = time.monotonic()
        self.times_done[number] += 1
        self._service.do(self._chores[number], self._rng)
        time.sleep(self._rng.random())


def _load(site: Site, seed: int, is_over: Callable[[], bool]) -> list[_Routine]:
    """Keep all services at their chores until a condition holds."""

    def work(service: Service) -> _Routine:
        routine = _Routine(service, seed)
        while not site.abandoned.is_set() and not is_over():
            routine.step()
        return routine

    return site.for_each(work)


def _statuses(site: Site) -> dict[Service, dict[str, str]]:
    """For each service, the status of each kind of access."""
    baselines = {row["name"]: row["baseline"] for row in site.rig.ask("workloads")}
    unseen: dict[str, str] = dict.fromkeys(KINDS, "learning")
    return {service: baselines.get(service.workload) or unseen for service in site.services}


def _profiles(site: Site) -> dict[Service, Row]:
    """For each service that has run, the profile of its program that has seen the most calls."""
    rows = sorted(site.rig.ask("profiles"), key=lambda row: row["count"])
    by_path = {row["path"]: row for row in rows}
    return {it: by_path[it.executable] for it in site.services if it.executable in by_path}


def _train(site: Site, seed: int, deadline: float) -> dict[tuple[Service, str], float]:
    """The minutes after which each baseline had no kind learning, and each profile was normal."""
    began, minutes = time.monotonic(), dict[tuple[Service, str], float]()

    def is_over() -> bool:
        ready = [
            (it, "baseline")
            for it, its in _statuses(site).items()
            if "learning" not in its.values()
        ]
        ready += [
            (it, "profile") for it, row in _profiles(site).items() if row["status"] == "normal"
        ]
        for service, what in ready:
            if (service, what) not in minutes:
                minutes[service, what] = round((time.monotonic() - began) / 60, 1)
                say(f"the {what} of {service.name} has settled")
        return len(ready) == 2 * len(site.services) or time.monotonic() > deadline

    _load(site, seed, is_over)
    return minutes


def _check(site: Site, options: Options, deadline: float) -> tuple[int, list[_Routine]]:
    """Load under a fresh seed: how many calls it made, and what was done."""
    began, first = time.monotonic(), site.rig.client.status()["syscalls"]

    def calls() -> int:
        return site.rig.client.status()["syscalls"] - first

    def is_over() -> bool:
        now = time.monotonic()
        return now > deadline or (now > began + _LEAST_CHECK_SECONDS and calls() >= options.calls)

    routines = _load(site, options.seed + 1, is_over)
    return calls(), routines


def _coverage(site: Site) -> str:
    """How many of the processes that outlast a pause have a profile or a baseline that checks."""
    earlier = {row["pid"] for row in site.rig.ask("processes")}
    site.abandoned.wait(_LONG_RUNNING_SECONDS)
    lasting = [row for row in site.rig.ask("processes") if row["pid"] in earlier]
    workloads = site.rig.ask("workloads")
    watching = {row["name"] for row in workloads if "watching" in row["baseline"].values()}
    checked = sum(row["status"] == "normal" or row["workload"] in watching for row in lasting)
    return f"{checked} of {len(lasting)}"


def _keep_baselines(site: Site) -> dict[str, int]:
    """Write every baseline beside the results, and return how many entries each has."""
    names = [row["name"] for row in site.rig.ask("workloads")]
    baselines = {name: site.rig.ask("baseline", name=name) for name in names}
    (site.results / "baselines.json").write_text(json.dumps(baselines, indent=1))
    return {name: len(baseline["entries"]) for name, baseline in baselines.items()}


def _summary(site: Site, false: list[Row], trained: float, tried: list[Row]) -> Row:
    checked = Counter(row["severity"] for row in false if row["last_time"] >= trained)
    lows = Counter(row["path"] for row in false if row["severity"] == "low")
    counters = site.rig.client.status()["counters"]

    def named(rows: list[Row]) -> str:
        return f"{sum(row['named'] == 'yes' for row in rows)} of {len(rows)}"

    return {
        **{f"false {severity}": checked[severity] for severity in SEVERITIES},
        "false in training": len(false) - checked.total(),
        "most low for a program": max(lows.values(), default=0),
        "named in quiet": named([row for row in tried if not row["noise"]]),
        "named amid noise": named([row for row in tried if row["noise"]]),
        "losses by the end": ", ".join(f"{counters[it]} {it}" for it in LOSSES if counters[it]),
    }


def measure(site: Site, options: Options) -> Tables:
    """Train until nothing is learning, check under a fresh seed, and try the stand-ins."""
    seconds = 60 * options.minutes
    deadline = time.monotonic() + seconds
    minutes = _train(site, options.seed, deadline - seconds / 3)
    statuses, before, trained = _statuses(site), _profiles(site), time.time()
    say("checking")
    calls, routines = _check(site, options, deadline)
    load = {
        "M calls checked": round(calls / 1e6, 1),
        "in minutes": round((time.time() - trained) / 60, 1),
    }
    coverage = {"long-running processes checked": _coverage(site)}
    site.abandoned.wait(APART_SECONDS)
    false, entries, after = site.rig.ask("incidents"), _keep_baselines(site), _profiles(site)
    say("trying the stand-ins")
    tried = site.for_each(lambda it: stand_ins.try_in_quiet(site, it, options.seed))
    tried += site.for_each(
        lambda it: stand_ins.try_amid_noise(site, it, after[it]["key"], options.seed)
    )
    rows = [row for of_service in tried for row in of_service]
    return {
        "summary": [load | coverage | _summary(site, false, trained, rows)],
        "services": [
            {
                "service": service.name,
                "minutes to watching": minutes.get((service, "baseline"), "never"),
                "open": ", ".join(kind for kind in KINDS if statuses[service][kind] == "open"),
                "entries": entries.get(service.workload, 0),
                "minutes to normal": minutes.get((service, "profile"), "never"),
                "profile at the end": after[service]["status"],
                "M calls checked": round(
                    (after[service]["count"] - before[service]["count"]) / 1e6, 2
                ),
                "anomalies": after[service]["anomalies"] - before[service]["anomalies"],
                "chores checked": sum(routine.times_done),
                "the rarest": min(routine.times_done),
                "failed": service.failed_chores,
            }
            for service, routine in zip(site.services, routines, strict=True)
        ],
        "false_incidents": [
            {
                "false in": "check" if row["last_time"] >= trained else "training",
                **{name: row[name] for name in ("severity", "count", "reason")},
            }
            for row in false
        ],
        "stand_ins": rows,
    }
