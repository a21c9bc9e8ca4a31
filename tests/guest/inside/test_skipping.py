"""On a kernel that preempts programs: what the live tests of preemption guard against is real."""

import sys
from contextlib import contextmanager

from tests.harness import HOME, running
from tests.live.bpf.test_preemption import (
    BUSY_CALLS,
    ONE_CPU,
    nap_beside_a_busy_process,
    start_with,
)

PYTHON = sys.executable, "-c"
ASK_FOR_STATUS = """
import sys
from ebph.client import Client
print(Client(sys.argv[1]).status()["pid"], flush=True)
while True:
    Client(sys.argv[1]).status()
"""
READ_A_MAP = """
from ebph.kernel.loader.maps import Map, MapSpec, create_map
table = Map(create_map("large", MapSpec(2, 4, 1 << 20, 1, 0)), 1 << 20)
print(flush=True)
while True:
    table.get(bytes(4))
"""


@contextmanager
def looping(*command):
    """A command that prints a line once it is at work, and must still be so at the end."""
    with running(*command, cwd=HOME) as process:
        assert process.stdout.readline()
        yield
        assert process.poll() is None


def test_without_tracefs_calls_are_skipped_and_counted(own, program, record_testsuite_property):
    start_with(own, "tmpfs")
    napper, busy = nap_beside_a_busy_process(own, program)
    counters = own.status()["counters"]
    record_testsuite_property("skipped without tracefs", counters["hook_runs_skipped"])
    assert counters["hook_runs_skipped"] > 100
    assert counters["windows_cut"] > 10
    assert (napper["anomalies"], busy["anomalies"]) == (0, 0)
    assert "hook_runs_skipped" in [event["counter"] for event in own.events("warning")]


def test_as_installed_none_is_even_while_the_daemon_lists_threads(own, program):
    own.start(within=ONE_CPU)
    _, busy = nap_beside_a_busy_process(own, program, looping(*PYTHON, ASK_FOR_STATUS, own.root))
    assert (own.counter("hook_runs_skipped"), busy["anomalies"]) == (0, 0)
    assert busy["count"] > BUSY_CALLS


def test_another_tools_map_operations_cause_gaps_but_no_anomaly(own, program):
    own.start()
    napper, busy = nap_beside_a_busy_process(own, program, looping(*ONE_CPU, *PYTHON, READ_A_MAP))
    assert own.counter("hook_runs_skipped") > 0
    assert own.counter("windows_cut") > 0
    assert (napper["anomalies"], busy["anomalies"]) == (0, 0)
