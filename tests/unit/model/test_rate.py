"""Shares of a rate, and the reserve that a flood cannot empty for others."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebph.kernel.layout import Header
from ebph.model import rate
from ebph.model.calls import code_of
from ebph.model.findings.severity import of_call
from ebph.model.grouping import END_AFTER_QUIET, SECOND
from ebph.model.incident import SENSITIVE_CALLS
from ebph.model.rate import Buckets, Limit, Reserve, shared_limits, sign_of
from tests.harness import HOME
from tests.incidents import KNOWN, flagged, source
from tests.unit.model.test_eviction import FLOODS

calls = st.builds(
    flagged,
    st.sampled_from(["read", "mmap", "getpid", "connect"]),
    st.sampled_from(["write", "mmap"]),
    missing=st.integers(1, 3),
    lfc=st.integers(0, 20),
)

SOCKET, PTRACE = (rate.sign_of_new_call(code_of(name)) for name in ("socket", "ptrace"))


def test_the_kernel_side_has_the_same_numbers():
    text = "".join((HOME / "bpf/report" / name).read_text() for name in ("reserve.h", "findings.h"))
    shared = "SIGN_", "BURST_", "RESERVE_"
    ours = {name: it for name, it in vars(rate).items() if name.startswith(shared)}
    assert Header(text).constants == ours


@given(calls)
def test_a_sign_tells_what_severity_its_anomaly_gives(call):
    sign = sign_of(call, KNOWN)
    level = (sign > rate.SIGN_BURST) + (sign >= rate.SIGN_SENSITIVE_CALL)
    assert of_call(call, source()) == ["low", "medium", "high"][level]


def test_each_sensitive_call_has_a_sign_of_its_own():
    signs = {rate.sign_of_new_call(code_of(name)) for name in SENSITIVE_CALLS}
    assert len(signs) == len(SENSITIVE_CALLS)


def test_a_process_draws_on_the_reserve_once_for_each_incident_that_it_may_have():
    reserve, times = Reserve(), [0, 1, END_AFTER_QUIET - 1, END_AFTER_QUIET]
    passed = [reserve.passes(time, SOCKET, pid=2, within_rate=False) for time in times]
    assert passed == [True, False, False, True]


def test_a_stream_of_new_processes_is_bounded_and_hides_no_other_sign():
    reserve, passed, seconds = Reserve(), 0, 5
    for number in range(1000 * seconds + 1):
        now = number * SECOND // 1000
        passed += reserve.passes(now, SOCKET, pid=number, within_rate=False)
    assert passed == rate.RESERVE_BURST + seconds * rate.RESERVE_RATE
    assert reserve.passes(now, PTRACE, pid=-1, within_rate=False)


@pytest.mark.parametrize("flood", FLOODS)
@given(st.integers(1, 100), st.integers(1, 10))
def test_a_flood_of_events_is_bounded_and_leaves_another_its_burst(flood, per_second, burst):
    buckets = Buckets()

    def passes(user, program):
        return buckets.take(0, shared_limits("kind", user, program, per_second, burst))

    assert burst <= sum(passes(*FLOODS[flood](number)) for number in range(100)) <= 2 * burst
    assert all(passes("root", "quiet") for _ in range(burst))


def test_buckets_that_are_full_again_are_forgotten():
    buckets = Buckets()
    assert all(buckets.take(time, [Limit(time, 10, 1)]) for time in range(5000))
    assert len(buckets) < 2000


@given(st.lists(st.integers(0, 3 * SECOND), min_size=1), st.integers(1, 10), st.integers(1, 5))
def test_a_bucket_passes_its_burst_and_then_no_more_than_its_rate(times, rate, burst):
    buckets, limit = Buckets(), Limit("name", SECOND // rate, burst)
    passed = [buckets.take(time, [limit]) for time in sorted(times)]
    assert all(passed[:burst])
    assert sum(passed) <= burst + (max(times) - min(times)) // (SECOND // rate)
