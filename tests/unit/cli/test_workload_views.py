"""Workloads and baselines as the commands print them."""

import os

from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.cli.baselines import print_baseline
from ebph.cli.ps import print_workloads
from ebph.model.baselines.access import KINDS
from ebph.wire.workloads import status_in_words

WATCHING = dict.fromkeys(KINDS, "watching")


def test_statuses_name_their_exceptions():
    assert status_in_words(WATCHING) == "watching"
    mixed = WATCHING | {"read": "open", "write": "learning", "connect": "learning"}
    assert status_in_words(mixed) == "watching; write, connect learning; read open"


def test_any_workloads_fit_80_columns(capsys, monkeypatch):
    monkeypatch.setitem(os.environ, "COLUMNS", "80")
    statuses = st.sampled_from(["learning", "watching", "open"])
    row = {
        "name": st.text(min_size=1) | st.just("/long" * 50),
        "kind": st.sampled_from(["container", "unit", "tree"]),
        "processes": st.integers(0, 1 << 22),
        "baseline": st.fixed_dictionaries(dict.fromkeys(KINDS, statuses)),
    }

    @settings(max_examples=50, derandomize=True, deadline=None)
    @given(st.lists(st.fixed_dictionaries(row), max_size=3))
    def check(rows):
        print_workloads(rows)
        lines = capsys.readouterr().out.splitlines()
        assert len(lines) == 1 + len(rows)
        assert all(len(line) <= 80 and line.isprintable() for line in lines)

    check()


def test_many_libraries_are_summed_up_and_a_stray_one_is_not(capsys):
    paths = [*(f"/usr/lib/lib{letter}.so" for letter in "abcdefghi"), "/tmp/stray.so"]
    baseline = {
        "name": "a.service",
        "kind": "unit",
        "processes": 1,
        "created": 0,
        "response": "off",
        "baseline": WATCHING | {"read": "open"},
        "entries": [{"kind": "load", "object": it, "first_use": 0, "last_use": 0} for it in paths],
        "waits_for": dict.fromkeys(KINDS, "It waits."),
        "departures": [],
    }
    print_baseline(baseline, every_library=False)
    short = capsys.readouterr().out
    for words in ("9 libraries in /usr/lib ", "/tmp/stray.so", "Reads: not checked", "Open: read."):
        assert words in short
    print_baseline(baseline, every_library=True)
    whole = capsys.readouterr().out
    assert all(path in whole for path in paths)
