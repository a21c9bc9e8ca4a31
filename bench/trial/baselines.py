"""The trial of baselines: whether they settle, stay quiet, and name each stand-in's object."""

import json
import random
import re
import time
from collections.abc import Callable

from bench import services
from bench.services.service import Chore, Service, StandIn
from bench.trial.site import APART_SECONDS, Options, Row, Site, Tables, say
from ebph.model.baselines.access import KINDS
from ebph.wire.counters import LOSSES

SERVICES = services.SERVICES
MINUTES = 12
# A minute and a half stands in for the default day, so every chore comes several times in it.
SETTINGS: dict[str, object] = {"baseline_wait": "90s"}
_OVERDUE_SECONDS = 20
_LEAST_CHECK_SECONDS = 90
_PROMPT_SECONDS = 2
_SEVERITIES = "low", "medium", "high"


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


def _train(site: Site, seed: int, deadline: float) -> dict[Service, float]:
    """The minutes after which each service that settled had no kind left learning."""
    began, minutes = time.monotonic(), dict[Service, float]()

    def is_over() -> bool:
        for service, statuses in _statuses(site).items():
            if service not in minutes and "learning" not in statuses.values():
                minutes[service] = round((time.monotonic() - began) / 60, 1)
                say(f"{service.name} has settled")
        return len(minutes) == len(site.services) or time.monotonic() > deadline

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


def _incidents(site: Site, since: float) -> list[Row]:
    """The incidents from baselines that began or went on after a time."""
    rows = site.rig.ask("incidents")
    return [row for row in rows if row["accesses"] and row["last_time"] >= since]


def _gravest(site: Site, service: Service, stand_in: StandIn, since: float) -> Row | None:
    """The gravest of the incidents that name a stand-in's object, in its workload or a login."""
    name = re.compile(re.escape(str(stand_in.target)) + r"(?![\w/]|\.\w)")
    others = [each.workload for each in site.services if each is not service]
    found = [
        row
        for row in site.rig.ask("incidents")
        if row["last_time"] >= since
        and row["workload"] not in others
        and any(map(name.search, [row["reason"], *(each["object"] for each in row["accesses"])]))
    ]
    return max(found, key=lambda row: _SEVERITIES.index(row["severity"]), default=None)


def _try_stand_ins(site: Site, service: Service) -> list[Row]:
    """What came of each stand-in. The daemon is not asked sooner, since asking hurries it."""
    rows = []
    for stand_in in service.stand_ins:
        began = time.time()
        stand_in.perform()
        time.sleep(max(0, began + _PROMPT_SECONDS - time.time()))
        prompt = _gravest(site, service, stand_in, began)
        in_time = time.time() - began < _PROMPT_SECONDS + 0.25
        if site.abandoned.wait(APART_SECONDS - _PROMPT_SECONDS + 1):
            break
        found = prompt or _gravest(site, service, stand_in, began)
        rows.append(
            {
                "stand-in": f"{service.name} {stand_in.act}",
                "caught": "yes" if prompt and in_time and prompt["severity"] != "low" else "no",
                "incident": found["severity"] if found else "none",
                "reason": found["reason"] if found else f"(nothing names {stand_in.target})",
            }
        )
    return rows


def _keep_baselines(site: Site) -> dict[str, int]:
    """Write every baseline beside the results, and return how many entries each has."""
    names = [row["name"] for row in site.rig.ask("workloads")]
    baselines = {name: site.rig.ask("baseline", name=name) for name in names}
    (site.results / "baselines.json").write_text(json.dumps(baselines, indent=1))
    return {name: len(baseline["entries"]) for name, baseline in baselines.items()}


def measure(site: Site, options: Options) -> Tables:
    """Train until no kind is learning, check under a fresh seed, and try the stand-ins."""
    began, seconds = time.time(), 60 * options.minutes
    deadline = time.monotonic() + seconds
    minutes = _train(site, options.seed, deadline - seconds / 3)
    statuses, trained = _statuses(site), time.time()
    say("checking")
    calls, routines = _check(site, options, deadline)
    check_minutes = round((time.time() - trained) / 60, 1)
    site.abandoned.wait(APART_SECONDS)
    false, entries = _incidents(site, began), _keep_baselines(site)
    say("trying the stand-ins")
    tried = [row for rows in site.for_each(lambda it: _try_stand_ins(site, it)) for row in rows]
    checked = [row["severity"] for row in false if row["last_time"] >= trained]
    counters = site.rig.client.status()["counters"]
    summary = {
        "M calls checked": round(calls / 1e6, 1),
        "in minutes": check_minutes,
        **{f"false {severity}": checked.count(severity) for severity in _SEVERITIES},
        "false in training": len(false) - len(checked),
        "stand-ins caught": f"{sum(row['caught'] == 'yes' for row in tried)} of {len(tried)}",
        "losses": ", ".join(f"{counters[it]} {it}" for it in LOSSES if counters[it]) or "none",
    }
    return {
        "summary": [summary],
        "services": [
            {
                "service": service.name,
                "minutes to settle": minutes.get(service, "never"),
                **{kind: statuses[service][kind] for kind in KINDS},
                "entries": entries.get(service.workload, 0),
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
        "stand_ins": tried,
    }
