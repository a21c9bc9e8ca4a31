"""The interface to workloads and baselines for the rest of the daemon."""

import asyncio
import contextlib
import posixpath
import time
from collections import Counter

from ebph.daemon.baselines.adopted import AdoptedProcesses
from ebph.daemon.baselines.ageing import Ageing
from ebph.daemon.baselines.catalog import MAX_WORKLOADS, Catalog
from ebph.daemon.baselines.intake import Intake
from ebph.daemon.baselines.judging import Judge
from ebph.daemon.baselines.lives import Lives
from ebph.daemon.baselines.placing import Placer
from ebph.daemon.baselines.programs import NewPrograms
from ebph.daemon.baselines.reporting import Reporter
from ebph.daemon.baselines.saving import Members, save_baselines
from ebph.daemon.containers import Containers
from ebph.daemon.incidents import Incidents, Placement
from ebph.daemon.outputs import Outputs
from ebph.daemon.pacing import pace
from ebph.daemon.profiles import Profiles
from ebph.daemon.storage import Storage
from ebph.daemon.workers import PATH_SECONDS, StuckError, within
from ebph.errors import EbphError
from ebph.kernel.accesses import LAUNCHER
from ebph.kernel.events import AccessEvent, ExitEvent, OriginEvent, SignalEvent
from ebph.kernel.monitor import Monitor, boot_time
from ebph.kernel.program import Scope
from ebph.model.baselines import signs
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.persistence import PLACE_CLUES
from ebph.model.baselines.places import SECRET_CLUES
from ebph.model.findings.sensitive import LOG_CLUE
from ebph.model.grouping import SECOND
from ebph.model.state import Response
from ebph.model.triage.mutes import Mutes
from ebph.model.workloads import naming
from ebph.model.workloads.containers import ENGINE_HELPERS, ENGINES, OCI_RUNTIMES
from ebph.model.workloads.logins import AUTHENTICATORS
from ebph.settings.fields import Settings
from ebph.store.state import State
from ebph.text import listing, printable, valid_unicode

_ROLES = {
    "launcher": naming.LAUNCHERS,
    "shell": tuple(signs.SHELLS - {"busybox"}),  # its name does not say which program it is
    "interpreter": (*naming.INTERPRETERS, "busybox"),
    "login": naming.LOGIN_PROGRAMS,
    "apt": naming.APT,
    "apt_method": naming.APT_METHODS,
    "dpkg": naming.DPKG,
    "engine": ENGINES,
    "engine_helper": ENGINE_HELPERS,
    "oci_runtime": OCI_RUNTIMES,
    "scheduler": naming.SCHEDULERS,
    "job_runner": naming.JOB_RUNNERS,
    "supervisor": naming.SUPERVISORS,
    "authenticator": AUTHENTICATORS,
    "guarded": tuple(f"{prefix}*" for prefix in signs.GUARDED_NAMES),
}
_CLUES = {"place": (*PLACE_CLUES, LOG_CLUE), "secret": SECRET_CLUES}
_SCANS_PER_WAIT = 10
_SCAN_SECONDS = 0.4, 30
_NEW_ORIGINS_BETWEEN_SCANS = 256
_LONGEST_PAUSE = 30


class Baselines:
    """Keeps the baselines, the kernel's access policies and the database consistent."""

    def __init__(
        self,
        loaded: State,
        storage: Storage,
        monitor: Monitor,
        scope: Scope,
        profiles: Profiles,
        containers: Containers,
        incidents: Incidents,
        mutes: Mutes,
        outputs: Outputs,
        settings: Settings,
    ) -> None:
        self._monitor = monitor
        self._settings = settings
        self._catalog = catalog = Catalog(monitor.accesses, outputs.health, settings)
        self._programs = programs = NewPrograms(
            loaded.programs, storage, monitor, incidents, outputs, settings
        )
        self._reporter = Reporter(monitor, catalog, profiles, incidents, mutes, outputs)
        self._judge = Judge(monitor, catalog, programs, incidents, self._reporter, outputs)
        self._intake = Intake(monitor.accesses, catalog, self._judge, incidents, outputs.health)
        self._members = Members(loaded.members, self._members_of_trees)
        self._lives = lives = Lives(
            monitor, catalog, outputs, is_new_boot=self._members.is_new_boot
        )
        lives.wait = settings.baseline_wait
        self._placer = Placer(monitor, scope, catalog, containers, self._intake.retry_unbound)
        self._adopted = AdoptedProcesses(
            catalog, lives, programs, self._judge, is_first_run=not loaded.baselines
        )
        self._ageing = Ageing(monitor, catalog, outputs)
        self._incidents = incidents
        self._outputs = outputs
        self._adopting = asyncio.Lock()
        self._unplaced: int | None = None
        """`accesses_unplaced` at the last adoption. None forces another adoption."""
        self._adopt_after = self._pause = 0.0
        self._missed = self._refused = self._new_origins = 0
        for baseline in loaded.baselines.values():
            if workload := catalog.add(baseline):
                workload.last_alive = baseline.last_use()
        save_baselines(catalog, incidents.is_kept, storage)
        storage.add(self._members)
        for baseline in loaded.baselines.values():
            baseline.departures.forget_unless_open(incidents.is_open)

    def start(self) -> None:
        """Start monitoring accesses in the kernel, if the setting `baselines` is on."""
        self._monitor.accesses.name_roles(_ROLES)
        self._monitor.accesses.name_clues(_CLUES)
        self._monitor.accesses.switch(on=self._settings.baselines)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        old, self._settings = self._settings, settings
        self._programs.configure(settings)
        self._lives.wait = settings.baseline_wait
        if settings.baselines != old.baselines:
            self._monitor.accesses.switch(on=settings.baselines)
            self._unplaced = None
        if settings.protect != old.protect:
            self._catalog.protect = settings.protect
            for workload in self._catalog:
                if workload.baseline.locked:
                    self._catalog.update_kernel(workload)

    # Kernel events

    def on_origin(self, event: OriginEvent) -> None:
        """Bind a new origin from the kernel to its workload, and follow that workload's start."""
        if event.is_new:
            self._placer.on_origin(event)
            self._new_origins += 1
        self._lives.on_start(event)
        if event.is_new:
            self._intake.retry_unbound()

    def on_signal(self, event: SignalEvent) -> None:
        """Follow root's order to a workload."""
        self._lives.on_signal(event)

    def on_exit(self, event: ExitEvent) -> None:
        """Follow the exit of one of a workload's topmost processes."""
        self._lives.on_exit(event)

    def on_access(self, event: AccessEvent) -> None:
        """Learn or report an access."""
        self._intake.on_access(event)

    def events_were_read(self) -> None:
        """Called after each read of the kernel's buffers."""
        self._intake.events_were_read()

    async def catch_up(self) -> None:
        """Wait until the accesses already received have been judged. In a flood this is slow."""
        self._reporter.resume_reporting()
        await self._placer.in_containers.catch_up()
        await self._intake.catch_up()
        await self._judge.inquiries.catch_up()

    def report_changes(self, *, everything: bool = False) -> None:
        """Log what finished phases have taught. With `everything`, the unfinished ones too."""
        self._lives.report(self._judge.inquiries.is_busy_with, everything=everything)

    # Reading

    @property
    def wait(self) -> float:
        """The setting `baseline_wait`."""
        return self._settings.baseline_wait

    @property
    def reported(self) -> int:
        """How many new accesses there have been."""
        return self._reporter.reported

    @property
    def is_full(self) -> bool:
        """Whether there was no room for the latest of root's new workloads."""
        return self._catalog.is_full

    @property
    def origins(self) -> int:
        """How many origins are bound."""
        return len(self._catalog.bindings)

    def all(self) -> list[Baseline]:
        """Every baseline, by name."""
        return sorted((it.baseline for it in self._catalog), key=lambda baseline: baseline.name)

    def get(self, name: str) -> Baseline | None:
        """The baseline with exactly this name."""
        workload = self._catalog.get(name)
        return workload.baseline if workload else None

    def find(self, name: str) -> Baseline:
        """Find a baseline by a name that an operator typed, or raise EbphError.

        The name may be the full name, its base name, or a unit's name without `.service`. It may be
        escaped or masked as in listings.
        """
        if baseline := self.get(name):
            return baseline
        baselines, masks = self.all(), self._outputs.masks
        for baseline in baselines if "\\" in name else ():
            if name in (valid_unicode(baseline.name), printable(baseline.name)):
                return baseline
        if baseline := self.get(masks.unmasked(name, (it.name for it in baselines))):
            return baseline
        found = [it for it in baselines if posixpath.basename(it.name) in (name, f"{name}.service")]
        if len(found) > 1:
            names = listing([it.name for it in found])
            raise EbphError(
                f"several workloads are called {name[:80]!r}: {names}", "Give the full name."
            )
        if not found:
            alike = [repr(it.name) for it in self.all() if name in it.name]
            hint = f"Names containing it: {listing(alike)}." if alike else "See `ebph-ps -w`."
            raise EbphError(f"there is no workload {name[:512]!r}", hint)
        return found[0]

    def name_of(self, origin: int) -> str | None:
        """The workload of a thread with this origin; None for a launcher."""
        workload = self._catalog.workload_of(origin)
        return workload.baseline.name if workload else None

    def placement(self, origin: int) -> Placement:
        """The baseline of a thread with this origin, and whether it is in a login or a launcher."""
        binding = self._catalog.bindings.get(origin) if self._settings.baselines else None
        session = binding.login.session if binding and binding.login else None
        if binding and (workload := binding.workload):
            phase = workload.phases.current(boot_time() / SECOND)
            is_login = bool(binding.exec_session or session)
            return Placement(workload.baseline, is_login, phase=phase, session=session)
        return Placement(is_login=bool(session), is_launcher=origin == LAUNCHER, session=session)

    def login_origins(self) -> set[int]:
        """The origins of logins and exec sessions, which are checked only for a few acts."""
        bindings = self._catalog.bindings.items() if self._settings.baselines else ()
        return {origin for origin, it in bindings if it.workload and (it.login or it.exec_session)}

    def checked_origins(self) -> set[int]:
        """The origins whose baseline is watching every kind of access."""
        if not self._settings.baselines:
            return set()
        return {
            origin
            for workload in self._catalog
            if workload.origins and workload.baseline.stage() in ("watching", "locked")
            for origin in workload.origins
        } - self.login_origins()

    def is_protected(self, baseline: Baseline) -> bool:
        """Whether `protect` keeps a baseline from ever refusing a program."""
        return self._catalog.is_protected(baseline)

    def refusing(self) -> list[Baseline]:
        """The baselines that refuse other programs if their response is `enforce`."""
        workloads = self._catalog if self._settings.baselines else ()
        return [it.baseline for it in workloads if self._catalog.refuses(it)]

    def any_enforced(self) -> bool:
        """Whether a baseline has enforce as its own response."""
        return any(it.baseline.response is Response.ENFORCE for it in self._catalog)

    async def process_counts(self) -> Counter[str]:
        """How many processes each workload has. This also updates the counts of repeats."""
        await self._reporter.count_repeats()
        await pace()
        return Counter(self._names_by_pid().values())

    # Changing

    def changed(self, baseline: Baseline) -> None:
        """Apply an operator's change to a baseline in the kernel."""
        if workload := self._catalog.get(baseline.name):
            self._catalog.update_kernel(workload, resend=True)

    def add(self, baseline: Baseline) -> None:
        """Add a baseline with a new name. Raises EbphError if there is no room."""
        if not (workload := self._catalog.add(baseline)):
            message = f"there are {MAX_WORKLOADS} workloads already, all running or checked"
            raise EbphError(message, "Delete one first.")
        workload.belongs_to_root = True

    def delete(self, baseline: Baseline) -> None:
        """Delete a baseline. If its workload still has processes, they get an empty one."""
        catalog = self._catalog
        if not (workload := catalog.get(baseline.name)):
            return
        catalog.remove(workload)
        running = self._monitor.in_use("origin")
        fresh = None
        if workload.origins & running:
            fresh = catalog.add(Baseline(baseline.name, baseline.workload_kind, time.time()))
        for origin in list(workload.origins):
            if fresh:
                catalog.rebind(origin, fresh)
            else:
                catalog.unbind(origin)
                self._monitor.accesses.origins.disown(origin)

    async def adopt(self) -> None:
        """Give a workload to processes that have none. If slow, this ends in the background."""
        with contextlib.suppress(StuckError):
            await within(PATH_SECONDS, "/proc", self._adopt())

    # Periodic tasks

    async def tick(self) -> None:
        """Read the kernel's counters. When a scan is due, free idle origins and age baselines."""
        self._reporter.resume_reporting()
        self.report_changes()
        await self._reporter.count_repeats_if_due()
        counters = self._monitor.counters()
        if (missed := counters["accesses_missed"] + counters["accesses_unlearnt"]) != self._missed:
            self._missed = missed
            await self._ageing.take_missed()
        shortest, longest = _SCAN_SECONDS
        interval = min(max(self.wait / _SCANS_PER_WAIT, shortest), longest)
        was_full = counters["origins_refused"] != self._refused
        is_filling = was_full or self._new_origins >= _NEW_ORIGINS_BETWEEN_SCANS
        if self._ageing.elapsed < interval and not is_filling:
            return
        self._refused, self._new_origins = counters["origins_refused"], 0
        await pace()
        in_use = self._monitor.in_use("origin")
        # Surplus origins that cannot be freed yet count as new, so that the next scan comes soon.
        self._new_origins += self._placer.free_idle(in_use, adopted_too=not self._adopting.locked())
        if in_use - {LAUNCHER} - self._catalog.bindings.keys():
            self._unplaced = None
        is_on = self._settings.baselines and self._monitor.monitoring
        await self._ageing.advance(in_use, self.wait, 2 * interval + 1 if is_on else 0)

    async def save_progress(self) -> None:
        """Bring each baseline's progress in learning up to now, for the last save."""
        longest = _SCAN_SECONDS[1] if self._settings.baselines else 0
        await self._ageing.advance(self._monitor.in_use("origin"), self.wait, longest)
        for workload in self._catalog:
            workload.baseline.save_progress()

    async def adopt_unplaced(self) -> None:
        """Adopt processes if accesses have no workload, backing off while that does not help."""
        if (
            self._unplaced == self._monitor.counters()["accesses_unplaced"]
            and not self._intake.unbound
        ):
            self._pause = 0
        elif time.monotonic() >= self._adopt_after:
            await self._adopt()
            self._adopt_after = time.monotonic() + self._pause
            self._pause = min(2 * self._pause + 0.25, _LONGEST_PAUSE)

    async def report_programs(self) -> None:
        """Report the programs that the host has run for the first time."""
        await self._programs.report()

    async def _adopt(self) -> None:
        async with self._adopting:
            began, self._unplaced = boot_time(), self._monitor.counters()["accesses_unplaced"]
            if self._settings.baselines:
                threads = self._monitor.threads()
                members = await self._placer.adopt(threads, self._members.remembered)
                self._members.remembered = {}
                await self._adopted.examine(members, threads)
            self._intake.retry_unbound(give_up_before=began)

    def _members_of_trees(self) -> dict[int, str]:
        kinds = "tree", "job"
        trees = {it.baseline.name for it in self._catalog if it.baseline.workload_kind in kinds}
        return {pid: name for pid, name in self._names_by_pid().items() if name in trees}

    def _names_by_pid(self) -> dict[int, str]:
        threads = self._monitor.threads()
        return {it.pid: name for it in threads if (name := self.name_of(it.origin))}
