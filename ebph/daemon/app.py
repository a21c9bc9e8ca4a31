"""The daemon's parts wired together, and the timers that drive them."""

import asyncio
import contextlib
import fcntl
import os
import time
from collections.abc import Awaitable, Callable

from ebph import __version__
from ebph.daemon.baselines import Baselines
from ebph.daemon.configuration import Configuration
from ebph.daemon.containers import Containers
from ebph.daemon.dispatch import Dispatcher
from ebph.daemon.incidents import Incidents, ToReport
from ebph.daemon.memory import release_memory_as_it_grows, release_unused_memory
from ebph.daemon.notifications import NotifierSession, Outbox
from ebph.daemon.outputs import LossWarnings, MetricsExporter, Outputs, now
from ebph.daemon.pacing import pace
from ebph.daemon.profiles import Profiles
from ebph.daemon.recordings import ChunkRouter, EvidenceRecorder
from ebph.daemon.response import Responder
from ebph.daemon.status import StatusReader
from ebph.daemon.storage import Scope as SaveScope
from ebph.daemon.storage import Storage
from ebph.daemon.ticks import Ticks
from ebph.daemon.triage import AutomaticLearning, MuteCommands, load_mutes
from ebph.daemon.turns import Turns
from ebph.daemon.workers import DISK_SECONDS, StuckError, in_thread, within
from ebph.errors import EbphError, UnfitError, reason
from ebph.host import procfs
from ebph.kernel.monitor import Monitor, boot_time
from ebph.kernel.program import Scope
from ebph.paths import Paths
from ebph.settings.sources import Sources
from ebph.store.folder import remove_partial_files
from ebph.wire.counters import lost_events
from ebph.wire.events import Message

_LAST_HASHES_SECONDS = 2
_ACTIVITY_COUNTERS = (
    "unwatched_calls",
    "accesses_unplaced",
    "accesses_missed",
    "accesses_unlearnt",
    "origins_refused",
    "anomalies_lost",
    "notices_lost",
)
"""Kernel counters that signal work for a periodic task, for which no event is sent."""


async def lock_state_folder(paths: Paths) -> int:
    """Make the state folder, and return a descriptor whose lock keeps other daemons out of it."""
    try:
        paths.profiles.mkdir(0o700, parents=True, exist_ok=True)
        # The pid file does not keep out a daemon in a container.
        lock = os.open(paths.profiles, os.O_RDONLY)
        # A killed daemon holds this lock slightly longer than its pid file's lock, so wait for it.
        await in_thread(paths.profiles, lambda: fcntl.flock(lock, fcntl.LOCK_EX), DISK_SECONDS)
        remove_partial_files(paths.profiles)
    except StuckError:
        message = f"another ebphd, on the host or in a container, is using {paths.profiles}"
        raise EbphError(message, "Stop that one first.") from None
    except OSError as error:
        message = f"cannot use {paths.profiles}: {reason(error)}"
        raise UnfitError(message, "Make it a folder that root can write to.") from None
    return lock


class App:
    """All parts of the daemon except the socket server, created in order of dependency."""

    def __init__(self, paths: Paths, sources: Sources, scope: Scope, lock: int) -> None:
        settings = sources.read()
        self._state_lock = lock
        self.outputs = outputs = Outputs(paths, settings)
        self.monitor = monitor = Monitor(settings, scope, paths.cache)
        self.storage = storage = Storage(paths, outputs, settings)
        loaded = storage.load()
        mutes = load_mutes(loaded.mutes, storage)
        # Before the incidents, so that a save which has an incident has its announcement too.
        self._outbox = outbox = Outbox(loaded, storage, outputs, paths.logs / "events.jsonl")
        self.profiles = profiles = Profiles(storage, monitor, scope, outputs, settings)
        self.containers = containers = Containers(outputs.health, settings)
        self.router = router = ChunkRouter(monitor.recorder, outputs.health)
        evidence = EvidenceRecorder(paths.evidence, monitor, router, outputs.health, settings)
        self.incidents = incidents = Incidents(
            loaded.incidents,
            storage,
            monitor,
            profiles,
            containers,
            evidence,
            mutes,
            outputs,
            settings,
        )
        self.baselines = baselines = Baselines(
            loaded,
            storage,
            monitor,
            scope,
            profiles,
            containers,
            incidents,
            mutes,
            outputs,
            settings,
        )
        self.responder = responder = Responder(
            monitor, profiles, baselines, incidents, outputs, settings
        )
        self.mutes = MuteCommands(mutes, profiles, baselines, outputs)
        self._learning = AutomaticLearning(monitor, outputs, settings)
        self.dispatcher = Dispatcher(
            monitor,
            profiles,
            containers,
            baselines,
            incidents,
            responder,
            router,
            evidence,
            outputs.health,
        )
        self.notifier = NotifierSession(outbox, lambda: incidents.rows().values(), storage, outputs)
        self.status = status = StatusReader(
            monitor,
            scope,
            outputs.health,
            storage,
            mutes,
            profiles,
            containers,
            baselines,
            incidents,
            responder,
            self.notifier,
            settings,
        )
        self.exporter = exporter = MetricsExporter(status.read, outputs.health, settings)
        self._ticks = Ticks(self._activity, settings)
        parts = (
            outputs,
            monitor,
            storage,
            profiles,
            containers,
            baselines,
            evidence,
            incidents,
            responder,
            self._learning,
            status,
            exporter,
            self._ticks,
        )
        self.turns = turns = Turns()
        self.configuration = Configuration(sources, settings, parts, turns, profiles, exporter)
        self._losses = LossWarnings(outputs)
        self._timers: list[asyncio.Task[None]] = []

    async def start(self, on_fault: Callable[[BaseException], None]) -> None:
        """Load the saved profiles and begin monitoring. `on_fault` is called if a timer crashes."""
        await self.exporter.listen_if_down()
        self.incidents.restore(await self._outbox.recover())
        with contextlib.suppress(EbphError):  # `status` shows a failure
            await self.storage.save(SaveScope.TICK)  # creates the database if needed
        await self.profiles.load()
        loaded = len(self.profiles)
        self.baselines.start()
        self.dispatcher.listen()
        self.monitor.track_processes()
        self.monitor.resume()
        await self.profiles.adopt_threads()
        await self.dispatcher.catch_up()
        await self.baselines.adopt()
        await self.responder.review()
        release_unused_memory()
        pid, when = os.getpid(), now()
        self.storage.history.note_start(when)
        message = f"ebpH {__version__} is monitoring as PID {pid}, with {loaded} saved profiles"
        self.outputs.emit(
            Message(type="daemon", time=when, message=message, login_uid=procfs.login_uid(pid))
        )
        self._start_timers(on_fault)

    async def stop(self) -> None:
        """Stop monitoring, and save."""
        self.turns.close()
        self.monitor.pause()
        await self.responder.review()
        await self.dispatcher.catch_up()
        await self.baselines.save_progress()
        self.baselines.report_changes(everything=True)
        self.report_incidents("all")
        # Run these concurrently, so that the timeouts for hung disks overlap.
        evidence = asyncio.create_task(self._stop_evidence())
        metrics = asyncio.create_task(self.exporter.stop())
        try:
            await self.dispatcher.catch_up(_LAST_HASHES_SECONDS)
            self._losses.report(self.status.counters(), final=True)
            await self.storage.close()
        except EbphError as error:
            self.outputs.say("error", f"The last changes are only in the log: {error.message}.")
            raise
        finally:
            await asyncio.gather(evidence, metrics)
            for timer in self._timers:
                timer.cancel()
            self._losses.report(self.status.counters(), final=True)
            self.outputs.say("daemon", "ebpH has stopped")
            await self.outputs.written()
            # The next daemon may start while the kernel is still closing this one's hooks.
            fcntl.flock(self._state_lock, fcntl.LOCK_UN)

    def report_incidents(self, which: ToReport) -> None:
        """Let triage learn from some active incidents, and then file them."""
        reports = self.incidents.take_reports(which)
        for report, active in reports:
            self._learning.learn_from(report, active)
        self.incidents.file(report for report, _ in reports)

    async def _stop_evidence(self) -> None:
        try:
            await within(DISK_SECONDS, "evidence", self.incidents.save_evidence(end_all=True))
        except StuckError:
            self.outputs.say("error", "The latest evidence was not saved: its disk hangs.")

    def _start_timers(self, on_fault: Callable[[BaseException], None]) -> None:
        """Start the periodic tasks. Each runs separately, so a slow disk delays only one."""

        def ended(timer: asyncio.Task[None]) -> None:
            if not timer.cancelled() and (fault := timer.exception()):
                on_fault(fault)

        tasks = (
            self._tick,
            lambda: self.storage.save_if_due(self._ticks.seconds),
            self.storage.upkeep.maintain,
            self.incidents.prune,
            self.incidents.save_evidence,
            self.mutes.expire,
            self.responder.tick,
            self.notifier.check_presence,
            release_memory_as_it_grows,
            self.exporter.listen_if_down,
            self.exporter.write_if_due,
            self.profiles.adopt_if_needed,
            self.profiles.expire,
            self.containers.forget_ended,
            self.baselines.tick,
            self.baselines.adopt_unplaced,
            self.baselines.report_programs,
        )
        self._timers = [asyncio.create_task(self._repeat(task)) for task in tasks]
        self._timers.append(asyncio.create_task(self._ticks.run()))
        for timer in self._timers:
            timer.add_done_callback(ended)

    async def _repeat(self, task: Callable[[], Awaitable[None]]) -> None:
        last_failure = None
        while True:
            await self._ticks.next()
            await pace()
            try:
                await task()
            except (EbphError, OSError) as error:
                if str(error) != last_failure:
                    self.outputs.say("error", str(error))
                last_failure = str(error)
            else:
                last_failure = None

    def _activity(self) -> object:
        """A value that changes with each event and request, and constantly during enforcement."""
        if self.responder.targets.is_enforcing:
            return time.monotonic()
        counters = self.monitor.counters(_ACTIVITY_COUNTERS)
        return self.dispatcher.handled, self.dispatcher.catch_ups, counters

    async def _tick(self) -> None:
        self.monitor.follow_clock()
        self.dispatcher.drain()
        self.report_incidents("due")  # before any await, so that this tick's save has them
        await pace()
        self.monitor.profiles.normalize_if_due(boot_time())
        await pace()
        self.dispatcher.drain()
        self.profiles.tick()
        counters = self.status.counters()
        self.dispatcher.renew_stale_buffers(lost_events(counters))
        self._losses.report(counters)
        self.outputs.log_problems()
        self.outputs.flush()
