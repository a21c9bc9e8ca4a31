"""When the daemon's chores are done, on a clock that the test moves."""

import asyncio
import types

import pytest

from ebph.daemon import ticks
from ebph.settings.fields import Settings


def tick_times(monkeypatch, settings, busy_at):
    """The times of the ticks in the first minute, with some activity at one moment."""
    clock, times = types.SimpleNamespace(now=0.0), []

    async def sleep(seconds):
        for _ in range(3):  # so that the chore is waiting again
            await asyncio.sleep(0)
        clock.now += seconds
        if clock.now > 60:
            raise TimeoutError

    async def chore(ticker):
        while True:
            await ticker.next()
            times.append(clock.now)

    async def main():
        ticker = ticks.Ticks(lambda: clock.now >= busy_at, settings)
        waiting = asyncio.create_task(chore(ticker))
        with pytest.raises(TimeoutError):
            await ticker.run()
        waiting.cancel()

    monkeypatch.setattr(ticks, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(ticks, "asyncio", types.SimpleNamespace(sleep=sleep, Event=asyncio.Event))
    asyncio.run(main())
    return times


def each_half_second(first, last):
    return [half / 2 for half in range(int(2 * first), int(2 * last) + 1)]


def test_it_rests_while_nothing_happens_and_wakes_within_a_second(monkeypatch):
    expected = [*each_half_second(0.5, 15), 25, *each_half_second(32, 47), 57]
    assert tick_times(monkeypatch, Settings(), busy_at=31.2) == expected


@pytest.mark.parametrize("wait", ["baseline_wait", "normal_wait", "save_interval"])
def test_a_short_wait_leaves_no_time_to_rest(monkeypatch, wait):
    settings = Settings().changed({wait: "10s"})
    assert tick_times(monkeypatch, settings, busy_at=0) == each_half_second(0.5, 60)
