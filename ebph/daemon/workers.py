"""Threads for blocking work that must stay off the event loop, and deadlines for waiting on it.

A thread on a hung mount cannot be ended. So a deadline only ends the wait, and the work continues.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from ebph.errors import EbphError
from ebph.host.root import enter_host

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

PATH_SECONDS = 5
"""How long to wait for an operation on a path."""
DISK_SECONDS = 10
"""How long to wait for one transaction, or one batch of files, in the daemon's own folder."""
_MAX_STUCK = 512
"""Once this many jobs are past their deadline, `in_thread` refuses to start more threads."""

_stuck: dict[asyncio.Future[Any], object] = {}
"""The jobs that are past their deadline, each with the path that it is waiting for."""


class StuckError(EbphError):
    """A file system did not answer in time."""

    def __init__(self, place: object) -> None:
        super().__init__(f"{place} does not answer", "See whether its file system hangs.")


class Worker:
    """One thread, which does its jobs in order. A hung mount holds up only this kind of job.

    `on_host` is for jobs on the host's files, as opposed to the daemon's own: see host/root.py.
    """

    def __init__(self, name: str, *, on_host: bool = False) -> None:
        self._executor = ThreadPoolExecutor(1, name, enter_host if on_host else None)

    def start(self, job: Callable[[], _Result]) -> Future[_Result]:
        """Queue a job for the thread, without waiting for the result."""
        return self._executor.submit(job)

    async def run(
        self,
        job: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Run a job in the thread, after the earlier ones, and return its result."""
        return await asyncio.wrap_future(self._executor.submit(job, *args, **kwargs))


async def within(seconds: float, place: object, work: Awaitable[_Result]) -> _Result:
    """Wait for `work`, which uses the path `place`. Raise StuckError if it takes too long."""
    task = asyncio.ensure_future(work)
    await asyncio.wait([task], timeout=seconds)
    if task.done():
        return task.result()
    if task not in _stuck:
        _stuck[task] = place
        task.add_done_callback(_forget)
    raise StuckError(place)


async def in_thread(
    place: object,
    job: Callable[[], _Result],
    seconds: float = PATH_SECONDS,
    *,
    tries: int = 16,
    on_host: bool = False,
) -> _Result:
    """Run a job that uses `place` in a new thread. Return its result, or raise StuckError.

    If `tries` earlier jobs are still stuck on the same place, the job is refused immediately.
    """
    if list(_stuck.values()).count(place) >= tries or len(_stuck) >= _MAX_STUCK:
        raise StuckError(place)
    outcome: Future[_Result] = Future()

    def work() -> None:
        try:
            if on_host:
                enter_host()
            outcome.set_result(job())
        except Exception as error:
            outcome.set_exception(error)

    # Unlike an executor's threads, a daemon thread does not keep the process from exiting.
    threading.Thread(target=work, name="job", daemon=True).start()
    return await within(seconds, place, asyncio.wrap_future(outcome))


def _forget(work: asyncio.Future[Any]) -> None:
    del _stuck[work]
    if not work.cancelled():
        work.exception()  # or asyncio would log an exception that was never retrieved
