"""Steps of the clock, suspend, and CPUs that go offline."""

import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness import run, wait_for

DAY = 86400


@contextmanager
def stepped(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)
    try:
        yield
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.time() - seconds)


@contextmanager
def without_9p():
    """Its driver does not survive a suspend."""
    run("umount", "/exchange")
    run("rmmod", "9pnet_virtio")
    try:
        yield
    finally:
        run("modprobe", "9pnet_virtio")
        run("mount", "-t", "9p", "-o", "trans=virtio,msize=262144", "exchange", "/exchange")


def time_asleep():
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()


def freeze(daemon, play, seconds):
    daemon.set(normal_wait=seconds)
    run(play, "[200", 39, "]")
    assert daemon.inspect(play)["status"] == "frozen"


def assert_wait_left(daemon, play, seconds):
    wait_for(
        lambda: seconds - 60 < daemon.inspect(play)["normal_time"] - time.time() <= seconds + 1
    )
    assert daemon.inspect(play)["status"] == "frozen"


@pytest.mark.parametrize("step", [30 * DAY, -30 * DAY])
def test_a_step_neither_ends_nor_lengthens_the_wait(daemon, play, step):
    freeze(daemon, play, DAY)
    with stepped(step):
        assert_wait_left(daemon, play, DAY)
    assert_wait_left(daemon, play, DAY)


def assert_every_cpu_is_heard(daemon, play):
    def heard(cpu):
        before = len(daemon.events("anomaly", play))
        run("taskset", "-c", cpu, play, 110)
        return len(daemon.events("anomaly", play)) > before

    run("taskset", "-c", 0, play, 39)
    daemon.ask("lock", play)
    wait_for(lambda: heard(0) and heard(1))


def test_time_in_suspend_counts(daemon, play, program):
    freeze(daemon, play, DAY)
    due, before = daemon.inspect(play)["normal_time"], time_asleep()
    with without_9p():  # the emulator sometimes wakes at once
        wait_for(lambda: run("rtcwake", "--mode=mem", "--seconds=5") and time_asleep() > before + 1)
    assert_wait_left(daemon, play, DAY)
    assert daemon.inspect(play)["normal_time"] == due
    assert_every_cpu_is_heard(daemon, program("play", "after"))


def test_a_cpu_that_was_offline(daemon, play):
    for state in "01":
        Path("/sys/devices/system/cpu/cpu1/online").write_text(state)
    assert_every_cpu_is_heard(daemon, play)
