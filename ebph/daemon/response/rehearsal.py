"""Warnings before enforcement: what it would recently have done, and whether that is known.

Incidents are raised under any response, so all the time that a target was checked counts as a
rehearsal. A rehearsal needs `normal_wait`, a week by default, to have seen weekly work.
"""

import time
from collections import defaultdict

from ebph.daemon.profiles import Entry, Profiles
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.baseline import Baseline
from ebph.model.incident import rank
from ebph.model.profile import Status
from ebph.settings.fields import Settings
from ebph.text import amount, counted, listing, roughly, valid_unicode
from ebph.wire import replies

_RECENT_SECONDS = 7 * 86400


def _numbers(rows: list[replies.Incident]) -> str:
    return f"incident{'s' if rows[1:] else ''} {listing([str(row['id']) for row in rows])}"


class Rehearsal:
    """Gives the warnings for any number of targets, from the incidents that were not accepted."""

    def __init__(
        self,
        monitor: Monitor,
        profiles: Profiles,
        incidents: list[replies.Incident],
        settings: Settings,
    ) -> None:
        self._monitor = monitor
        self._profiles = profiles
        self._settings = settings
        self._now = time.time()
        self._by_path: dict[str, list[replies.Incident]] = defaultdict(list)
        self._by_workload: dict[str | None, list[replies.Incident]] = defaultdict(list)
        for row in incidents:
            if row["state"] != "accepted" and self._now - row["last_time"] < _RECENT_SECONDS:
                self._by_path[row["path"]].append(row)
                self._by_workload[row["workload"]].append(row)

    def __call__(self, target: int | Baseline, *, is_locked: bool = False) -> list[str]:
        """The warnings for a profile's ref or a baseline, as sentences without a full stop.

        `is_locked` means that the target is about to be locked.
        """
        if isinstance(target, Baseline):
            return self._of_baseline(target)
        entry = self._profiles.entry_if_registered(target)
        return self._of_profile(entry, is_locked=is_locked) if entry else []

    def _of_profile(self, entry: Entry, *, is_locked: bool) -> list[str]:
        state = self._monitor.profiles.state(entry.ref)
        path, settings, warnings = entry.names()["path"], self._settings, []
        is_locked = is_locked or state.status is Status.LOCKED
        checked = self._now - state.normal_at / 1e9 if state.status.testing else 0
        if checked < settings.normal_wait:
            warning = f"{path} is not rehearsed: it has been checked for only {roughly(checked)}"
            if not state.status.testing:
                warning = f"{path} is not rehearsed: it is still training"
            warnings.append(
                f"{warning}, and an audit skips a program while it trains. It last saw a new pair "
                f"{amount(state.last_mod)} calls ago, of {amount(state.train_count)}; "
                "from now on such work can be held"
            )
        held = [
            row
            for row in self._by_path.get(path, ())
            if row["anomalies"]
            and (
                rank(row["severity"]) >= rank(settings.response_severity)
                or (is_locked and row["new_calls"])
            )
        ]
        if held:
            lfc = max(row["lfc"] for row in held)
            longest = min(settings.delay_factor * 2**lfc / 100, settings.max_delay)
            anomalies = counted(sum(row["anomalies"] for row in held), "anomaly", "anomalies")
            warnings.append(
                f"{path} would have been held in the last week, for {anomalies} in "
                f"{_numbers(held)}, at up to {longest:g} s a call"
            )
        return warnings

    def _of_baseline(self, baseline: Baseline) -> list[str]:
        name, wait, warnings = valid_unicode(baseline.name), self._settings.normal_wait, []
        runs = [it for it in baseline.entries() if it.kind == "run"]
        recent = [it for it in runs if self._now - it.first_use < wait]
        recent.sort(key=lambda entry: -entry.first_use)
        if (history := baseline.history("run", self._now)) < wait:
            warnings.append(
                f"{name} is not rehearsed: it has been known for only {roughly(history)}, "
                "and a program that it runs less often will be refused"
            )
        elif recent:
            programs = listing([valid_unicode(it.object) for it in recent])
            warnings.append(
                f"{name} is not rehearsed: it has only recently begun to run {programs}"
            )
        allowed = {entry.object for entry in runs}
        refused = {
            access["object"]: row
            for row in self._by_workload.get(name, ())
            for access in row["accesses"]
            if access["kind"] == "run" and access["object"] not in allowed
        }
        if refused:
            rows = list({row["id"]: row for row in refused.values()}.values())
            warnings.append(
                f"{name} would have been refused {listing(list(refused))} in the last week, "
                f"in {_numbers(rows)}"
            )
        return warnings
