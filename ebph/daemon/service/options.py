"""The daemon's command-line options, saved beside the pid file so that a restart reuses them."""

import asyncio
import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import ujson

from ebph.daemon.workers import DISK_SECONDS, in_thread
from ebph.host import procfs
from ebph.host.cgroups import find_cgroup
from ebph.paths import Paths
from ebph.settings.fields import Settings
from ebph.settings.sources import Sources, combined


def _file(paths: Paths) -> Path:
    return paths.pid_file.with_suffix(".options")


_Result = TypeVar("_Result")


def without_hanging(place: object, job: Callable[[], _Result]) -> _Result:
    """Run a job in a thread with a timeout, for commands that have no event loop."""
    return asyncio.run(in_thread(place, job, DISK_SECONDS))


def cgroup_folder(name: str) -> str:
    """The folder of the cgroup that --cgroup names. That can be any path, so it may hang."""
    return without_hanging(name, lambda: find_cgroup(name))


@dataclasses.dataclass(frozen=True)
class Options:
    """The command line of `ebphd run`."""

    config: str | None = None
    overrides: dict[str, object] = dataclasses.field(default_factory=dict)
    under: int | None = None
    cgroup: str | None = None
    service: bool = False

    def sources(self, paths: Paths) -> Sources:
        """Where the settings come from."""
        sources = Sources.given(paths, self.config, self.overrides)
        defaults = Settings(journald=self.service)
        return dataclasses.replace(sources, read_once=False, defaults=defaults)

    def check(self, paths: Paths) -> Settings:
        """Return the resulting settings. Raises if an option is bad or a path hangs."""
        sources = self.sources(paths)
        settings = without_hanging(sources.file, sources.read)
        for folder in (paths.profiles, paths.evidence, paths.cache):
            without_hanging(folder, functools.partial(os.path.exists, folder))
        if self.cgroup is not None:
            cgroup_folder(self.cgroup)
        if self.under is not None:
            procfs.check_under(self.under)
        return settings

    def over(self, old: "Options") -> "Options":
        """These options, with each missing one taken from `old`."""
        scope = self if self.under or self.cgroup else old
        overrides = combined(old.overrides, self.overrides)
        return Options(self.config or old.config, overrides, scope.under, scope.cgroup)

    def record(self, paths: Paths) -> None:
        """Write the options beside the pid file, for `recall`."""
        fd = os.open(_file(paths), os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
        with open(fd, "w") as stream:
            stream.write(ujson.dumps(vars(self)))

    @classmethod
    def recall(cls, paths: Paths) -> "Options | None":
        """The saved options of the daemon under a root, whether it is running or has crashed."""
        try:
            fields = ujson.loads(_file(paths).read_text())
            return cls(**{field.name: fields[field.name] for field in dataclasses.fields(cls)})
        except (OSError, ValueError, KeyError):
            return None

    @staticmethod
    def forget(paths: Paths) -> None:
        """Remove the options that `record` wrote."""
        _file(paths).unlink(missing_ok=True)
