"""Finding the package upgrades that explain an incident."""

import asyncio
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from ebph.daemon.incidents.active import ActiveIncident
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Profiles
from ebph.daemon.workers import Worker
from ebph.host.packages import Install, provenances, recent_installs
from ebph.kernel.monitor import Monitor
from ebph.model.findings import upgrades as rules
from ebph.wire.replies import Upgrade

_WAIT_SECONDS = 1
"""How long a command waits for dpkg. Until dpkg answers, an incident names no upgrade."""
_MAX_UPGRADES = 16
"""An incident names only this many upgrades: the latest."""
_MAX_CACHED_CHECKS = 1024


class _Code(NamedTuple):
    """The executable and libraries that an incident's process is known to run."""

    executable: str | None
    libraries: dict[str, float]
    """When its workload first loaded each library, by the library's path without versions."""


class _Finder:
    """Asks dpkg, from one thread. Every incident needs this, so the answers are cached."""

    def __init__(self) -> None:
        self._paths: dict[tuple[str, float], dict[str, str]] = {}
        self._checks: dict[tuple[str, int, int, float], bool | None] = {}
        self._last_install = 0.0

    def recent(self) -> list[Install]:
        """The installs that are recent enough to explain an incident."""
        installs = recent_installs(time.time() - rules.NOTED_SECONDS)
        times = {install.time for install in installs}
        self._paths = {key: it for key, it in self._paths.items() if key[1] in times}
        self._last_install = max(times, default=0)
        return installs

    def behind(self, code: _Code, installs: list[Install]) -> list[Upgrade]:
        """The installs that provided a process's code, if those files are unmodified."""
        program = code.executable or ""
        libraries = [self._libraries_from(it, code) for it in installs]
        if not any(libraries) and not any(program in it.code for it in installs):
            return []
        intact = self.intact({program}.union(*libraries))
        if intact.get(program) is False:
            return []
        found = [
            Upgrade(package=it.package, version=it.version, time=round(it.time, 3))
            for it, paths in zip(installs, libraries, strict=True)
            if (program in it.code and intact.get(program))
            or (paths and all(map(intact.get, paths)))
        ]
        return found[-_MAX_UPGRADES:]

    def intact(self, paths: Iterable[str]) -> dict[str, bool | None]:
        """Whether each existing file matches its package's checksum, or None if it has none."""
        if len(self._checks) > _MAX_CACHED_CHECKS:
            self._checks.clear()
        keys = {}
        for path in paths:
            with suppress(OSError):
                status = os.stat(path)
                keys[path] = path, status.st_ino, status.st_ctime_ns, self._last_install
        if unchecked := [path for path, key in keys.items() if key not in self._checks]:
            found = provenances(dict.fromkeys(unchecked))
            for path in unchecked:
                self._checks[keys[path]] = found[path].intact if path in found else None
        return {path: self._checks[key] for path, key in keys.items()}

    def _libraries_from(self, install: Install, code: _Code) -> list[str]:
        """The files of an install that replace libraries which the workload already loaded."""
        older = [name for name, first_use in code.libraries.items() if first_use < install.time]
        if older and (key := (install.package, install.time)) not in self._paths:
            self._paths[key] = {rules.without_versions(path): path for path in install.code}
        return [path for name in older if (path := self._paths[key].get(name))]


class Upgrades:
    """Looks up the upgrades behind each new incident, just before the incident is reported."""

    def __init__(self, monitor: Monitor, profiles: Profiles) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._finder, self._worker = _Finder(), Worker("upgrades", on_host=True)
        self._waiting: dict[int, ActiveIncident] = {}
        self._task: asyncio.Task[None] | None = None
        self._wait_until = 0.0

    def explain(self, active: ActiveIncident) -> None:
        """Start the lookup for an incident that is new, or whose process has loaded a library.

        If dpkg answers after the incident was reported, but within two minutes, an
        `incident_update` follows.
        """
        if not active.incident.source.run_context.is_ad_hoc:
            active.incident.awaits_lookup, self._waiting[active.incident.id] = True, active
        if self._waiting and not (self._task and not self._task.done()):
            self._wait_until = time.monotonic() + _WAIT_SECONDS
            self._task = asyncio.create_task(self._explain_all())

    def forget(self, number: int) -> None:
        """Cancel the lookup for an incident that has ended."""
        self._waiting.pop(number, None)

    async def catch_up(self) -> None:
        """Wait for the pending lookups, unless dpkg is slow to answer."""
        if self._task and (seconds := self._wait_until - time.monotonic()) > 0:
            await asyncio.wait([self._task], timeout=seconds)

    async def _explain_all(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, {}
            installs = []
            with suppress(OSError):  # if dpkg fails, the incident names no upgrade
                installs = await self._worker.run(self._finder.recent)
            async for number, active in paced(batch.items()):
                incident, was_explained = active.incident, bool(active.upgrades)
                with suppress(OSError):
                    await self._explain(active, installs)
                incident.awaits_lookup = number in self._waiting
                is_news = bool(active.upgrades) and not was_explained
                incident.has_news |= is_news and incident.severity != "low"

    async def _explain(self, active: ActiveIncident, installs: list[Install]) -> None:
        incident = active.incident
        entry, baseline = active.entry, active.baseline
        if incident.first.call and entry and entry.ref:
            learnt_at = self._monitor.profiles.state(entry.ref).normal_at / 1e9
        else:
            learnt_at = baseline.created if baseline else time.time()
        installs = [install for install in installs if install.time > learnt_at]
        if not installs or (baseline and baseline.workload_kind == "container"):
            return
        loads = [it for it in baseline.entries() if it.kind == "load"] if baseline else []
        is_current = entry and not self._profiles.is_superseded(entry)
        code = _Code(
            entry.executable.location if entry and is_current else None,
            {rules.without_versions(it.object): it.first_use for it in loads},
        )
        active.upgrades = await self._worker.run(self._finder.behind, code, installs)
        if entry and not (is_current or active.upgrades):
            latest = [it for it in installs if time.time() - it.time < rules.HANDOVER_SECONDS]
            code, active.runs_replaced_code = _Code(entry.executable.location, {}), True
            active.upgrades = await self._worker.run(self._finder.behind, code, latest)
        if active.upgrades and (
            new := [it.object for it in incident.accesses if it.kind == "load"]
        ):
            intact = await self._worker.run(self._finder.intact, new)
            active.shipped.update(filter(intact.get, new))
