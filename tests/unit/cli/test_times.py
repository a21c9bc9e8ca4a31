"""Durations and moments on a command line."""

import argparse
import contextlib
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebph.cli.times import length, moment, since
from ebph.text import duration, local_time

NOW = time.mktime((2026, 12, 25, 12, 0, 0, 0, 0, -1))
seeded = settings(max_examples=300, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("90m", "2026-12-25 10:30:00"),
        (" 1D12h ", "2026-12-24 00:00:00"),
        ("9:05", "2026-12-25 09:05:00"),
        ("14:30:07", "2026-12-24 14:30:07"),
        ("today", "2026-12-25 00:00:00"),
        ("yesterday", "2026-12-24 00:00:00"),
        ("2026-12-01", "2026-12-01 00:00:00"),
        ("2026-12-01T08:15", "2026-12-01 08:15:00"),
    ],
)
def test_the_forms_of_a_moment(text, meant):
    assert local_time(moment(text, NOW)) == meant


@pytest.mark.parametrize("text", ["", "5", "-1h", "nan", "inf", "25:00", "2026-13-01", "9999w"])
def test_what_is_no_moment_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="such as 2h"):
        since(text)


@seeded
@given(st.integers(1, 10**8))
def test_what_ebph_prints_is_read_back(seconds):
    assert moment(duration(seconds), NOW) == NOW - seconds
    assert length(duration(seconds), 10**8) == seconds
    assert local_time(moment(local_time(NOW - seconds), NOW)) == local_time(NOW - seconds)


@seeded
@given(st.text() | st.text("0123456789-:T +Zdhms.") | st.datetimes().map(str))
def test_any_text_is_a_time_or_a_usage_error(text):
    with contextlib.suppress(argparse.ArgumentTypeError):
        assert 0 <= since(text) < 1 << 38
