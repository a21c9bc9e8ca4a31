"""The settings of the trial of a whole host, and its run."""

from collections.abc import Mapping
from pathlib import Path

from bench.trial.guest.machine import records, run_trial
from bench.trial.host.recipe import RECIPE
from bench.trial.host.tables import tables
from bench.trial.site import Options, Tables

MINUTES = 60
# The first stands in for the default day, and spans a boot. The second stands in for the week.
SETTINGS: dict[str, object] = {"baseline_wait": "3m", "normal_wait": "4m"}


def measure(settings: Mapping[str, object], options: Options, results: Path) -> Tables:
    """Run the guest through training, the second round and the stand-ins."""
    run_trial(RECIPE, settings, options, results)
    return tables(records(results / "snapshots.jsonl"), records(results / "stand-ins.jsonl"))
