"""The calls that an intruder needs are listed in every spelling."""

import re

from ebph.model.calls import tables
from ebph.model.incident import SENSITIVE_CALLS

NAMES = {*tables.X86_64.split(), *tables.I386.split(), *tables.COMMON.split(), "x32"}


def family(name):
    """What `chown`, `lchown32` and `fchownat` have in common."""
    return re.sub(r"^[lf](?=ch|set|init)|(at)?\d*$", "", name)


def test_each_is_a_call():
    assert SENSITIVE_CALLS <= NAMES


def test_no_twin_is_left_out():
    families = set(map(family, SENSITIVE_CALLS))
    assert {name for name in NAMES if family(name) in families} == SENSITIVE_CALLS
