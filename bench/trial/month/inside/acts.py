"""Performs legitimate acts as the administrator, and accepts whatever they raise."""

import json
import shlex
import time
import tomllib
from pathlib import Path

from bench.trial.guest.commands import RESULTS, log_in, run, running_daemon
from bench.trial.host.records import DRIVER_PROGRAMS, DRIVER_UNIT
from bench.trial.month.records import Group, Outcome
from ebph.wire.replies import Incident

ACTS = Path(__file__).parent.with_name("acts")
REPORTING_SECONDS = 3
"""An incident is out within 2 seconds of its first finding."""


def administer(script: str, name: str = "", port: int = 0) -> None:
    """Run a script as root, in a login."""
    text = f"NAME={name} PORT={port}\n{(ACTS / 'prelude.sh').read_text()}{script}"
    log_in(f"sudo bash -c {shlex.quote(text)}")


def open_incidents() -> list[Incident]:
    """The open incidents above `low`, apart from the driver's own."""
    return [
        row
        for row in running_daemon().incidents()
        if row["state"] == "open" and row["severity"] != "low"
        if row["unit"] != DRIVER_UNIT and row["path"] not in DRIVER_PROGRAMS
    ]


def write_down(
    group: Group, number: int, act: str, incidents: list[Incident], failure: str | None = None
) -> None:
    """Add an outcome to the results."""
    if run("systemctl", "show", "--value", "--property=NRestarts", "ebphd").strip() != "0":
        raise RuntimeError("the daemon has failed, so the trial is void")
    outcome: Outcome = {
        "group": group,
        "round": number,
        "act": act,
        "raised": [
            {
                "severity": it["severity"],
                "reason": it["reason"],
                "workload": it["workload"],
                "acts": sorted({x["act"] for x in it["accesses"] if "act" in x}),
            }
            for it in incidents
        ],
        "failure": failure,
    }
    with open(RESULTS / "outcomes.jsonl", "a") as file:
        print(json.dumps(outcome), file=file)
    said = "FAILED" if failure else " ".join(it["severity"] for it in incidents) or "nothing"
    print(f"{group} {number}, {act}: {said}", flush=True)


def review(group: Group, number: int, act: str, failure: str | None = None) -> None:
    """Write down what an act raised, and accept it."""
    time.sleep(REPORTING_SECONDS)
    incidents = open_incidents()
    write_down(group, number, act, incidents, failure)
    if incidents:
        running_daemon().request("accept", ids=[it["id"] for it in incidents])


def _acts_of(group: Group) -> dict[str, str]:
    return tomllib.loads((ACTS / f"{group.replace(' ', '_')}.toml").read_text())


def perform_round(number: int, name: str) -> None:
    """Perform every act once, with a new name and new ports."""
    groups: tuple[Group, ...] = "developed", "held out"
    acts = [(group, act, script) for group in groups for act, script in _acts_of(group).items()]
    for place, (group, act, script) in enumerate(acts):
        try:
            administer(script, name, 9000 + 200 * number + place)
        except RuntimeError as error:
            review(group, number, act, str(error).rpartition(" failed: ")[2])
        else:
            review(group, number, act)
