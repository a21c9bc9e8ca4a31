"""Checking each access against its baseline, reporting new ones and counting their repeats."""

import time
from dataclasses import dataclass

from ebph.daemon.baselines.catalog import Binding, Catalog, Workload
from ebph.daemon.baselines.containers import access_of_exec_session
from ebph.daemon.baselines.inquiries import Inquiries, Inquiry
from ebph.daemon.baselines.programs import NewPrograms
from ebph.daemon.incidents import Incidents, Placement
from ebph.daemon.outputs import Outputs, thread_fields
from ebph.daemon.pacing import paced
from ebph.daemon.profiles import Profiles, name_if_known
from ebph.kernel.events import AccessEvent, Mark
from ebph.kernel.monitor import Monitor
from ebph.model.baselines import signs
from ebph.model.baselines.access import Access, way_of
from ebph.model.baselines.baseline import Baseline, Verdict
from ebph.model.changes import excuses, ownership
from ebph.model.changes.cases import Caller, Case, Excuse, Habits
from ebph.model.grouping import SECOND
from ebph.model.incident import NewAccess, Severity
from ebph.model.triage.mutes import Mutes
from ebph.text import roughly, valid_unicode
from ebph.wire import events

_EXEC_SESSION = "privilege", "exec"
"""The kind and object that the kernel sends when an exec session starts in a container."""
_MAX_COUNTED = 8192
"""How many departures have their repeats counted in the kernel. Repeats of older ones are sent."""
_SECONDS_FOR_EACH_COUNTED = 0.001


@dataclass
class _Counted:
    """A reported access whose repeats the kernel side counts."""

    baseline: Baseline | None
    """None in a login."""
    access: Access
    incident: int | None
    repeats: int = 0


def _access_to_judge(access: Access, binding: Binding) -> Access | None:
    """The access in the form that a baseline judges, or None if it is to be ignored.

    In an exec session or an image build step, only accesses that match a first-minute rule are
    judged. An exec session's own command is judged too.
    """
    if not access.object.isascii():
        access = access._replace(object=valid_unicode(access.object))
    builds = binding.container and binding.container.description.is_build_step
    if access.upper_layer and (builds or not binding.container):
        access = access._replace(upper_layer=False)
    if (access.kind, access.object) == _EXEC_SESSION:
        container, exec_session = binding.container, binding.exec_session
        return (
            access_of_exec_session(container, exec_session) if container and exec_session else None
        )
    is_never_learnt = binding.exec_session or builds
    return None if is_never_learnt and not signs.first_minute(access, is_login=True) else access


@dataclass
class Judge:
    """Asks the baseline for a verdict on each access, and acts on it."""

    _monitor: Monitor
    _catalog: Catalog
    _programs: NewPrograms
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
        """The workloads with a muted access since a mute last ended. None stands for logins."""
        self._mutes_ended = 0
        self.reported = 0
        self.inquiries = Inquiries(self._outputs.health, self._conclude)

    def resume_reporting(self) -> None:
        """Let accesses be reported again once their incident is closed or their mute has ended."""
        names = self._incidents.take_closed_workloads()
        if self._mutes_ended != self._mutes.endings:
            self._mutes_ended = self._mutes.endings
            names, self._muted = names | self._muted, set()
        for name in names:
            if name is None:
                self._catalog.resend_logins()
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

    def missed(self, access: Access, binding: Binding) -> None:
        """Tell a baseline that an access was dropped because the queue was full."""
        if workload := binding.workload:
            before = workload.baseline.status(access.kind)
            workload.baseline.missed(access.kind, 1, time.time())
            if workload.baseline.status(access.kind) != before:
                self._catalog.update_kernel(workload)

    def judge(self, event: AccessEvent, binding: Binding) -> None:
        """Learn, report or count an access, given its origin's binding."""
        workload = binding.workload
        # A program that ebpH itself refused is judged as it would have run.
        attempted = event.access._replace(refused=False) if event.refusal else event.access
        if not (access := _access_to_judge(attempted, binding)):
            self._accesses.settle(event.mark)
            return
        if access.kind == "run" and not (event.access.refused or binding.container):
            self._programs.on_run(event, access, workload.baseline.name if workload else None)
        if not workload:
            rule = signs.first_minute(access, is_login=True)
            if rule and not self._is_muted(event, None, access):
                number = self._report(event, binding, access, Verdict("new", rule.severity, rule))
                self._count_from_now(event.mark, _Counted(None, access, number))
            return
        if signs.is_log_rotation(self._program_of(event), event.uid, access):
            self._accesses.forget(event.mark)  # another program may make the same access
            return
        workload.activity.note(access)
        if excuses.is_reply(access, event.source_port, workload.baseline):
            self._accesses.settle(event.mark)
        elif not self._screen(event, workload, access):
            self._inquire(event, binding, workload, access)

    def _screen(self, event: AccessEvent, workload: Workload, access: Access) -> bool:
        """Settle an access that is covered, learnt or not checked, and return whether it is."""
        if not (verdict := workload.baseline.screen(access, self._monitor.wall_time(event.time))):
            return False
        self._settle(event, covers_siblings=verdict.covers_siblings)
        if verdict.outcome == "unchecked" and access.kind not in ("run", "write"):
            self._catalog.update_kernel(workload)
        return True

    def _settle(self, event: AccessEvent, *, covers_siblings: bool) -> None:
        self._accesses.settle(event.mark)
        if covers_siblings and event.siblings:
            self._accesses.cover(event.siblings)

    def _inquire(
        self, event: AccessEvent, binding: Binding, workload: Workload, access: Access
    ) -> None:
        """Look into a new access. One that nothing can excuse waits only for earlier ones."""
        baseline, uptime = workload.baseline, event.time / SECOND
        event.caller = self._incidents.caller_of(event)
        arguments = tuple(event.caller.context.arguments) if event.caller else ()
        program = self._program_of(event) or "".join(arguments[:1])
        if access.kind == "run" and event.caller and not event.caller.context.arguments_cut:
            is_plain = signs.is_shell(access.object) and signs.starts_one_program(arguments)
            access = access._replace(starts_one_program=is_plain)
        is_command = workload.phases.is_command(event.pid, access.object)
        case = Case(
            access,
            self._monitor.wall_time(event.time),
            uptime,
            workload.habits or Habits(baseline),
            workload.activity,
            Caller(program, arguments, event.has_clients, is_command),
            workload.phases.current(uptime),
            way=way_of(access, event.named_call),
            target=event.target and valid_unicode(event.target),
        )
        number = (
            baseline.departures.incident_of(access) if baseline.departures.has(access) else None
        )
        is_settled = event.refusal or self._incidents.is_open(number)
        may_be_excused = not is_settled and excuses.may_be_excused(access, program)
        inquiry = Inquiry(event, binding, workload, case, may_be_excused)
        self._incidents.evidence.awaited[event.evidence] += 1
        # An exec with a response never waits: the response is added to its incident next.
        if may_be_excused or (self.inquiries.is_busy_with(workload) and not event.refusal):
            self.inquiries.add(inquiry)
        else:
            self._conclude(inquiry, None)

    def _conclude(self, inquiry: Inquiry, excuse: Excuse | None) -> None:
        """Act on an access's excuse. After an error, the kernel sends the access again."""
        event, awaited = inquiry.event, self._incidents.evidence.awaited
        try:
            if self._catalog.get(inquiry.workload.baseline.name) is inquiry.workload:
                self._act_on(inquiry, excuse)
        except Exception as fault:
            self._accesses.forget(event.mark)
            self._outputs.health.skip_event(fault)
        awaited[event.evidence] -= 1
        if not awaited[event.evidence]:
            del awaited[event.evidence]

    def _act_on(self, inquiry: Inquiry, excuse: Excuse | None) -> None:
        event, binding, workload, case, _ = inquiry
        baseline, access = workload.baseline, case.access
        workload.activity.note_new(access, is_temporary=ownership.makes_temporary(case))
        if not excuse:
            if not self._screen(event, workload, access):  # a command may have covered it meanwhile
                self._judge_departure(
                    event, binding, baseline, access, baseline.depart(access, case.time)
                )
            return
        cause = (
            excuse.cause if excuse.age is None else f"{excuse.cause} {roughly(excuse.age)} before"
        )
        is_learnt = excuse.action in ("learn", "phase", "explain") and baseline.absorb(
            access, case.time
        )
        if not is_learnt and excuse.action not in ("ignore", "allow"):
            verdict = baseline.depart(access, case.time)
            severity: Severity = "medium" if excuse.action == "doubt" else "low"
            verdict = verdict._replace(severity=severity, cause=cause)
            self._judge_departure(event, binding, baseline, access, verdict)
            return
        if excuse.action == "allow":
            self._accesses.forget(event.mark)
        else:
            self._settle(event, covers_siblings=excuse.covers_siblings)
        if excuse.action == "phase" and case.phase:
            workload.phases.note_learnt(
                case.phase, access, case.uptime, has_clients=event.has_clients
            )
            self._catalog.in_phases.add(workload)
        elif excuse.action in ("explain", "allow"):
            is_after_fall = case.phase and not case.phase.is_ordered
            if access.kind == "run" and cause and not (baseline.locked or is_after_fall):
                workload.expected.add(event.pid, case)
            is_news = cause and (is_learnt or workload.activity.is_first_allowance(access, excuse))
            if is_news and not self._is_muted(event, baseline.name, access):
                self._report(event, binding, access, Verdict("new", cause=cause))

    def _judge_departure(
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
        elif self._is_muted(event, baseline.name, access):
            baseline.departures.forget(access)
            return
        else:
            number = self._report(event, binding, access, verdict)
        self._count_from_now(event.mark, _Counted(baseline, access, number))

    def _count_from_now(self, mark: Mark, counted: _Counted) -> None:
        self._counted[mark] = counted
        self._has_unread = True
        if len(self._counted) > _MAX_COUNTED:
            oldest = next(iter(self._counted))
            del self._counted[oldest]
            self._accesses.forget(oldest)

    def _program_of(self, event: AccessEvent) -> str | None:
        entry = self._profiles.entry_for(event.ref)
        return entry.executable.path if entry else None

    def _is_muted(self, event: AccessEvent, workload: str | None, access: Access) -> bool:
        program = self._program_of(event)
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
        is_watched = baseline and baseline.status(access.kind) in ("watching", "locked")
        is_shell = verdict.rule is signs.EXEC_SHELL  # no history: it may not be the first shell
        return NewAccess(
            access.kind,
            access.object,
            verdict.severity,
            event.access.refused,
            verdict.rule.phrase if verdict.rule else None,
            baseline.history(access.kind, now)
            if baseline and is_watched and not is_shell
            else None,
            way_of(access, event.named_call),
            by_ring=event.by_ring,
            target=event.target and valid_unicode(event.target),
            lacked_rights=access.refused,
            cause=verdict.cause and valid_unicode(verdict.cause),
        )

    def _report(
        self, event: AccessEvent, binding: Binding, access: Access, verdict: Verdict
    ) -> int:
        """Put an access in an incident and in the logs, and return the incident's ID."""
        baseline = binding.workload.baseline if binding.workload else None
        new_access = self._new_access(event, baseline, access, verdict)
        name, entry = baseline.name if baseline else None, self._profiles.entry_for(event.ref)
        number = self._incidents.on_new_access(
            event,
            Placement(
                baseline,
                bool(binding.exec_session or not baseline),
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
