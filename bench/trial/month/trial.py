"""The settings of the month's trial, its run and its tables."""

from collections.abc import Mapping
from pathlib import Path

from bench.trial.guest.machine import records, run_trial
from bench.trial.month.recipe import RECIPE
from bench.trial.month.records import Outcome
from bench.trial.site import Options, Row, Tables

MINUTES = 120
# The first stands in for the default day, and the second for the week.
SETTINGS: dict[str, object] = {"baseline_wait": "2m", "normal_wait": "3m"}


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
    return {
        "totals": _totals(acts),
        "false alarms": [
            {"group": it["group"], "round": it["round"], "act": it["act"], **raised}
            for it in acts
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
