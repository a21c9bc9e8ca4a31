"""Another tool's uprobes on a watched program. Newer kernels make calls of their own for them."""

import os
from contextlib import ExitStack, contextmanager

import pytest

from ebph.kernel.loader.abi import PerfEventAttributes
from ebph.kernel.loader.perf_events import open_event
from ebph.kernel.loader.toolchain import symbol_offset
from tests.harness import run


@contextmanager
def uprobe(path, symbol, *, on_return):
    """Probes a function of a test's own file, and gives a function that counts the hits."""
    with open("/sys/bus/event_source/devices/uprobe/type") as file:
        kind = int(file.read())
    attributes = PerfEventAttributes(
        type=kind,
        config=on_return,
        uprobe_path=bytes(path),
        probe_offset=symbol_offset(path, symbol),
    )
    events = [open_event(attributes, pid=-1, cpu=cpu) for cpu in os.sched_getaffinity(0)]
    try:
        yield lambda: sum(int.from_bytes(os.read(event, 8), "little") for event in events)
    finally:
        for event in events:
            os.close(event)


@pytest.mark.parametrize(
    ("symbols", "on_return"),
    [(["probed"], True), (["nop5", "nop10"], False)],
    ids=["return", "nop"],
)
def test_a_probe_raises_no_anomaly_even_among_signals(either, program, symbols, on_return):
    timed = program("timer_signals")
    either.train(timed, 2, 1)
    with ExitStack() as stack:
        probes = [stack.enter_context(uprobe(timed, each, on_return=on_return)) for each in symbols]
        run(timed, 200, 2)
        assert sum(hits() for hits in probes) > 1000
    profile = either.inspect(timed)
    assert (profile["status"], profile["anomalies"]) == ("normal", 0)
    assert profile["train"] == profile["test"]
