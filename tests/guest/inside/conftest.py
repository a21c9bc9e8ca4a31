"""These tests change the whole machine, and watch all of it."""

import pytest

from tests.harness import IN_GUEST


@pytest.fixture(autouse=True, scope="session")
def only_in_a_guest():
    assert IN_GUEST, "these tests run only in a guest: see tests/guest/test_guests.py"
