"""The daemon's parts, and the work that they do by the clock."""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable

from ebph import __version__
from ebph.daemon.dispatch import Findings
from ebph.daemon.incidents.archive import Casebook
from ebph.daemon.incidents.tracker import Incidents
from ebph.daemon.memory import Trimmer
from ebph.daemon.outputs.events import Outputs
from ebph.daemon.outputs.exporter import Exporter
from ebph.daemon.outputs.losses import LossReporter
from ebph.daemon.profiles.adoption import Adopter
from ebph.daemon.profiles.catalog import Catalog
from ebph.daemon.profiles.expiry import Sweeper
from ebph.daemon.profiles.identity import Registrar
from ebph.daemon.profiles.loading import Loader
from ebph.daemon.profiles.saving import Saver
from ebph.daemon.recordings.evidence import Evidence
from ebph.daemon.recordings.router import Pump
from ebph.daemon.response.responder import Responder
from ebph.errors import EbphError, UnfitError, reason
from ebph.host import procfs
from ebph.kernel.monitor import Monitor, boot_time, release_memory
from ebph.kernel.program import Scope
from ebph.paths import Paths
from ebph.settings.fields import Settings
from ebph.settings.sources import Sources
from ebph.store.directory import Store
from ebph.store.incidents import IncidentStore

TICK_SECONDS = 0.5
_SAVE_RETRY_SECONDS = 5


class Daemon:
    """Everything but the socket and the process."""

    def __init__(self, paths: Paths, sources: Sources, scope: Scope) -> None:
        self.sources = sources
        self.scope = scope
        self.settings = settings = sources.read()
        self.started = round(time.time(), 3)
        store = Store(paths.profiles)
        try:
            store.prepare()
        except OSError as error:
            message = f"cannot use {paths.profiles}: {reason(error)}"
            raise UnfitError(message, "Make it a folder that root can write to.") from None
        self.outputs = outputs = Outputs(paths.logs, settings)
        self.monitor = monitor = Monitor(settings, scope, paths.cache)
        self.catalog = catalog = Catalog(monitor.profiles, settings)
        self.registrar = registrar = Registrar(monitor, catalog, outputs, settings)
        self.casebook = Casebook(IncidentStore(paths.incidents), outputs)
        self.incidents = Incidents(monitor, self.casebook, outputs)
        self.responder = Responder(monitor, outputs, settings)
        self.pump = Pump(monitor)
        self.evidence = Evidence(paths.evidence, monitor, self.pump)
        self.findings = Findings(
            monitor, registrar, self.incidents, self.evidence, self.responder, outputs
        )
        self.pump.find_sinks = self.findings.drain
        self.loader = Loader(store, monitor, catalog, registrar, outputs)
        self.saver = Saver(store, monitor.profiles, catalog, outputs)
        self.sweeper = Sweeper(monitor, catalog, registrar, outputs)
        self.adopter = Adopter(monitor, scope)
        self.exporter = Exporter()
        self.subscriber_lines_lost = 0
        self._losses = LossReporter(outputs)
        self._chores: list[asyncio.Task[None]] = []
        self._last_save = time.monotonic()

    async def start(self) -> None:
        """Load the saved profiles, and begin monitoring."""
        await self.exporter.start(self.settings)
        self.loader.load(self.settings)
        loaded = len(self.catalog)
        self.findings.listen()
        asyncio.get_running_loop().add_reader(self.monitor.recorder.descriptor, self.pump.run)
        self.monitor.track_processes()
        await self.turn_on()
        await self.responder.review()
        release_memory()
        message = (
            f"ebpH {__version__} is monitoring as PID {os.getpid()}, with {loaded} saved profiles"
        )
        self.outputs.emit("daemon", message=message, login_uid=procfs.login_uid(os.getpid()))
        for problem in self.exporter.problems:
            self.outputs.emit("error", message=f"Metrics: {problem}. It is tried until it works.")
        chores = (
            self._tick,
            self._save_if_due,
            self.save_incidents,
            self.responder.tick,
            Trimmer().trim_if_grown,
            self.exporter.listen_if_down,
            self.exporter.write_if_due,
            lambda: self.adopter.adopt_strays(self.settings),
            lambda: self.sweeper.sweep(self.settings),
        )
        self._chores = [asyncio.create_task(self._repeat(chore)) for chore in chores]

    async def stop(self) -> None:
        """Stop monitoring, and save."""
        self.monitor.pause()
        await self.responder.review()
        self.findings.drain()
        self.incidents.end_all()
        self.evidence.close_finished(everything=True)
        await self.save_incidents()
        await self.registrar.settle(2)
        try:
            await self.saver.save()
        finally:
            for chore in self._chores:
                chore.cancel()
            await self.exporter.stop()
            self._losses.report(self.counters(), final=True)
            self.outputs.emit("daemon", message="ebpH has stopped")
            self.outputs.flush()

    async def turn_on(self) -> None:
        """Begin counting calls, in every thread in scope."""
        self.monitor.resume()
        await self.adopter.adopt(self.settings)
        self.findings.drain()

    async def apply(self, settings: Settings) -> None:
        """Put settings in force."""
        if fixed := self.settings.needs_restart_for(settings):
            message = f"{' and '.join(fixed)} cannot change while the daemon runs"
            raise EbphError(
                message, "Nothing was changed. Put it in the settings file and restart."
            )
        await self.exporter.configure(settings)
        exclusions_changed = settings.exclude != self.settings.exclude
        if exclusions_changed:
            await self.saver.save()
        self.settings = self.responder.settings = settings
        self.outputs.configure(settings)
        self.catalog.configure(settings)
        self.monitor.configure(settings)
        self.registrar.configure(settings)
        if exclusions_changed:
            self.loader.load(settings)
            self.monitor.profiles.clear_exclusions()
            for entry in self.catalog:
                if self.registrar.excludes(entry.executable):
                    self.registrar.exclude(entry)
            if self.monitor.monitoring:
                await self.adopter.adopt(settings, excluded_too=True)

    def problems(self) -> list[str]:
        """What does not work at present."""
        parts = self.responder, self.saver, self.casebook, self.evidence
        problems = [part.problem for part in parts if part.problem]
        return problems + self.exporter.problems + self.outputs.problems

    def counters(self) -> dict[str, int]:
        """Everything that is counted, in the kernel and here."""
        counters = self.monitor.counters()
        counters["notices_limited"] += self.outputs.limited
        counters["scripts_missed"] += self.adopter.scripts_missed
        counters["records_lost"] += self.pump.dropped
        return counters | {
            "anomalies_delivered": self.findings.anomalies_delivered,
            "log_lines_lost": self.outputs.lost,
            **{f"{name}_lost": count for name, count in self.outputs.forwarder.lost.items()},
            "subscriber_lines_lost": self.subscriber_lines_lost,
            "hook_runs_skipped": self.monitor.hooks.skipped_runs(),
            "profiles_damaged": self.loader.damaged,
            "profiles_left_out": self.loader.left_out,
            "profiles_expired": self.sweeper.dropped,
            "evidence_dropped": self.evidence.dropped,
            "runs_of_drift": self.incidents.drifts,
            "incidents_dropped": self.casebook.dropped,
        }

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        last_failure = None
        while True:
            await asyncio.sleep(TICK_SECONDS - time.monotonic() % TICK_SECONDS)  # all wake together
            try:
                await chore()
            except (EbphError, OSError) as error:
                if str(error) != last_failure:
                    self.outputs.emit("error", message=str(error))
                last_failure = str(error)

    def on_fault(self, callback: Callable[[BaseException], None]) -> None:
        """Call back if a chore ends in an error that nothing here expects."""

        def ended(chore: asyncio.Task[None]) -> None:
            if not chore.cancelled() and (fault := chore.exception()):
                callback(fault)

        for chore in self._chores:
            chore.add_done_callback(ended)

    async def _tick(self) -> None:
        self.monitor.follow_clock()
        self.monitor.profiles.ripen(boot_time())
        self.findings.drain()
        self.incidents.advance()
        self.casebook.prune(self.settings)
        self.registrar.collect_unannounced()
        self.monitor.pool.recycle()
        counters = self.counters()
        self.findings.renew_if_stale(counters["anomalies_lost"] + counters["notices_lost"])
        self._losses.report(counters)
        self.outputs.flush()

    async def _save_if_due(self) -> None:
        interval = self.settings.save_interval
        if self.saver.problem:
            interval = min(interval, _SAVE_RETRY_SECONDS)
        if time.monotonic() - self._last_save >= interval - TICK_SECONDS:
            await self.save_quietly()

    async def save_incidents(self) -> None:
        """Bring incidents and their evidence on disk up to date."""
        self.evidence.close_finished()
        await self.evidence.save(self.settings, self.casebook, self.incidents)
        await self.casebook.save()

    async def save_quietly(self) -> None:
        """Save the profiles. A failure is in the log and in `problems`, and is tried again."""
        self._last_save = time.monotonic()
        with contextlib.suppress(EbphError):
            await self.saver.save()
