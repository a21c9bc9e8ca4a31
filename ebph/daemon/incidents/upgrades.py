"""Finding the upgrades behind an incident, and having what a trusted one changed learnt anew."""

import asyncio
import os
import time
from functools import lru_cache
from typing import NamedTuple

from ebph.daemon.incidents.circumstances import Circumstances
from ebph.daemon.incidents.open_incident import OpenIncident
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Profiles
from ebph.daemon.workers import Worker, finishes
from ebph.host.packages import Install, provenance, recent_installs
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.access import Access
from ebph.model.findings import upgrades as rules
from ebph.model.incident import Incident
from ebph.model.profile import Status
from ebph.settings.fields import Settings
from ebph.wire.replies import Upgrade

_PATIENCE_SECONDS = 1
_MAX_UPGRADES = 16


class _Code(NamedTuple):
    """What an incident's process is known to run."""

    executable: str | None
    libraries: dict[str, float]
    """When each that its workload loads was first used, by its path without versions."""


@lru_cache(maxsize=1024)
def _checked(path: str, _version: object) -> bool | None:
    found = provenance(path)
    return found.intact if found else None


class _Finder:
    """Asks dpkg, in one thread. Every run of drift asks, so what it works out is kept."""

    def __init__(self) -> None:
        self._paths: dict[tuple[str, float], dict[str, str]] = {}
        self._last_install = 0.0

    def recent(self) -> list[Install]:
        """The installs that could explain anything."""
        installs = recent_installs(time.time() - rules.NOTED_SECONDS)
        times = {install.time for install in installs}
        self._paths = {key: it for key, it in self._paths.items() if key[1] in times}
        self._last_install = max(times, default=0)
        return installs

    def behind(self, code: _Code, installs: list[Install]) -> list[Upgrade]:
        """The installs that brought some code, if that is still as its package shipped it."""
        found = [
            Upgrade(package=it.package, version=it.version, time=round(it.time, 3))
            for it in installs
            if (code.executable in it.code and self.is_intact(code.executable))
            or self._has_library(it, code)
        ]
        is_modified = found and self.is_intact(code.executable) is False
        return [] if is_modified else found[-_MAX_UPGRADES:]

    def is_intact(self, path: str | None) -> bool | None:
        """Whether a file's content meets its package's checksum. None if there is no such sum."""
        if not path:
            return None
        try:
            status = os.stat(path)
        except OSError:
            return None
        return _checked(path, (status.st_ino, status.st_ctime_ns, self._last_install))

    def _has_library(self, install: Install, code: _Code) -> bool:
        older = [name for name, first_use in code.libraries.items() if first_use < install.time]
        if older and (key := (install.package, install.time)) not in self._paths:
            self._paths[key] = {rules.without_versions(path): path for path in install.code}
        paths = [path for name in older if (path := self._paths[key].get(name))]
        return bool(paths) and all(map(self.is_intact, paths))


class Upgrades:
    """Explains each incident as it begins, in the moment before it is reported."""

    def __init__(self, monitor: Monitor, profiles: Profiles, outputs: Outputs) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._outputs = outputs
        self._finder, self._worker = _Finder(), Worker("upgrades", on_host=True)
        self._waiting: dict[int, OpenIncident] = {}
        self._task: asyncio.Task[None] | None = None
        self._started = time.time()
        self._patient_until = 0.0

    def explain(self, opened: OpenIncident) -> None:
        """Begin to look for the upgrades behind an incident that has begun, or loaded a library."""
        if not opened.incident.source.surroundings.is_attended:
            opened.incident.is_awaited, self._waiting[opened.incident.id] = True, opened
        if self._waiting and not (self._task and not self._task.done()):
            self._patient_until = time.monotonic() + _PATIENCE_SECONDS
            self._task = asyncio.create_task(self._explain_all())

    def forget(self, number: int) -> None:
        """Stop looking on behalf of an incident that has ended."""
        self._waiting.pop(number, None)

    async def catch_up(self) -> None:
        """Wait until the incidents so far are explained, unless dpkg's disk is slow."""
        if self._task and (seconds := self._patient_until - time.monotonic()) > 0:
            await finishes(self._task, seconds)

    def relearn(self, incident: Incident, about: Circumstances, settings: Settings) -> None:
        """Have what an incident shows learnt, if a trusted upgrade is all that it comes from.

        It is then `medium` at most. A locked profile or baseline learns nothing.
        """
        latest = max((upgrade["time"] for upgrade in about.upgrades), default=0)
        is_trusted = latest and time.time() - max(latest, self._started) < rules.TRUSTED_SECONDS
        if not is_trusted or about.runs_replaced_code or not rules.shows_only_new_habits(incident):
            return
        if about.baseline and not about.baseline.locked:
            accesses = [Access(it.kind, it.object, it.lacked_rights) for it in incident.accesses]
            shipped = [it for it in accesses if it.kind != "load" or it.object in about.shipped]
            if shipped:
                about.baseline.accept(shipped, time.time())
        if not (about.entry and about.entry.ref):
            return
        state = self._monitor.profiles.state(about.entry.ref)
        is_busy = settings.rules.is_busy(state.train_count)
        is_outdated = state.status is Status.NORMAL and state.normal_at / 1e9 < latest
        if is_outdated and rules.calls_for_retraining(incident, is_busy=is_busy):
            about.is_retraining = (
                self._monitor.commands.send("tolerize", about.entry.ref).result == "done"
            )
        if about.is_retraining and is_outdated:
            incident.severity = "medium" if incident.severity == "high" else incident.severity
            path = about.profile["path"]
            self._outputs.say("daemon", f"{path} is training again, after an upgrade")

    async def _explain_all(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, {}
            installs = await self._worker.run(self._finder.recent)
            async for number, opened in paced(batch.items()):
                incident, was_explained = opened.incident, bool(opened.circumstances.upgrades)
                await self._explain(opened, installs)
                incident.is_awaited = number in self._waiting
                is_news = bool(opened.circumstances.upgrades) and not was_explained
                incident.has_news |= is_news and incident.severity != "low"

    async def _explain(self, opened: OpenIncident, installs: list[Install]) -> None:
        about, incident = opened.circumstances, opened.incident
        entry, baseline = about.entry, about.baseline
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
        about.upgrades = await self._worker.run(self._finder.behind, code, installs)
        if entry and not (is_current or about.upgrades):
            latest = [it for it in installs if time.time() - it.time < rules.HANDOVER_SECONDS]
            code, about.runs_replaced_code = _Code(entry.executable.location, {}), True
            about.upgrades = await self._worker.run(self._finder.behind, code, latest)
        for access in list(incident.accesses) if about.upgrades else ():
            if access.kind != "load":
                continue
            if await self._worker.run(self._finder.is_intact, access.object):
                about.shipped.add(access.object)
