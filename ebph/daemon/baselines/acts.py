"""Judging what a baseline's entries cannot: sensitive acts, and bursts."""

from dataclasses import dataclass, replace

from ebph.daemon.baselines.catalog import Binding, Catalog, Workload
from ebph.daemon.baselines.reporting import Reporter
from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Outputs
from ebph.host.users import has_shell, home_of, is_system_account
from ebph.kernel.events import NO_MARK, AccessEvent
from ebph.kernel.monitor import Monitor
from ebph.model.baselines import signs
from ebph.model.baselines.access import Access
from ebph.model.baselines.acts import ACTS
from ebph.model.baselines.baseline import Verdict
from ebph.model.baselines.bursts import Burst
from ebph.model.findings import sensitive
from ebph.model.findings.sensitive import Deed, Person
from ebph.model.grouping import SECOND
from ebph.text import valid_unicode
from ebph.wire import events


@dataclass
class Acts:
    """Finds the sensitive acts of logins and servers, and the bursts that are far above usual."""

    _monitor: Monitor
    _catalog: Catalog
    _incidents: Incidents
    _reporter: Reporter
    _outputs: Outputs

    def settle(self, event: AccessEvent) -> None:
        """Have the kernel skip an access from now on, unless its arguments matter."""
        if sensitive.is_judged_by_arguments(event.access):
            self._monitor.accesses.forget(event.mark)
        else:
            self._monitor.accesses.settle(event.mark)

    def judge_in_login(self, event: AccessEvent, binding: Binding, access: Access) -> None:
        """Report a user's first act of its class, and list any later one as a change."""
        assert binding.workload
        assert binding.login
        baseline, (uid, session) = binding.workload.baseline, binding.login
        now, reporter = self._monitor.wall_time(event.time), self._reporter
        if not (access.kind == "run" and signs.first_minute(access)):
            deed, is_system = self._deed(event, access), is_system_account(access.user)
            is_chore = sensitive.is_housekeeping(deed, event.uid)
            person = Person(
                uid, home_of(uid), is_system, home_of(access.user), has_shell(access.user)
            )
            if is_chore or (is_system and access.kind == "run" and signs.is_shell(access.object)):
                self._monitor.accesses.forget(event.mark)  # the next one may be an act
            else:
                self.settle(event)
            if is_chore or not (act := sensitive.act_in_login(deed, person)):
                return
            access = access._replace(act=act)
        if access.act and ACTS[access.act].in_login == "always":
            if not reporter.is_muted(event, baseline.name, access):
                verdict = Verdict("new", signs.severity_of(access), signs.first_minute(access))
                reporter.report(event, binding, access, verdict)
            return
        numbers = baseline.departures.incidents_of_act(access.act) if access.act else ()
        earlier = next(filter(self._incidents.is_open, numbers), None)
        if not baseline.screen(access, now):
            if not access.act:  # a rule of the first minute is reported in each session
                baseline.departures.forget(access)
            if not earlier or self._incidents.gathers(earlier, session, event.time):
                verdict = baseline.depart(access, now)
                reporter.report_departure(event, binding, baseline, access, verdict)
                return
            self._incidents.count_repeats(earlier, 1)
        if access.act and not reporter.is_muted(event, baseline.name, access):
            change: events.Change = {
                "type": "change",
                "time": now,
                "workload": baseline.name,
                "deed": f"{access.kind} {access.object}" + " (refused)" * access.refused,
                "cause": session.in_words() or "in a login",
                "learnt": 0,
            }
            self._outputs.emit(change)

    def as_act_of_server(self, event: AccessEvent, workload: Workload, access: Access) -> Access:
        """An access with its sensitive act, if it is one that its baseline must not just learn."""
        if access.kind in ("load", "connect", "listen"):
            return access
        baseline, deed = workload.baseline, self._deed(event, access)
        wrote_it = access.kind == "run" and workload.activity.programs.holds(access.object)
        act = sensitive.act_in_server(deed, wrote_it=wrote_it)
        if not act or signs.first_minute(access):
            return access
        if ACTS[act].in_server == "new":
            if baseline.covers(access):
                return access
            if baseline.departures.act_reported_for(access) == act:
                return access._replace(act=act)
            is_back_to_root = act == "root" and workload.activity.began_as_root
            if baseline.status(access.kind) != "learning" or is_back_to_root:
                return access
        caller = self._incidents.caller_of(event)
        ancestors = caller.context.ancestors if caller and not event.uid else []
        parent = next((name for _, name in ancestors), "")
        is_own = sensitive.is_daemons_own_work(deed.program, parent, has_clients=event.has_clients)
        if not is_own and self._is_serving(event, workload):
            return access._replace(act=act)
        return access

    def judge_burst(
        self, event: AccessEvent, binding: Binding, workload: Workload, burst: Burst
    ) -> None:
        """Learn or report a level that a burst has reached. A start or a reload has its own."""
        baseline, uptime = workload.baseline, event.time / SECOND
        phase, now = workload.phases.current(uptime), self._monitor.wall_time(event.time)
        is_early = phase and uptime <= phase.settles and not event.has_clients
        if is_early or sensitive.is_harmless_burst(
            burst, event.access, self._reporter.program_of(event) or ""
        ):
            return
        version = baseline.version
        if not baseline.screen_burst(burst, now):
            about_burst = replace(event, mark=NO_MARK, named_call=None, target=event.access.object)
            verdict = baseline.depart(burst.access, now)
            self._reporter.report_departure(about_burst, binding, baseline, burst.access, verdict)
        elif baseline.version != version:
            self._catalog.update_kernel(workload)

    def _is_serving(self, event: AccessEvent, workload: Workload) -> bool:
        baseline = workload.baseline
        listens = baseline.has_entries("listen")
        has_started = workload.phases.has_started(event.time / SECOND, listens=listens)
        return event.has_clients or (has_started and (listens or baseline.workload_kind != "job"))

    def _deed(self, event: AccessEvent, access: Access) -> Deed:
        caller = self._incidents.caller_of(event)
        return Deed(
            access,
            self._reporter.program_of(event) or "",
            caller.context.arguments if caller else (),
            event.target and valid_unicode(event.target),
        )
