"""Learning from an incident without an operator: after an upgrade, or when it recurs."""

import time

from ebph.daemon.incidents import ActiveIncident
from ebph.daemon.outputs import Outputs, now
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.access import Access
from ebph.model.findings import upgrades as rules
from ebph.model.findings.recurrences import Recurrences
from ebph.model.grouping import Report
from ebph.model.incident import Incident
from ebph.model.profile import Status
from ebph.settings.fields import Settings
from ebph.wire import events


class AutomaticLearning:
    """Learns from each report before it is filed. Locked profiles and baselines never learn."""

    def __init__(self, monitor: Monitor, outputs: Outputs, settings: Settings) -> None:
        self._monitor = monitor
        self._outputs = outputs
        self._recurrences = Recurrences()
        self._started = time.time()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._rules = settings.rules

    def learn_from(self, report: Report, active: ActiveIncident) -> None:
        """Learn whatever the rules allow from the findings that are new in a report."""
        if not (report.event or report.action == "fold"):
            return
        try:
            self._relearn_after_upgrade(report.incident, active)
            self._absorb_recurring_pairs(report.incident, active)
        except Exception as fault:  # the incident must still be filed
            self._outputs.health.skip_event(fault)

    def _relearn_after_upgrade(self, incident: Incident, active: ActiveIncident) -> None:
        """Learn an incident's new behaviour, if a trusted upgrade fully explains it.

        If its profile goes back to training for that, the incident is `medium` at most.
        """
        latest = max((upgrade["time"] for upgrade in active.upgrades), default=0)
        is_trusted = latest and time.time() - max(latest, self._started) < rules.TRUSTED_SECONDS
        if not is_trusted or active.runs_replaced_code or not rules.is_typical_of_upgrade(incident):
            return
        if active.baseline and not active.baseline.locked:
            accesses = [Access(it.kind, it.object, it.lacked_rights) for it in incident.accesses]
            if shipped := [
                it for it in accesses if it.kind != "load" or it.object in active.shipped
            ]:
                active.baseline.accept(shipped, time.time())
        if not (active.entry and active.entry.ref):
            return
        state = self._monitor.profiles.state(active.entry.ref)
        is_busy = self._rules.is_busy(state.train_count)
        is_outdated = state.status is Status.NORMAL and state.normal_at / 1e9 < latest
        if is_outdated and rules.calls_for_retraining(incident, is_busy=is_busy):
            answer = self._monitor.commands.send("tolerize", active.entry.ref)
            active.is_retraining = answer.result == "done"
        if active.is_retraining and is_outdated:
            incident.severity = "medium" if incident.severity == "high" else incident.severity
            path = active.profile["path"]
            self._outputs.say("daemon", f"{path} is training again, after an upgrade")

    def _absorb_recurring_pairs(self, incident: Incident, active: ActiveIncident) -> None:
        """Teach a normal profile the pairs of a `low` incident that have recurred often enough."""
        profiles, entry = self._monitor.profiles, active.entry
        pairs = self._recurrences.absorbed_after(incident, self._rules)
        if pairs and entry and entry.ref and profiles.status(entry.ref) is Status.NORMAL:
            profiles.teach(entry.ref, pairs, [])
            event: events.ProfileEvent = {"type": "pairs_absorbed", "time": now(), **entry.names()}
            self._outputs.emit(event)
