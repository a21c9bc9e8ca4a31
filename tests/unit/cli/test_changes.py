"""How a report joins phases, and how a dry run sums up many incidents."""

import pytest

from ebph.cli.incidents.plans import lines_of
from ebph.cli.report.changes import in_order
from ebph.model.changes import phases
from ebph.wire.events import BOOT
from ebph.wire.triage import also_covered


def change(time, workload, cause, learnt=2):
    return {"time": time, "workload": workload, "deed": "did", "cause": cause, "learnt": learnt}


def test_a_reboot_is_one_change_and_so_is_a_restart():
    reboot = [change(0, "a", "stop"), change(90, "a", BOOT), change(95, "b", BOOT)]
    restart = [change(9000, "a", "stop"), change(9040, "a", "start"), change(9041, "b", "reload")]
    rows = in_order([*restart, change(50, "a", "which root added", 0), *reboot])
    assert [(it["workload"], it["cause"], it["learnt"]) for it in rows] == [
        ("b", "reload", 2),
        ("a", "stop and start", 4),
        ("2 workloads", "in a reboot", 6),
        ("a", "which root added", 0),
    ]
    assert BOOT == phases.BOOT


def test_the_dry_run_of_many_incidents_begins_with_a_summary_that_fits_a_screen():
    def incident(number):
        entries = [{"kind": "write", "object": f"/srv/{number}/*.db"}]
        profile = {
            "path": "/bin/a",
            "key": "1",
            "pairs": [["read", "write", [1, 2]]] * 50,
            "trigrams": 0,
        }
        return {
            "message": f"Would accept incident {number}",
            "severity": "high" if number == 59 else "medium",
            "reason": "why",
            "workload": f"w{number % 30}.service",
            "accesses": [{"kind": "write", "object": "/x"}],
            "entries": entries,
            "profiles": [profile],
        }

    result = {
        "incidents": list(map(incident, range(60))),
        "skipped": [],
        "dry_run": True,
        "message": "Would accept",
    }
    lines = list(lines_of(result))
    summary = lines[: lines.index("")]
    assert len(summary) <= 23
    assert max(map(len, summary)) <= 80
    assert summary[1] == "In all: 1 high, 59 medium; 60 entries (60 with a *), 6,000 pairs"
    assert [it for it in lines if it.startswith("==")][:2] == [
        "== w29.service ==",
        "== w0.service ==",
    ]
    assert len(lines) < 500


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("/srv/a.txt", ""),
        ("/srv/**/*/", "any folder at any depth there"),
        ("/srv/* {private}", "any file with no extension in that folder, even a private one"),
        ("/home/{user}/key{n}.pem {guarded}", "the same for any user and any other number"),
        ("tcp 10.0.0.1:*", "any port"),
    ],
)
def test_what_else_a_pattern_lets_through(entry, words):
    assert also_covered(entry) == words
