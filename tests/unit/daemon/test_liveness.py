"""What counts as a sign of life, with a real event loop."""

import asyncio
import itertools

from ebph.daemon.service.liveness import Liveness


def test_a_loop_that_comes_round_is_alive():
    async def ask():
        return await asyncio.to_thread(Liveness(asyncio.get_running_loop()).responds_within, 30)

    assert asyncio.run(ask())


def test_a_loop_that_is_held_up_is_alive_only_while_it_handles_events():
    async def ask():
        liveness = Liveness(asyncio.get_running_loop())
        stuck = liveness.responds_within(1)
        liveness.events_handled = itertools.count().__next__
        return stuck, liveness.responds_within(1)

    assert asyncio.run(ask()) == (False, True)
