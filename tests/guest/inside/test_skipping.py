"""On a kernel that preempts programs: what tests/live/test_preemption.py guards against is real."""

from tests.live.test_preemption import BUSY_CALLS, nap_beside_a_busy_process, start_with


def test_without_tracefs_calls_are_skipped_and_counted(own, program, record_testsuite_property):
    start_with(own, "tmpfs")
    napper, busy = nap_beside_a_busy_process(own, program)
    counters = own.status()["counters"]
    record_testsuite_property("skipped without tracefs", counters["hook_runs_skipped"])
    assert counters["hook_runs_skipped"] > 100
    assert counters["windows_cut"] > 10
    assert (napper["anomalies"], busy["anomalies"]) == (0, 0)
    assert "hook_runs_skipped" in [event["counter"] for event in own.events("warning")]


def test_as_installed_next_to_none_are(own, program, record_testsuite_property):
    """One can be, while the daemon is preempted within a look at a map."""
    own.start()
    nap_beside_a_busy_process(own, program)
    record_testsuite_property("skipped as installed", own.counter("hook_runs_skipped"))
    assert own.counter("hook_runs_skipped") <= BUSY_CALLS // 50_000
