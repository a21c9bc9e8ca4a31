"""The kretprobe on get_signal, which needs a kernel with kprobes."""

import signal
from contextlib import ExitStack

from tests.harness import at_pause, run, running, state_of, wait_for
from tests.reference import Reference

HANDLERS = [39, "(", 110, "(", 102, ")", 104, ")", 107, "(", 108, ")", 39]


def handlers_seen(daemon, play):
    """How many handlers each hook saw in a run, whose pairs must be the model's."""
    before = daemon.status()["counters"]
    run(play, *HANDLERS)
    after = daemon.status()["counters"]
    reference = Reference()
    reference.play(HANDLERS)
    reference.assert_matches(daemon.inspect(play))
    return [
        after[name] - before[name] for name in ("handlers_by_kretprobe", "handlers_by_tracepoint")
    ]


def test_the_kretprobe_sees_handlers(daemon, play):
    assert "kretprobe:get_signal" in daemon.status()["attached"]
    assert handlers_seen(daemon, play) == [3, 0]


def test_handlers_are_tracked_with_200_stopped_processes(daemon, program):
    """Each holds an instance of the kretprobe, which then misses, and the tracepoint stands in."""
    sleeper = program("play", "sleeper")
    with ExitStack() as stack:
        stopped = [stack.enter_context(running(sleeper, ".")) for _ in range(200)]
        for process in stopped:
            at_pause(process)
            process.send_signal(signal.SIGSTOP)
        wait_for(lambda: all(state_of(process.pid) == "T" for process in stopped))
        assert handlers_seen(daemon, program("play")) == [0, 3]
