"""Threads for work that may block on a disk, so that events never wait for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Worker:
    """One thread, which does its jobs in order. A hung mount holds up only this kind of job."""

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, name)

    async def run(
        self,
        job: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Run a job in the thread, after the earlier ones, and return its result."""
        return await asyncio.wrap_future(self._executor.submit(job, *args, **kwargs))
