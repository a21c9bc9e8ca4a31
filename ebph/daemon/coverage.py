"""Coverage for `status`: how many processes are checked, what is still learning, and until when."""

import heapq
import time
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ebph.daemon.baselines import Baselines
from ebph.daemon.profiles import Profiles
from ebph.kernel.monitor import Monitor, MonitoredThread
from ebph.model.baselines.baseline import Baseline
from ebph.model.profile import Status
from ebph.settings.fields import Settings
from ebph.text import valid_unicode
from ebph.wire import replies

MAX_NAMED = 5


class ProcessCounts(NamedTuple):
    """How many processes are watched, how many of them are checked, and the details."""

    processes: int
    checked: int
    coverage: replies.Coverage


class _Candidate(NamedTuple):
    """A workload or program with unchecked processes. Those most like a server rank highest."""

    rank: tuple[float, ...]
    row: replies.Unchecked


def _learning(times: Collection[float], running: int) -> replies.Learning:
    until = round(max(times), 3) if times else None
    return {"running": running, "learning": len(times), "until": until}


@dataclass
class CoverageReader:
    """Computes the `coverage` field of `status`. It reads no files, since it runs every second."""

    _monitor: Monitor
    _profiles: Profiles
    _baselines: Baselines

    def read(
        self,
        threads: list[MonitoredThread],
        statuses: Mapping[int, Status],
        settings: Settings,
        mutes: int,
    ) -> ProcessCounts:
        """Count the processes of some threads, given the status of every profile."""
        threads = self._with_current_refs(threads, statuses)
        if not settings.sees_every_call:
            statuses = {}
        now, origins = time.time(), self._baselines.checked_origins()
        by_profile = {it.pid for it in threads if statuses.get(it.ref, Status.TRAINING).testing}
        by_baseline = {it.pid for it in threads if it.origin in origins}
        placed = self._workloads_of(threads) if settings.baselines else {}
        logins = self._baselines.login_origins()
        workloads = {origin: it for origin, it in placed.items() if it.workload_kind != "login"}
        everyone = self._baselines.all() if settings.baselines else []
        with_open_kinds = {it for it in everyone if it.kinds_that_are("open")}
        # A process whose workload has an open kind is not checked, even if its profile is normal.
        by_profile -= {it.pid for it in threads if workloads.get(it.origin) in with_open_kinds}
        checked = by_profile | by_baseline
        watched_by = {
            baseline: when
            for baseline in set(workloads.values())
            if (when := baseline.watched_by(now, settings.baseline_wait)) is not None
        }
        refs = {it.ref for it in threads} & statuses.keys()
        normal_by = {
            ref: self._normal_by(ref, statuses[ref], now, settings.normal_wait)
            for ref in refs
            if not statuses[ref].testing
        }

        # List a process under its workload if that is learning: baselines are ready sooner.
        in_workload = Counter(dict.fromkeys(with_open_kinds, 0))
        in_program: Counter[int] = Counter()
        for thread in {it.pid: it for it in threads if it.ref and it.pid not in checked}.values():
            baseline = workloads.get(thread.origin)
            if baseline and (baseline in watched_by or baseline in with_open_kinds):
                in_workload[baseline] += 1
            elif thread.ref in normal_by:
                in_program[thread.ref] += 1
        candidates = [self._workload(it, n, watched_by.get(it)) for it, n in in_workload.items()]
        candidates += self._programs(in_program, normal_by)
        first = heapq.nlargest(MAX_NAMED, candidates, key=lambda each: each.rank)
        coverage: replies.Coverage = {
            "by_baseline": len(by_baseline),
            "by_profile": len(by_profile),
            "workloads": _learning(watched_by.values(), len(set(workloads.values()))),
            "programs": _learning(normal_by.values(), len(refs)),
            "unchecked": [each.row for each in first],
            "more_unchecked": len(in_workload) + len(in_program) - len(first),
            "in_logins": len({it.pid for it in threads if it.origin in logins}),
            "without_baseline": len({it.pid for it in threads if it.origin not in placed}),
            "mutes": mutes,
        }
        watched = {it.pid for it in threads if it.ref} | checked
        return ProcessCounts(len(watched), len(checked), coverage)

    def _with_current_refs(
        self, threads: list[MonitoredThread], statuses: Mapping[int, Status]
    ) -> list[MonitoredThread]:
        """Update stale profile references. The kernel does that only at a thread's next call."""
        stale = {it.ref for it in threads if it.ref} - statuses.keys()
        current = {ref: self._monitor.profiles.follow(ref) for ref in stale}
        return [it._replace(ref=current[it.ref]) if it.ref in stale else it for it in threads]

    def _workloads_of(self, threads: list[MonitoredThread]) -> dict[int, Baseline]:
        """The baseline of each origin that has a thread."""
        return {
            origin: baseline
            for origin in {it.origin for it in threads}
            if (name := self._baselines.name_of(origin)) and (baseline := self._baselines.get(name))
        }

    def _normal_by(self, ref: int, status: Status, now: float, wait: float) -> float:
        """The earliest time at which a profile can be normal. In training, a whole wait remains."""
        due = self._monitor.profiles.state(ref).due if status is Status.FROZEN else 0
        return max(due / 1e9, now) if due else now + wait

    def _workload(self, baseline: Baseline, processes: int, until: float | None) -> _Candidate:
        open_kinds = baseline.kinds_that_are("open")
        is_service = baseline.workload_kind in ("unit", "container")
        row: replies.Unchecked = {
            "name": valid_unicode(baseline.name),
            "kind": "workload",
            "status": "open" if open_kinds else "learning",
            "processes": processes,
            "until": None if open_kinds or until is None else round(until, 3),
            "open_kinds": open_kinds,
        }
        rank = baseline.has_entries("listen"), is_service, processes, -baseline.created
        return _Candidate((True, bool(open_kinds), *rank), row)

    def _programs(self, processes: Counter[int], normal_by: dict[int, float]) -> list[_Candidate]:
        """The programs most like servers, which are those that make the most calls per run."""
        states = {ref: self._monitor.profiles.state(ref) for ref in processes}
        calls_a_run = {ref: it.count / max(it.execs, 1) for ref, it in states.items()}
        candidates = []
        for ref in heapq.nlargest(MAX_NAMED, processes, key=calls_a_run.__getitem__):
            if entry := self._profiles.entry_if_registered(ref):
                row: replies.Unchecked = {
                    "name": entry.names()["path"],
                    "kind": "program",
                    "status": states[ref].status.value,
                    "processes": processes[ref],
                    "until": round(normal_by[ref], 3),
                    "open_kinds": [],
                }
                candidates.append(_Candidate((False, calls_a_run[ref]), row))
        return candidates
