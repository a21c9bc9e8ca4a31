"""Threads for work that may block on a disk, so that events never wait for it."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, ParamSpec, TypeVar

from ebph.errors import EbphError
from ebph.host.root import enter_host

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

PATH_SECONDS = 5
"""How long a path may take to answer."""
DISK_SECONDS = 10
"""How long the daemon's own folders may take over one batch of files."""
_MAX_STUCK_THREADS = 512
_unattended: set[asyncio.Future[Any]] = set()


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
        """Have the thread run a job after the earlier ones, without waiting for it."""
        return self._executor.submit(job)

    async def run(
        self,
        job: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Run a job in the thread, after the earlier ones, and return its result."""
        return await asyncio.wrap_future(self._executor.submit(job, *args, **kwargs))


class Errands:
    """Runs each job in a thread of its own, so that one on a hung mount holds up no other.

    Such a thread cannot be ended. A place with `tries` of them is refused until one comes back.
    `on_host` is as for a `Worker`.
    """

    def __init__(
        self, seconds: float = PATH_SECONDS, tries: int = 16, *, on_host: bool = False
    ) -> None:
        self._on_host = on_host
        self._seconds = seconds
        self._tries = tries
        self._stuck: dict[asyncio.Future[Any], object] = {}

    async def run(self, place: object, job: Callable[[], _Result]) -> _Result:
        """The result of a job that touches `place`. If it takes too long, raise StuckError."""
        stuck = list(self._stuck.values())
        if stuck.count(place) >= self._tries or len(stuck) >= _MAX_STUCK_THREADS:
            raise StuckError(place)
        outcome = asyncio.wrap_future(_in_new_thread(job, on_host=self._on_host))
        if await finishes(outcome, self._seconds):
            return outcome.result()
        self._stuck[outcome] = place
        outcome.add_done_callback(self._stuck.pop)
        raise StuckError(place)


def _in_new_thread(job: Callable[[], _Result], *, on_host: bool = False) -> Future[_Result]:
    outcome: Future[_Result] = Future()

    def work() -> None:
        try:
            if on_host:
                enter_host()
            outcome.set_result(job())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="errand", daemon=True).start()
    return outcome


def _forget(work: asyncio.Future[Any]) -> None:
    _unattended.discard(work)
    if not work.cancelled():
        work.exception()  # or asyncio would report that nobody had looked


async def finishes(work: asyncio.Future[Any], seconds: float | None) -> bool:
    """Wait for some work, and tell whether it ended in time. If not, it goes on unattended."""
    if work not in _unattended:
        _unattended.add(work)
        work.add_done_callback(_forget)
    await asyncio.wait([work], timeout=seconds)
    return work.done()


async def succeeds(work: Coroutine[Any, Any, object], seconds: float | None) -> bool:
    """Run some work, and tell whether it ended in time and without an EbphError."""
    task = asyncio.create_task(work)
    if not await finishes(task, seconds):
        return False
    try:
        task.result()
    except EbphError:
        return False
    return True


async def within(seconds: float, place: object, work: Coroutine[Any, Any, _Result]) -> _Result:
    """The result of some work that waits for `place`. If it takes too long, raise StuckError."""
    task = asyncio.create_task(work)
    if not await finishes(task, seconds):
        raise StuckError(place)
    return task.result()


def blocking_errand(place: object, job: Callable[[], _Result]) -> _Result:
    """The result of a job that touches `place`, or StuckError, for code that has no event loop."""
    outcome = _in_new_thread(job)
    if wait([outcome], DISK_SECONDS).not_done:
        raise StuckError(place)
    return outcome.result()
