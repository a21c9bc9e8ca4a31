"""Comparing versions with the minimum."""

from hypothesis import given
from hypothesis import strategies as st

from ebph.minimum import MINIMUM, shortfall


@given(st.sampled_from(list(MINIMUM)), st.integers(0, 20), st.integers(0, 120), st.text())
def test_versions_compare_by_number_whatever_follows(name, major, minor, rest):
    assert bool(shortfall(name, f"{major}.{minor}-{rest}")) == ((major, minor) < MINIMUM[name])
    assert not shortfall(name, f"unknown{rest}")
