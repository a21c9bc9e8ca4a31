"""The clients of nginx and Redis."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.trial.guest.commands import run

_LONGEST_BURST_SECONDS = 60


def _browse(rng: random.Random) -> None:
    options = [["-k"], ["-i"], ["-H", "Accept-Encoding: gzip"]]
    chosen = [word for each in options if rng.random() < 0.5 for word in each]
    path = rng.choice(["", "page.html", "page.html", "large.html", "missing", "health"])
    sizes = "-n", rng.randint(50, 1500), "-c", rng.choice([1, 2, 8, 40])
    run("ab", "-r", *sizes, *chosen, f"http://127.0.0.1/{path}")


def _use_cache(rng: random.Random) -> None:
    tests = ",".join(rng.sample(["get", "set", "incr", "sadd", "hset", "zadd", "mset"], 2))
    sizes = "-n", rng.randint(50, 3000), "-c", rng.choice([1, 2, 8, 40]), "-r", 2000
    shape = "-d", rng.choice([3, 200, 2000]), "-P", rng.choice([1, 1, 1, 16])
    # It waits for ever if the server restarts at the wrong moment.
    run("timeout", _LONGEST_BURST_SECONDS, "redis-benchmark", "-q", "-t", tests, *sizes, *shape)


@contextmanager
def under_load(seed: str) -> Iterator[None]:
    """Keep both servers busy with bursts of requests. Some fail, while a server restarts."""
    over = threading.Event()
    succeeded: list[bool] = []

    def keep_up(burst: Callable[[random.Random], None]) -> None:
        rng = random.Random(f"{burst.__name__} {seed}")
        while not over.wait(rng.uniform(1, 5)):
            try:
                burst(rng)
                succeeded.append(True)
            except RuntimeError:
                succeeded.append(False)

    clients = [threading.Thread(target=keep_up, args=[each]) for each in (_browse, _use_cache)]
    for client in clients:
        client.start()
    try:
        yield
    finally:
        over.set()
        for client in clients:
            client.join()
        print(f"{sum(succeeded)} of {len(succeeded)} bursts of load succeeded", flush=True)
