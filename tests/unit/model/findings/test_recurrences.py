"""Which pairs of bursts are absorbed."""

import pytest

from ebph.model.findings.recurrences import Recurrences
from ebph.model.profile import Rules
from tests.incidents import BUSY, WATCHED, feed, flagged, new_grouping

HELPER = WATCHED._replace(is_helper=True)


def absorbed_at(call, rules, **whose):
    """Which of ten processes, each with the same anomaly, have something absorbed."""
    grouping, recurrences = new_grouping(), Recurrences()
    incidents = (feed(grouping, call._replace(pid=10 + n), **whose) for n in range(10))
    return [n for n, it in enumerate(incidents) if recurrences.absorbed_after(it, rules)]


def test_a_pair_is_absorbed_once_it_has_come_more_often_than_the_limit():
    assert absorbed_at(flagged(lfc=20), Rules(anomaly_limit=5), trained=BUSY) == [5]


@pytest.mark.parametrize(
    ("call", "settle_on", "whose"),
    [
        (flagged(), "pairs", {}),
        (flagged(), "steps", {}),
        (flagged(), "auto", {"trained": 10}),
        (flagged(), "auto", {"is_locked": True}),
        (flagged("getpid"), "auto", {}),
        (flagged("connect"), "auto", {"around": HELPER}),
        (flagged(after="connect", missing=1), "auto", {}),
    ],
)
def test_no_other_pair_is_absorbed(call, settle_on, whose):
    rules = Rules(anomaly_limit=0, settle_on=settle_on)
    assert absorbed_at(call, rules, **{"trained": BUSY} | whose) == []
