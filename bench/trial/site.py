"""The daemon and the running services that each part of the trial works with."""

import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bench.rig import Rig
from bench.services.service import Service
from ebph.model.grouping import END_AFTER_QUIET, SECOND

APART_SECONDS = END_AFTER_QUIET // SECOND + 1
"""Stand-ins this far apart cannot share an incident."""

Row = dict[str, Any]
Tables = dict[str, list[Row]]
_Result = TypeVar("_Result")


class Options(NamedTuple):
    """What the command line asks of a part."""

    seed: int
    calls: float
    minutes: float


class Site(NamedTuple):
    """Services under a daemon."""

    rig: Rig
    services: list[Service]
    results: Path
    abandoned: threading.Event
    """Set after a failure or an interrupt, to have every service's thread return soon."""

    def for_each(self, work: Callable[[Service], _Result]) -> list[_Result]:
        """The results of some work, done for all services at once."""

        def attempt(service: Service) -> _Result:
            try:
                return work(service)
            except Exception:
                self.abandoned.set()
                raise

        with ThreadPoolExecutor(len(self.services)) as pool:
            try:
                return list(pool.map(attempt, self.services))
            except BaseException:
                self.abandoned.set()
                raise


def say(text: str) -> None:
    """Tell of progress."""
    print(f"{time.strftime('%X')} {text}", file=sys.stderr)


@contextmanager
def open_site(
    kinds: Sequence[type[Service]], settings: Mapping[str, object], results: Path
) -> Iterator[Site]:
    """Run a daemon and services in a temporary folder, and leave the daemon's logs in `results`."""
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir(parents=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ebph-trial-")))
        folder.chmod(0o755)
        rig = Rig(folder)
        stack.enter_context(rig.daemon(**settings))
        stack.callback(shutil.copytree, rig.paths.logs, results, dirs_exist_ok=True)
        services = [kind(folder, rig.inside, stack) for kind in kinds]
        for service in services:
            service.begin()
        yield Site(rig, services, results, threading.Event())
