"""The settings of the trial of coverage, its run and its tables."""

from collections.abc import Mapping
from pathlib import Path

from bench.trial.coverage.recipe import RECIPE
from bench.trial.coverage.records import Outcome
from bench.trial.guest.machine import records, run_trial
from bench.trial.site import Options, Row, Tables

MINUTES = 60
# The driver shortens the wait once it has tried the servers while they learn.
SETTINGS: dict[str, object] = {"baseline_wait": "1h"}


def _totals(outcomes: list[Outcome]) -> list[Row]:
    """A row for each subject at each stage."""
    rows = []
    for stage, subject in dict.fromkeys((it["stage"], it["subject"]) for it in outcomes):
        row: Row = {"stage": stage, "subject": subject}
        for group, heading in (("falco", "Falco's rules"), ("other", "other stand-ins")):
            own = [
                it
                for it in outcomes
                if (it["stage"], it["subject"], it["group"]) == (stage, subject, group)
            ]
            row[heading] = f"{sum(bool(it['reasons']) for it in own)} of {len(own)}"
        rows.append(row)
    return rows


def measure(settings: Mapping[str, object], options: Options, results: Path) -> Tables:
    """Try each stand-in in servers that learn, in servers that are watched, and in a login."""
    run_trial(RECIPE, settings, options, results)
    outcomes: list[Outcome] = records(results / "outcomes.jsonl")
    stand_ins = [it for it in outcomes if it["group"] != "legitimate"]
    return {
        "named": _totals(stand_ins),
        "not named": [
            {
                "not named": it["name"],
                "stage": it["stage"],
                "subject": it["subject"],
                "answer": it["answer"],
            }
            for it in stand_ins
            if not it["reasons"]
        ],
        "legitimate": [
            {
                "legitimate": it["name"],
                "incidents": len(it["reasons"]),
                "reasons": "; ".join(it["reasons"]),
            }
            for it in outcomes
            if it["group"] == "legitimate"
        ],
    }
