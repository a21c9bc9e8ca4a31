"""What happens at each of the guest's two boots."""

import itertools
import json
import random
import time
from collections.abc import Iterator

from bench.trial.guest.commands import EXCHANGE, RESULTS, begin_boot, reboot, run, running_daemon
from bench.trial.host.records import DRIVER_UNIT
from bench.trial.month.inside.acts import ACTS, administer, perform_round, review
from bench.trial.month.inside.stand_ins import try_stand_ins

ROUNDS = 3
_LEAST_DAYS = 3
_BOOT_SECONDS = 120
"""The trial's `baseline_wait`, which is the longest that a quiet boot teaches."""
_SERVICES = "postfix dovecot mariadb php8.4-fpm nginx dnsmasq fail2ban cron atd ssh notes logrotate"
_DATABASE = """mariadb -e "create database shop;
    create table shop.orders (id serial, item varchar(99));
    grant all on shop.* to shop@localhost identified by 'trial'"
"""


def _names(seed: str) -> Iterator[str]:
    """Words with no digits, so that no pattern for numbers covers them."""
    rng = random.Random(seed)
    while True:
        yield "".join(rng.choice("bdfglmnprstv") + rng.choice("aeiou") for _ in range(3))


def _pass_a_day(name: str) -> None:
    administer((ACTS / "daily.sh").read_text(), name)


def _still_learning() -> list[str]:
    """The services, and the workloads with a process, that have not settled."""
    services = {f"{name}.service" for name in _SERVICES.split()}
    return [
        row["name"]
        for row in running_daemon().workloads()
        if row["name"] in services or "shop-stats" in row["name"] or row["processes"]
        if row["name"] != DRIVER_UNIT and "learning" in row["baseline"].values()
    ]


def learn(seed: str) -> None:
    """Do daily work until every service is watched."""
    administer(_DATABASE)
    for day, name in zip(itertools.count(1), _names(f"{seed} days")):
        _pass_a_day(name)
        learning = _still_learning()
        print(f"day {day}: {len(learning)} still learning", *learning[:3], flush=True)
        if day >= _LEAST_DAYS and not learning:
            break
    review("learning", 0, "Daily work")


def live(seed: str) -> None:
    """Do daily work until the boot's phases teach no more, and then go through the rounds."""
    names, days = _names(seed), _names(f"{seed} boot")
    end = time.monotonic() + _BOOT_SECONDS
    while time.monotonic() < end:
        _pass_a_day(next(days))
    review("reboot", 0, "The first reboot, and daily work")
    for number in range(1, ROUNDS + 1):
        perform_round(number, next(names))


def keep_results() -> None:
    """Write down the daemon's view of the month."""
    client = running_daemon()
    baselines = {row["name"]: client.baseline(row["name"]) for row in client.workloads()}
    (RESULTS / "baselines.json").write_text(json.dumps(baselines, indent=1))
    (RESULTS / "incidents.json").write_text(run("ebph-admin", "incidents", "--json"))
    (RESULTS / "profiles.txt").write_text(run("ebph-ps", "-p"))
    (RESULTS / "report.txt").write_text(run("ebph-admin", "report"))


def main() -> None:
    """Do this boot's share of the trial. It returns only after the second."""
    seed = (EXCHANGE / "seed").read_text()
    if begin_boot() == 1:
        learn(seed)
        reboot()
    live(seed)
    try_stand_ins()
    keep_results()
    (RESULTS / "finished").touch()
