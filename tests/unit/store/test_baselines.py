"""Baselines in files."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.model.baselines.access import KINDS, Access
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.departures import MAX_DEPARTURES
from ebph.model.baselines.fields import most_entries
from ebph.model.state import Response
from ebph.store.baselines import decode, encode
from ebph.store.reading import DamagedError
from ebph.store.seal import seal
from tests.accesses import covers, histories, taught, write

FORMAT_1 = (Path(__file__).parents[1] / "formats/baseline-1").read_bytes()


@settings(max_examples=30)
@given(histories, histories)
def test_a_baseline_comes_back_as_it_was_and_reports_nothing_twice(history, later):
    baseline = taught(history)
    for access in later:
        baseline.judge(access, 3.25)
    back = decode(encode(baseline))
    assert back.to_fields() == baseline.to_fields()
    assert all(back.judge(access, 4.0).outcome != "new" for access in history + later)


def test_any_name_comes_back():
    name = "/srv/\udc80😀,[{%2c%u0041\\%\n"
    baseline = Baseline(name, "tree", 0.0)
    baseline.judge(write(name), 1.0)
    assert decode(encode(baseline)).to_fields() == baseline.to_fields()


def test_a_file_of_format_1_opens():
    baseline = decode(FORMAT_1)
    assert (baseline.name, baseline.response) == ("wiki.service", Response.AUDIT)
    assert (baseline.status("run"), baseline.status("read")) == ("locked", "open")
    assert covers(baseline, write("/srv/wiki/images/f/f0/b.jpg"))
    assert covers(baseline, write("/tmp/phpabcdef"))
    assert covers(baseline, write("/etc/cron.d/wiki"))
    assert [(it.object, it.incident) for it in baseline.departures] == [("/usr/bin/dash", 3)]


def test_the_fullest_baseline_fits_a_seal():
    fields = taught([]).to_fields()
    for kind in KINDS:
        rows = [[f"/,{n}", 1.0, 1.0, "0000002a", ""] for n in range(most_entries(kind))]
        fields["kinds"][kind]["entries"] = rows
        facts = [0, 0, 0, "", 1.0, 1.0, 1, None, True]
        fields["departures"] += [[kind, f"x,{n}", *facts] for n in range(MAX_DEPARTURES)]
    assert len([*decode(encode(Baseline.from_fields(fields))).departures]) == 7 * MAX_DEPARTURES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (FORMAT_1[:-9], "checksum"),
        (FORMAT_1.replace(b"baseline 1", b"baseline 2"), "format 2"),
        (seal("baseline", 1, {}), "field name"),
        (seal("baseline", 1, {"name": [[[[[[[[]]]]]]]]}), "not a text"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_damage_is_named(content, cause):
    with pytest.raises(DamagedError, match=cause):
        decode(content)


def places_in(value):
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    for key in keys:
        yield value, key
        yield from places_in(value[key])


ODD = [None, True, -1, 1 << 63, 1e300, "", "/", "*", "/**/*", "open", "learning", [], [[]], {}]


@settings(max_examples=200)
@given(st.integers(0, 1 << 16), st.sampled_from(ODD))
def test_any_field_is_refused_or_gives_a_baseline_that_works(where, value):
    fields = json.loads(FORMAT_1.splitlines()[1])
    places = list(places_in(fields))
    holder, key = places[where % len(places)]
    holder[key] = value
    try:
        baseline = decode(seal("baseline", 1, fields))
    except DamagedError as error:
        assert "is not valid" in str(error)
        return
    baseline.tolerize(5.0)
    baseline.merge(decode(FORMAT_1))
    for kind in KINDS:
        baseline.judge(Access(kind, "/srv/a"), 5.0)
        assert baseline.waits_for(kind, 6.0, 10).endswith(".")
    baseline.advance(6.0, 10, alive=1, starts=1)
    assert decode(encode(baseline)).entries() == baseline.entries()
