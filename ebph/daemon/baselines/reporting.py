"""Putting new accesses in incidents and in the logs, and counting their repeats."""

import time
from dataclasses import dataclass

from ebph.daemon.baselines.catalog import Binding, Catalog
from ebph.daemon.incidents import Incidents, Placement
from ebph.daemon.outputs import Outputs, thread_fields
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Profiles, name_if_known
from ebph.kernel.events import AccessEvent, Mark
from ebph.kernel.monitor import Monitor
from ebph.model.baselines import signs
from ebph.model.baselines.access import Access, way_of
from ebph.model.baselines.baseline import Baseline, Verdict
from ebph.model.grouping import SECOND
from ebph.model.incident import NewAccess
from ebph.model.triage.mutes import Mutes
from ebph.text import valid_unicode
from ebph.wire import events

_MAX_COUNTED = 8192
"""How many departures have their repeats counted in the kernel. Repeats of older ones are sent."""
_SECONDS_FOR_EACH_COUNTED = 0.001
_UNSEEN = "which began while ebpH was not watching"


@dataclass
class _Counted:
    """A reported access whose repeats the kernel side counts."""

    baseline: Baseline | None
    """None if its origin has no workload."""
    access: Access
    incident: int | None
    repeats: int = 0


@dataclass
class Reporter:
    """Reports each departure once, unless it is muted."""

    _monitor: Monitor
    _catalog: Catalog
    _profiles: Profiles
    _incidents: Incidents
    _mutes: Mutes
    _outputs: Outputs

    def __post_init__(self) -> None:
        self._accesses = self._monitor.accesses
        self._counted: dict[Mark, _Counted] = {}
        self._count_after = 0.0
        self._has_unread = False
        """Repeats must be read: a departure may have recurred before the daemon judged it."""
        self._muted: set[str | None] = set()
        """The workloads with a muted access since a mute last ended."""
        self._mutes_ended = 0
        self.reported = 0

    def resume_reporting(self) -> None:
        """Let accesses be reported again once their incident is closed or their mute has ended."""
        names = self._incidents.take_closed_workloads()
        if self._mutes_ended != self._mutes.endings:
            self._mutes_ended = self._mutes.endings
            names, self._muted = names | self._muted, set()
        for name in names:
            if name is None:
                self._catalog.resend_unowned()
            elif workload := self._catalog.get(name):
                workload.baseline.departures.forget_unless_open(self._incidents.is_open)
                self._catalog.update_kernel(workload, resend=True)

    async def count_repeats_if_due(self) -> None:
        """Count repeats, at an interval that grows with the number of departures."""
        if time.monotonic() >= self._count_after:
            await self.count_repeats()

    async def count_repeats(self) -> None:
        """Add the kernel's counts of repeats to the departures and their incidents."""
        if not (self._accesses.any_repeated() or self._has_unread):
            return
        self._has_unread = False
        self._count_after = time.monotonic() + len(self._counted) * _SECONDS_FOR_EACH_COUNTED
        async for mark, counted in paced(list(self._counted.items())):
            repeats = self._accesses.repeats(mark)
            if repeats is None or repeats < counted.repeats:
                self._counted.pop(mark, None)
            elif more := repeats - counted.repeats:
                counted.repeats = repeats
                if counted.baseline:
                    counted.baseline.departures.count_repeats(counted.access, more, time.time())
                if counted.incident and self._incidents.is_open(counted.incident):
                    self._incidents.count_repeats(counted.incident, more)

    def report_departure(
        self,
        event: AccessEvent,
        binding: Binding,
        baseline: Baseline,
        access: Access,
        verdict: Verdict,
    ) -> None:
        """Count a departure in the open incident that reported it. If there is none, report it."""
        number = baseline.departures.incident_of(access)
        while verdict.outcome != "new" and not self._incidents.is_open(number):
            baseline.departures.forget(access)
            outcome = baseline.depart(access, self._monitor.wall_time(event.time)).outcome
            verdict = verdict._replace(outcome=outcome)
            number = baseline.departures.incident_of(access)
        if number:
            is_alike = verdict.outcome == "alike"
            unlisted = self._new_access(event, baseline, access, verdict) if is_alike else None
            self._incidents.count_repeats(number, 1, unlisted)
        elif self.is_muted(event, baseline.name, access):
            baseline.departures.forget(access)
            return
        else:
            number = self.report(event, binding, access, verdict)
        self.count_from_now(event.mark, baseline, access, number)

    def count_from_now(
        self, mark: Mark, baseline: Baseline | None, access: Access, incident: int | None
    ) -> None:
        """Add the kernel's count of an access's repeats to its departure and its incident."""
        self._counted[mark] = _Counted(baseline, access, incident)
        self._has_unread = True
        if len(self._counted) > _MAX_COUNTED:
            oldest = next(iter(self._counted))
            del self._counted[oldest]
            self._accesses.forget(oldest)

    def program_of(self, event: AccessEvent) -> str | None:
        """The program that made an access, if it has a profile."""
        entry = self._profiles.entry_for(event.ref)
        return entry.executable.path if entry else None

    def is_muted(self, event: AccessEvent, workload: str | None, access: Access) -> bool:
        """Whether a mute silences an access. If so, the access is counted as muted."""
        program = self.program_of(event)
        mute = self._mutes.silence(
            program and valid_unicode(program), workload, access.kind, time.time()
        )
        if mute and mute.subject.program:
            self._accesses.forget(event.mark)  # another program may make the same access
        if mute:
            self._outputs.health.counts["findings_muted"] += 1
            self._muted.add(workload)
        return bool(mute)

    def _new_access(
        self, event: AccessEvent, baseline: Baseline | None, access: Access, verdict: Verdict
    ) -> NewAccess:
        """An access in the form that an incident lists."""
        now = self._monitor.wall_time(event.time)
        cause = verdict.cause or (None if event.record else _UNSEEN)
        is_watched = baseline and baseline.status(access.kind) in ("watching", "locked")
        # These have no history, since they may not be the first.
        is_first = (
            verdict.rule is not signs.EXEC_SHELL and baseline and baseline.workload_kind != "login"
        )
        return NewAccess(
            access.kind,
            access.object,
            verdict.severity,
            event.access.refused,
            (verdict.rule and verdict.rule.phrase) or None,
            baseline.history(access.kind, now) if baseline and is_watched and is_first else None,
            way_of(access, event.named_call),
            by_ring=event.by_ring,
            target=event.target and valid_unicode(event.target),
            lacked_rights=access.refused,
            cause=cause and valid_unicode(cause),
            act=access.act or None,
        )

    def report(self, event: AccessEvent, binding: Binding, access: Access, verdict: Verdict) -> int:
        """Put an access in an incident and in the logs, and return the incident's ID."""
        baseline = binding.workload.baseline if binding.workload else None
        new_access = self._new_access(event, baseline, access, verdict)
        name, entry = baseline.name if baseline else None, self._profiles.entry_for(event.ref)
        number = self._incidents.on_new_access(
            event,
            Placement(
                baseline,
                bool(binding.exec_session or binding.login or not baseline),
                session=binding.login.session if binding.login else None,
                phase=workload.phases.current(event.time / SECOND)
                if (workload := binding.workload)
                else None,
            ),
            new_access,
            entry,
        )
        if baseline:
            baseline.departures.note_incident(access, number)
        self.reported += 1
        report: events.NewAccess = {
            "type": "new_access",
            "time": self._monitor.wall_time(event.time),
            "workload": name,
            "kind": access.kind,
            "object": access.object,
            "refused": new_access.refused,
            "severity": verdict.severity,
            "cause": new_access.cause,
            "incident": number,
            **name_if_known(entry),
            **thread_fields(event),
            **self._incidents.container_of(event),
        }
        self._outputs.emit(report)
        return number
