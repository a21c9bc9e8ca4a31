"""Checking each access against its baseline, and looking into the new ones."""

import time
from dataclasses import dataclass

from ebph.daemon.baselines.acts import Acts
from ebph.daemon.baselines.catalog import Binding, Catalog, Workload
from ebph.daemon.baselines.containers import access_of_exec_session
from ebph.daemon.baselines.inquiries import Inquiries, Inquiry
from ebph.daemon.baselines.programs import NewPrograms
from ebph.daemon.baselines.reporting import Reporter
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs
from ebph.kernel.events import AccessEvent
from ebph.kernel.monitor import Monitor
from ebph.model.baselines import signs
from ebph.model.baselines.access import Access, way_of
from ebph.model.baselines.baseline import Verdict
from ebph.model.changes import excuses, ownership
from ebph.model.changes.cases import Caller, Case, Excuse, Habits
from ebph.model.grouping import SECOND
from ebph.model.incident import Severity
from ebph.text import roughly, valid_unicode

_EXEC_SESSION = "privilege", "exec"
"""The kind and object that the kernel sends when an exec session starts in a container."""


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
    breaks_rule = is_never_learnt and access.kind != "write" and signs.first_minute(access)
    return access if breaks_rule or not is_never_learnt else None


@dataclass
class Judge:
    """Asks the baseline for a verdict on each access, and acts on it."""

    _monitor: Monitor
    _catalog: Catalog
    _programs: NewPrograms
    _incidents: Incidents
    _reporter: Reporter
    _outputs: Outputs

    def __post_init__(self) -> None:
        self._accesses = self._monitor.accesses
        self._acts = Acts(
            self._monitor, self._catalog, self._incidents, self._reporter, self._outputs
        )
        self.inquiries = Inquiries(self._outputs.health, self._conclude)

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
            rule = signs.first_minute(access) if access.kind == "run" else None
            if rule and not self._reporter.is_muted(event, None, access):
                number = self._reporter.report(
                    event, binding, access, Verdict("new", rule.severity, rule)
                )
                self._reporter.count_from_now(event.mark, None, access, number)
            return
        if binding.login:
            self._acts.judge_in_login(event, binding, access)
            return
        if signs.is_log_rotation(self._reporter.program_of(event), event.uid, access):
            self._accesses.forget(event.mark)  # another program may make the same access
            return
        if event.burst:
            self._acts.judge_burst(event, binding, workload, event.burst)
        workload.activity.note(access)
        access = self._acts.as_act_of_server(event, workload, access)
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
        self._acts.settle(event)
        if covers_siblings and event.siblings:
            self._accesses.cover(event.siblings)

    def _inquire(
        self, event: AccessEvent, binding: Binding, workload: Workload, access: Access
    ) -> None:
        """Look into a new access. One that nothing can excuse waits only for earlier ones."""
        baseline, uptime = workload.baseline, event.time / SECOND
        event.caller = self._incidents.caller_of(event)
        arguments = tuple(event.caller.context.arguments) if event.caller else ()
        program = self._reporter.program_of(event) or "".join(arguments[:1])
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
                self._reporter.report_departure(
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
            self._reporter.report_departure(event, binding, baseline, access, verdict)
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
            if is_news and not self._reporter.is_muted(event, baseline.name, access):
                self._reporter.report(event, binding, access, Verdict("new", cause=cause))
