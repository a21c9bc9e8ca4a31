"""Collects the daemon's status, for the `status` command and the metrics."""

import os
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import get_args

from ebph import __version__
from ebph.daemon.baselines import Baselines
from ebph.daemon.containers import Containers
from ebph.daemon.coverage import CoverageReader
from ebph.daemon.incidents import Incidents
from ebph.daemon.notifications import NotifierSession
from ebph.daemon.outputs import Health
from ebph.daemon.profiles import Profiles
from ebph.daemon.response import Responder
from ebph.daemon.storage import Storage
from ebph.kernel.monitor import Monitor
from ebph.kernel.program import Scope
from ebph.model.baselines.life_cycle import BaselineStatus
from ebph.model.incident import SEVERITIES
from ebph.model.profile import Status
from ebph.model.triage.mutes import Mutes
from ebph.settings.fields import Settings
from ebph.wire import replies
from ebph.wire.counters import CounterName, Counters, lost_events


@dataclass
class StatusReader:
    """Gathers the figures of the kernel side and of the daemon's parts. It changes nothing."""

    _monitor: Monitor
    _scope: Scope
    _health: Health
    _storage: Storage
    _mutes: Mutes
    _profiles: Profiles
    _containers: Containers
    _baselines: Baselines
    _incidents: Incidents
    _responder: Responder
    _notifier: NotifierSession
    _settings: Settings
    _started: float = field(default_factory=time.time)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._settings = settings

    def counters(self) -> Counters:
        """Each counter, as the sum of the kernel side's count and the daemon's."""
        return self._added_to(self._monitor.counters())

    def read(self) -> replies.Status:
        """The daemon's current status."""
        monitor, settings, kernel = self._monitor, self._settings, self._monitor.counters()
        counters, entries = self._added_to(kernel), monitor.threads()
        threads = [thread for thread in entries if thread.ref]
        statuses, problems = monitor.profiles.statuses(), self._health.problems()
        tally = Counter(statuses.values())
        summary = CoverageReader(monitor, self._profiles, self._baselines).read(
            entries, statuses, settings, len(self._mutes.in_force(time.time()))
        )
        baselines = self._baselines.all()
        still_open = self._incidents.open_by_severity()
        stages = Counter(baseline.stage() for baseline in baselines)
        if len(monitor.profiles) >= settings.max_profiles:
            problems.append("the profile table is full: raise max_profiles")
        if len(entries) >= settings.max_threads:
            problems.append("the thread table is full: raise max_threads")
        if self._baselines.is_full:
            problems.append("the table of workloads is full: delete those that are not needed")
        return {
            "monitoring": monitor.monitoring,
            "degraded": bool(problems),
            "problems": problems,
            "syscalls": kernel["syscalls"],
            "processes": summary.processes,
            "processes_checked": summary.checked,
            "coverage": summary.coverage,
            "threads": len(threads),
            "thread_entries": len(entries),
            "profiles": len(self._profiles),
            "profiles_by_status": {each.value: tally[each] for each in Status},
            "workloads": len(baselines),
            "workloads_by_status": {it: stages[it] for it in get_args(BaselineStatus)},
            "origins": self._baselines.origins,
            "containers": len(self._containers),
            "new_accesses": self._baselines.reported,
            "anomalies": kernel["anomalies"],
            "incidents": self._incidents.reported,
            "incidents_by_severity": self._incidents.reached,
            "incidents_open": {each: still_open[each] for each in SEVERITIES},
            "incidents_kept": self._incidents.kept,
            "lost_events": lost_events(counters),
            "rate_limited_events": counters["anomalies_limited"] + counters["notices_limited"],
            "response": self._responder.mode,
            "exec_refusal": monitor.enforcement.exec_refusal,
            "held": len(self._responder.held()),
            "enforced": self._responder.targets.summary(),
            "notifications": self._notifier.summary(),
            "hooks": settings.hooks,
            "attached": monitor.hooks.attached,
            "scope": {"under": self._scope.under, "cgroup": self._scope.cgroup},
            "pid": os.getpid(),
            "version": __version__,
            "started": round(self._started, 3),
            "last_save": self._storage.last_save,
            "profile_memory": monitor.pool.size,
            "counters": counters,
            "settings": settings.shown(),
        }

    def _added_to(self, kernel: dict[str, int]) -> Counters:
        skipped = kernel["hook_runs_skipped"] + self._monitor.hooks.skipped_runs()
        kernel = kernel | {"hook_runs_skipped": skipped}
        own = self._health.counts
        return {name: kernel.get(name, 0) + own[name] for name in get_args(CounterName)}
