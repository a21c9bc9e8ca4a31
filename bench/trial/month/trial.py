"""The settings of the month's trial, its run and its tables."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from bench.trial.guest.machine import records, run_trial
from bench.trial.month.recipe import RECIPE
from bench.trial.month.records import Outcome, Raised
from bench.trial.site import Options, Row, Tables
from ebph.model.workloads import logins

MINUTES = 120
# The first stands in for the default day, and the second for the week.
SETTINGS: dict[str, object] = {"baseline_wait": "2m", "normal_wait": "3m"}


def _is_act_in_login(raised: Raised) -> bool:
    return bool(raised["acts"]) and (raised["workload"] or "").startswith(logins.PREFIX)


def _in_logins(outcomes: list[Outcome]) -> list[Row]:
    """How many incidents each user raised for each class of sensitive act."""
    raised = [it for outcome in outcomes for it in outcome["raised"] if _is_act_in_login(it)]
    counts = Counter((it["workload"], act) for it in raised for act in it["acts"])
    return [{"login": name, "class": act, "incidents": n} for (name, act), n in counts.items()]


def _while_learning(outcomes: list[Outcome]) -> list[Row]:
    """How many incidents each service raised before all were watched."""
    raised = [
        it for outcome in outcomes if outcome["group"] == "learning" for it in outcome["raised"]
    ]
    counts = Counter(it["workload"] for it in raised)
    return [{"while learning": name, "incidents": count} for name, count in counts.items()]


def _without_logins(outcome: Outcome) -> Outcome:
    return {**outcome, "raised": [it for it in outcome["raised"] if not _is_act_in_login(it)]}


def _worst(outcome: Outcome) -> str:
    severities = {it["severity"] for it in outcome["raised"]}
    return next((it for it in ("high", "medium") if it in severities), "none")


def _totals(outcomes: list[Outcome]) -> list[Row]:
    """A row for each group of legitimate acts in each round."""
    raised = {(it["act"], it["round"]) for it in outcomes if it["raised"]}
    rows = []
    for key in dict.fromkeys((it["group"], it["round"]) for it in outcomes):
        own = [it for it in outcomes if (it["group"], it["round"]) == key]
        again = [it for it in own if it["raised"] and (it["act"], it["round"] - 1) in raised]
        worst = list(map(_worst, own))
        rows.append(
            {
                "group": key[0],
                "round": key[1] or "-",
                "acts": len(own),
                "high": worst.count("high"),
                "medium": worst.count("medium"),
                "again after accept": len(again),
            }
        )
    return rows


def measure(settings: Mapping[str, object], options: Options, results: Path) -> Tables:
    """Run the guest through learning, a reboot, the rounds of acts and the stand-ins."""
    run_trial(RECIPE, settings, options, results)
    outcomes: list[Outcome] = records(results / "outcomes.jsonl")
    acts = [it for it in outcomes if it["group"] != "stand-in"]
    of_services = list(map(_without_logins, acts))
    return {
        "totals": _totals(of_services),
        "while learning": _while_learning(of_services),
        "logins": _in_logins(acts),
        "false alarms": [
            {
                "group": it["group"],
                "round": it["round"],
                "act": it["act"],
                "severity": raised["severity"],
                "reason": raised["reason"],
            }
            for it in of_services
            for raised in it["raised"]
        ],
        "stand-ins": [
            {"stand-in": it["act"], "named": _worst(it)}
            for it in outcomes
            if it["group"] == "stand-in"
        ],
        "failures": [
            {"act that failed": it["act"], "output": " ".join(failure.split())}
            for it in outcomes
            if (failure := it["failure"])
        ],
    }
