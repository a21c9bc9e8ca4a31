"""Building a finding's `Source`: facts about its profile, and its workload or login."""

import posixpath
from collections.abc import Set
from typing import NamedTuple

from ebph.daemon.incidents.active import program_key
from ebph.daemon.profiles import Entry
from ebph.host.root import HOST
from ebph.kernel.assets import HOME
from ebph.kernel.events import AccessEvent, FlaggedCallEvent, ThreadEvent
from ebph.kernel.monitor import Monitor
from ebph.model.baselines.baseline import Baseline
from ebph.model.changes.phases import BOOT, CRASH, Phase
from ebph.model.grouping import SECOND
from ebph.model.incident import ProfileFacts, RunContext, Source, known_calls
from ebph.model.profile import Status
from ebph.model.workloads.cgroups import containers_in, place_of
from ebph.model.workloads.logins import Session
from ebph.model.workloads.naming import LAUNCHERS, NOTIFIER_UNITS, SERVICE_MANAGERS, SHELLS
from ebph.wire.replies import ProfileName

_STARTING = frozenset((*SERVICE_MANAGERS, *LAUNCHERS))
"""The programs that, before any workload has begun, do whatever a unit or a command asks for."""


class Placement(NamedTuple):
    """The baseline that a thread belongs to, and whether it is in a login or a launcher.

    An exec session in a container has a baseline, and also counts as a login.
    """

    baseline: Baseline | None = None
    is_login: bool = False
    is_launcher: bool = False
    phase: Phase | None = None
    session: Session | None = None


def _run_context(
    event: FlaggedCallEvent | AccessEvent, where: Placement, program: str, *, is_first: bool
) -> RunContext:
    baseline = where.baseline
    if isinstance(event, FlaggedCallEvent) and event.by_container_runtime:
        return RunContext(
            baseline.name if baseline else None,
            is_ad_hoc=True,
            is_service_manager=True,
            session=where.session,
        )
    if baseline and where.is_login and not where.session:
        return RunContext(baseline.name, is_ad_hoc=True)
    if not baseline or where.session:
        name = posixpath.basename(program)
        starts_units = name in _STARTING or (name in SHELLS and event.ppid == 1)
        return RunContext(
            baseline.name if baseline else None,
            session=where.session,
            is_ad_hoc=where.is_login,
            is_service_manager=starts_units
            if where.is_launcher
            else where.is_login and name in SERVICE_MANAGERS,
            is_off_duty=not event.has_clients,
        )
    is_off_duty = baseline.has_entries("listen") and not event.has_clients
    return RunContext(
        baseline.name,
        set(baseline.kinds_that_are("watching")),
        is_ad_hoc=isinstance(event, FlaggedCallEvent) and event.by_package_manager,
        is_helper=not is_first,
        is_off_duty=is_off_duty,
        occasion=_occasion(where.phase, event, is_off_duty=is_off_duty),
    )


def _is_notifier(cgroup: str, program: str) -> bool:
    """Whether a process is ebph-notify, or its sendmail. Like init, they have no routine."""
    place = place_of(cgroup) if cgroup.startswith("/system.slice/") else None
    is_in_unit = place and place.kind == "unit" and place.name in NOTIFIER_UNITS
    return bool(is_in_unit or (HOST and program == f"{HOME}/bin/ebph-notify"))


def _occasion(
    phase: Phase | None, event: FlaggedCallEvent | AccessEvent, *, is_off_duty: bool
) -> str | None:
    """What began the phase that a finding is part of. A job's runs stay apart, as does learning."""
    if (
        not (phase and phase.is_watched and event.time / SECOND <= phase.settles)
        or event.has_clients
    ):
        return None
    return phase.occasion if is_off_duty or phase.occasion in (BOOT, CRASH) else None


class Sources:
    """Builds the `Source` of each finding."""

    def __init__(self, monitor: Monitor) -> None:
        self._profiles = monitor.profiles
        self._top = monitor.under or 1
        self._facts: dict[object, tuple[Set[int], int]] = {}
        """Cached by the testing set's version, so a flood of anomalies reads it once a tick."""

    def forget(self) -> None:
        """Clear the cache of testing sets."""
        self._facts.clear()

    def begins_workload(self, event: ThreadEvent) -> bool:
        """Whether an event's process is a child of PID 1 or of the `--under` process."""
        return event.ppid == self._top

    def of(
        self,
        event: FlaggedCallEvent | AccessEvent,
        cgroup: str,
        entry: Entry | None,
        names: ProfileName,
        where: Placement,
    ) -> Source:
        """The source of a flagged call or an access."""
        container = next(containers_in(cgroup), None)
        is_main_program = where.baseline is not None and where.baseline.name == names["path"]
        is_first = is_main_program or self.begins_workload(event)
        is_call = entry and isinstance(event, FlaggedCallEvent)
        facts = self._facts_of(entry.ref) if entry and is_call else ProfileFacts()
        context = _run_context(event, where, names["path"], is_first=is_first)
        if entry and is_call and self._is_new_to_profile(where.baseline, entry.ref):
            context = context._replace(is_ad_hoc=True)
        if is_call and not where.baseline and _is_notifier(cgroup, names["path"]):
            context = context._replace(is_ad_hoc=True, is_service_manager=True)
        return Source(
            entry,
            program_key(names["path"], names["key"], container),
            event.uid,
            facts,
            context,
        )

    def _is_new_to_profile(self, baseline: Baseline | None, ref: int) -> bool:
        """Whether a job or a unit is still learning, and came after a profile had been trained.

        It may use a tool in ways that others never did, as a person in a login does.
        """
        if not baseline or baseline.workload_kind not in ("job", "unit"):
            return False
        is_later = baseline.created > self._profiles.state(ref).normal_at / 1e9
        return "run" not in baseline.kinds_that_are("watching") and (
            is_later or baseline.workload_kind == "job"
        )

    def _facts_of(self, ref: int) -> ProfileFacts:
        profiles = self._profiles
        if (version := profiles.testing_version(ref)) not in self._facts:
            state, known = profiles.state(ref), known_calls(profiles.pairs(ref).sets()[1])
            self._facts[version] = known, state.normal_count or state.count
        return ProfileFacts(*self._facts[version], is_locked=profiles.status(ref) is Status.LOCKED)
