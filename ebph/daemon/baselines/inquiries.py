"""Gathering the facts about each new access, by which model/changes/ may excuse it."""

import asyncio
import glob
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

from ebph.daemon.baselines.catalog import Binding, Workload
from ebph.daemon.outputs import Health
from ebph.daemon.pacing import paced
from ebph.daemon.workers import StuckError, in_thread
from ebph.host import surroundings
from ebph.host.cgroups import unit_of
from ebph.host.users import real_accounts
from ebph.kernel.events import AccessEvent
from ebph.kernel.monitor import boot_time
from ebph.model.baselines import shapes
from ebph.model.baselines.access import KINDS, Access
from ebph.model.baselines.patterns.folders import is_system
from ebph.model.baselines.places import File
from ebph.model.baselines.signs import severity_of
from ebph.model.changes import excuses
from ebph.model.changes.cases import NOWHERE, Account, Case, Excuse, Habits, Place, Settings
from ebph.model.changes.causes import UNIT_FOLDER
from ebph.model.changes.ownership import account_in, is_interpreted
from ebph.model.workloads.cgroups import user_of

MAX_WAITING = 8192
"""How many accesses may wait, and half as many of one workload. Further ones get no excuse."""
_SHORT_QUEUE = 64
"""A workload with fewer waiting may always add one, so that others' floods cost it no excuse."""
_BATCH = 256
_THREADS = 16
_COMPILED_TABLE = re.compile(r"\.\w*db$")
"""The extension of a table whose source is beside it, as /etc/aliases is beside /etc/aliases.db."""
_Result = TypeVar("_Result")


class Inquiry(NamedTuple):
    """An access that waits for the facts about its file."""

    event: AccessEvent
    binding: Binding
    workload: Workload
    case: Case
    may_be_excused: bool


class _Facts(NamedTuple):
    places: dict[str, Place]
    accounts: dict[int, Account]


@dataclass
class _Queue:
    waiting: deque[Inquiry] = field(default_factory=deque)
    task: asyncio.Task[None] | None = None


def _gather(root: str, paths: set[str], code: set[str]) -> _Facts:
    return _Facts(
        surroundings.places_of(root, paths, code),
        real_accounts() if root == "/" else {},
    )


def _root_of(batch: list[Inquiry]) -> str:
    """Where a batch's paths start. A container's latest process is the likeliest to be running."""
    event, binding, *_ = batch[-1]
    return f"/proc/{event.pid}/root" if binding.container else "/"


def _lineage(event: AccessEvent) -> list[int]:
    ancestors = event.caller.context.ancestors if event.caller else []
    return [event.pid, event.ppid, *(pid for pid, _ in ancestors)]


def _glob_of(entry: str) -> str:
    pieces = re.split(rf"(\*+)|{shapes.PLACEHOLDER.pattern}", entry)
    escaped = (glob.escape(shapes.unescape(it)) for it in pieces[::2])
    return "".join(
        f"{text}{star or '*'}" for text, star in zip(escaped, [*pieces[1::2], "\0"], strict=True)
    )[:-1]


def _is_for_settings(folder: str) -> bool:
    return not is_system(folder) and File(Access("read", f"{folder}/")).may_be_configuration()


def _settings_patterns(workload: Workload, batch: list[Inquiry]) -> list[str]:
    """Glob patterns for the files of settings that a workload reads, the latest first."""
    accesses = [it.access for it in workload.baseline.departures] + [it.case.access for it in batch]
    texts = [shapes.escape(it.object) for it in reversed(accesses) if it.kind == "read"]
    patterns = [
        _COMPILED_TABLE.sub("", _glob_of(text))
        for text in dict.fromkeys(texts + workload.baseline.texts("read"))
        if text.startswith("/")
        and not text.startswith(("/proc/", "/sys/"))
        and not text.endswith("/")
        if File(Access("read", text)).may_be_configuration()
    ]
    # Settings beside those that it read may have come through a control socket.
    folders = dict.fromkeys(it.rpartition("/")[0] for it in patterns)
    patterns += [f"{it}/*" for it in folders if _is_for_settings(it)]
    unit = glob.escape(f"{UNIT_FOLDER}{workload.baseline.name}")
    is_unit = workload.baseline.workload_kind == "unit"
    return [unit, f"{unit}.d/*.conf", *patterns] if is_unit else patterns


class Inquiries:
    """Each workload's accesses are decided in order, and a slow file holds up only its workload.

    Facts that do not come within `PATH_SECONDS` are left out, and so excuse nothing.
    """

    def __init__(self, health: Health, conclude: Callable[[Inquiry, Excuse | None], None]) -> None:
        self._health = health
        self._conclude = conclude
        self._queues: dict[Workload, _Queue] = {}
        self._count = 0
        self._threads = asyncio.Semaphore(_THREADS)
        self._progress = asyncio.Event()

    def is_busy_with(self, workload: Workload) -> bool:
        """Whether any of a workload's accesses is waiting."""
        return workload in self._queues

    def add(self, inquiry: Inquiry) -> None:
        """Queue an access, or if there is no room, conclude that it has no excuse."""
        workload = inquiry.workload
        queue = self._queues.setdefault(workload, _Queue())
        length = len(queue.waiting)
        if length >= MAX_WAITING // 2 or (self._count >= MAX_WAITING and length >= _SHORT_QUEUE):
            self._conclude(inquiry, None)
            return
        queue.waiting.append(inquiry)
        self._count += 1
        queue.task = queue.task or asyncio.create_task(self._work_through(workload, queue.waiting))

    async def catch_up(self) -> None:
        """Wait until the accesses that are waiting now have been decided."""
        now = boot_time()
        while any(it.waiting and it.waiting[0].event.time < now for it in self._queues.values()):
            self._progress.clear()
            await self._progress.wait()

    async def _work_through(self, workload: Workload, waiting: deque[Inquiry]) -> None:
        while waiting:
            batch = _Batch(workload, list(islice(waiting, _BATCH)), self._threads)
            async for inquiry in paced(batch.inquiries):
                excuse = None
                try:
                    excuse = await batch.excuse(inquiry)
                except Exception as fault:  # the access must still be reported
                    self._health.skip_event(fault)
                waiting.popleft()
                self._count -= 1
                self._conclude(inquiry, excuse)
            self._progress.set()
        del self._queues[workload]


class _Batch:
    """Some accesses of one workload. Each kind of fact is fetched once, when first needed."""

    def __init__(
        self, workload: Workload, inquiries: list[Inquiry], threads: asyncio.Semaphore
    ) -> None:
        self.inquiries = inquiries
        self._workload = workload
        self._threads = threads
        self._root = _root_of(inquiries)
        self._facts: _Facts | None = None
        self._settings: list[Settings] | None = None

    async def excuse(self, inquiry: Inquiry) -> Excuse | None:
        """An access's excuse, if it has one. This completes its case."""
        if not inquiry.may_be_excused:
            return None
        case, workload = inquiry.case, self._workload
        self._facts = facts = self._facts or await self._fetch_facts()
        access, place = case.access, facts.places.get(case.access.object, NOWHERE)
        if place.inode and access.mode and place.inode[:2] != (access.mode, access.owner):
            place = Place(place.path, place.inodes[:-1])  # the path has another file by now
        case.access = access._replace(
            account=account_in(access.object, access.owner, facts.accounts)
        )
        if workload.baseline.covers(case.access):  # by `{user}`, or by what was learnt meanwhile
            return None
        if not workload.habits or workload.habits.version != workload.baseline.version:
            workload.habits = Habits(workload.baseline)
        case.place, case.accounts, case.habits = place, facts.accounts, workload.habits
        case.target_place = facts.places.get(case.target_path or "", NOWHERE)
        case.declared = workload.declared or ()
        case.caller = workload.expected.describe(case.caller, _lineage(inquiry.event), case.uptime)
        case.access = case.access._replace(interpreted=is_interpreted(case))
        if (excuse := excuses.by_place(case)) or severity_of(case.access) == "low":
            return excuse
        if self._settings is None:
            self._settings = await self._fetch_settings()
        excuse = excuses.by_settings(case, self._settings)
        if not excuse and (declared := await self._fetch_declared(inquiry)):
            case.declared = declared
            return excuses.by_place(case)
        return excuse

    async def _ask(self, job: Callable[[], _Result], otherwise: _Result) -> _Result:
        with suppress(StuckError):
            async with self._threads:
                return await in_thread(self._workload, job, tries=1, on_host=True)
        return otherwise

    async def _fetch_facts(self) -> _Facts:
        cases = [it.case for it in self.inquiries if it.may_be_excused]
        cases = [it for it in cases if it.access.object.startswith("/")]
        paths = {path for it in cases for path in (it.access.object, it.target_path) if path}
        # Asking for packages is slow, and a phase that teaches does without them.
        untaught = [
            it.access
            for it in cases
            if not it.caller.is_command and (it.caller.has_clients or not excuses.is_taught(it))
        ]
        code = {it.object for it in untaught if it.kind in ("run", "load")}
        return await self._ask(lambda: _gather(self._root, paths, code), _Facts({}, {}))

    async def _fetch_declared(self, inquiry: Inquiry) -> tuple[str, ...] | None:
        """The folders that a unit declares, if they may matter and systemd was not asked before."""
        workload, caller = self._workload, inquiry.event.caller
        is_wanted = inquiry.case.access.object.startswith(surroundings.DECLARABLE)
        if not (
            is_wanted and workload.declared is None and workload.baseline.workload_kind == "unit"
        ):
            return None
        if caller and user_of(caller.cgroup) is None and (unit := unit_of(caller.cgroup)):
            workload.declared = await self._ask(lambda: surroundings.declared_folders(unit), None)
        return workload.declared

    async def _fetch_settings(self) -> list[Settings]:
        patterns = _settings_patterns(self._workload, self.inquiries)
        since = min(map(self._workload.baseline.learnt_until, KINDS))
        has_run = any(it.case.access.kind == "run" for it in self.inquiries)
        with_older = any(excuses.needs_older_settings(it.case) for it in self.inquiries)
        return await self._ask(
            lambda: surroundings.settings_of(
                self._root, patterns, since, with_older=with_older, with_packages=has_run
            ),
            [],
        )
