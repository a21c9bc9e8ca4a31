"""The incidents that a daemon would have raised, from a recording and one profile.

Each call goes through the model as it would through the kernel side, life cycle included, and
what is flagged goes through the daemon's own grouping.
"""

import dataclasses
import itertools
import os
from collections import OrderedDict
from collections.abc import Iterable

from ebph.model import rarity
from ebph.model.calls import code_of
from ebph.model.findings.recurrences import Recurrences
from ebph.model.grouping import SECOND, Grouping, Placed, Report
from ebph.model.incident import FlaggedCall, ProfileFacts, Source, known_calls
from ebph.model.pairs import missing_pairs
from ebph.model.profile import Finding, Profile, Status
from ebph.model.rate import SIGN_EXEC, Buckets, Limit, Reserve, sign_of
from ebph.model.thread import Thread
from ebph.recording.format import RECORD
from ebph.recording.reader import Record, Recording
from ebph.recording.timeline import files_of, starts_thread
from ebph.replay.programs import ProgramMatcher
from ebph.replay.recorded import is_counted_call, window_in
from ebph.replay.traces import FORKS, check_threads
from ebph.settings.fields import Settings
from ebph.store.format import StoredProfile
from ebph.text import valid_unicode
from ebph.wire.incidents import fold, summarize
from ebph.wire.replies import IncidentSummary

_TICK = SECOND // 2
_COMM_LENGTH = 15
_MAX_UNSTARTED_CHILDREN = 1 << 16
_PROFILE = "the only one"


def _profile_from(stored: StoredProfile) -> Profile:
    state, (train, test) = stored.state, stored.pairs.sets()
    return Profile(
        state.status,
        train,
        test,
        count=state.count,
        train_count=state.train_count,
        last_mod=state.last_mod,
        limit_progress=state.limit_progress,
        was_normal=True,
        trigrams=rarity.unpack(stored.pairs.trigrams),
        trigram_count=state.trigram_count,
    )


@dataclasses.dataclass(slots=True)
class _Task:
    """A recorded thread."""

    thread: Thread
    pid: int
    ppid: int = 0
    comm: str = ""
    calls: int = 0


class IncidentReplay:
    """Checks the calls of the matching programs against one normal or locked profile."""

    def __init__(self, stored: StoredProfile, settings: Settings, programs: ProgramMatcher) -> None:
        self._settings = settings
        self._rules = settings.rules
        self._recurrences = Recurrences()
        self._programs = programs
        self._profile = _profile_from(stored)
        self._unchecked = Profile()
        self._name = os.path.basename(valid_unicode(stored.executable.path))
        self._source = self._source_after(stored.state.normal_count or stored.state.count)
        self._grouping = Grouping(settings.drift_after, itertools.count(1).__next__)
        self._buckets = Buckets()
        self._reserve = Reserve()
        self._tasks: dict[int, _Task] = {}
        self._since_gap: set[int] = set()
        self._at_fork: OrderedDict[tuple[int, int], Thread] = OrderedDict()
        """The state that each child inherits, by its parent's ID and count of calls at the fork."""
        self._rows: dict[int, IncidentSummary] = {}
        self._wall_offset = 0
        self._comms: dict[int, str] = {}
        """The name of the process in which each open incident began."""
        self.calls = 0
        """How many calls the profile has judged."""

    def run(self, recording: Recording) -> list[IncidentSummary]:
        """The incidents in a recording, oldest first."""
        next_tick, self._wall_offset = 0, recording.wall_offset
        for record in recording:
            if (now := record.time * 1000) >= next_tick:
                next_tick = now - now % _TICK + _TICK
                self._file(self._grouping.advance(next_tick - _TICK))
            self._take(record)
        self._file(self._grouping.end(*self._grouping.active))
        return [self._rows[number] for number in sorted(self._rows)]

    def _source_after(self, trained_calls: int) -> Source:
        is_locked = self._profile.status is Status.LOCKED
        profile_facts = ProfileFacts(known_calls(self._profile.test), trained_calls, is_locked)
        return Source(_PROFILE, _PROFILE, profile_facts=profile_facts)

    def _file(self, reports: Iterable[Report]) -> None:
        for incident, action, _, ended in reports:
            comm = self._comms.pop(incident.id) if ended else self._comms[incident.id]
            if action != "pass":
                row = summarize(incident, self._name, comm, self._wall_offset)
                number = incident.shown_id
                self._rows[number] = fold(self._rows[number], row) if action == "fold" else row
                if self._profile.status is Status.NORMAL:
                    self._profile.teach(self._recurrences.absorbed_after(incident, self._rules))

    def _note(self, placed: Placed, comm: str) -> None:
        if placed.is_first:
            self._comms[placed.incident.id] = comm
            self._file(placed.cut_short)

    def _take(self, record: Record) -> None:
        task = self._tasks.get(record.tid)
        if record.name == "gap":  # any thread may have lost calls, so no pair may span it
            for tid in self._since_gap:
                self._tasks[tid].thread.window = ()
            self._since_gap = set()
        elif record.name == "thread":
            self._tasks[record.tid] = self._new_task(record)
            check_threads(len(self._tasks))
        elif task and record.name == "window":
            task.thread.window = window_in(record)
        elif task and is_counted_call(record):
            if record.flags & RECORD["EXECED"]:
                self._execute(task, record)
            elif record.name in FORKS and record.result > 0:
                self._at_fork[record.tid, task.calls] = task.thread.fork()
                if len(self._at_fork) > _MAX_UNSTARTED_CHILDREN:
                    self._at_fork.popitem(last=False)
            task.calls += 1
            self._judge(task, record)
        if record.tid in self._tasks:
            self._since_gap.add(record.tid)

    def _new_task(self, record: Record) -> _Task:
        pid, arguments = record.result, record.arguments
        if not (parent := self._tasks.get(arguments["parent"])):
            return _Task(Thread(self._profile_of(arguments["program"])), pid)
        # If the child came first, its parent has not returned from the fork yet.
        at_fork = self._at_fork.pop((arguments["parent"], arguments["made"]), None)
        ppid = parent.ppid if pid == parent.pid else parent.pid
        return _Task(at_fork or parent.thread.fork(), pid, ppid, parent.comm)

    def _profile_of(self, path: str | None) -> Profile:
        """The profile of a program. Programs that do not match get one that checks nothing."""
        return self._profile if self._programs.matches(path or "") else self._unchecked

    def _execute(self, task: _Task, record: Record) -> None:
        thread, path = task.thread, record.arguments.get("path") or ""
        is_anomalous = thread.lfc and thread.profile.status.testing
        if is_anomalous and self._passes(Finding.ANOMALY, SIGN_EXEC, task, record):
            found = FlaggedCall(record.time * 1000, task.pid, record.tid, task.ppid)
            if incident := self._grouping.active_for(task.pid, task.ppid):
                program = files_of(record).get("path", path)
                self._note(self._grouping.add_exec(incident, program, found), "")
        task.comm = os.path.basename(path)[:_COMM_LENGTH]
        thread.execute(self._profile_of(path))

    def _judge(self, task: _Task, record: Record) -> None:
        thread, call, window = task.thread, code_of(record.name), task.thread.window
        if thread.profile is not self._profile:
            thread.pass_unchecked()
            return
        self.calls += 1
        findings = thread.call(call, self._rules, record.time / 1e6)
        if Finding.START_NORMAL in findings:
            self._source = self._source_after(self._profile.count - 1)
        kind = Finding.ANOMALY if Finding.ANOMALY in findings else Finding.RARE_CALL
        if kind in findings:
            flagged = FlaggedCall(
                time=record.time * 1000,
                pid=task.pid,
                tid=record.tid,
                ppid=task.ppid,
                call=call,
                window=window,
                missing=missing_pairs(self._profile.test, window, call),
                lfc=thread.lfc,
                rare=thread.rare_frame.bit_count(),
                starts_thread=starts_thread(record, task.pid),
            )
            sign = sign_of(flagged, self._source.profile_facts.known_calls)
            if self._passes(kind, sign, task, record):
                self._note(self._grouping.add_call(flagged, self._source), task.comm)

    def _passes(self, kind: Finding, sign: int, task: _Task, record: Record) -> bool:
        """Whether the kernel side would have sent an event, within `event_rate` or its reserve."""
        rate, burst = self._settings.event_rate, self._settings.event_burst
        now = record.time * 1000
        within_rate = self._buckets.take(now, [Limit(kind, SECOND // rate, burst)])
        return self._reserve.passes(now, sign, pid=task.pid, within_rate=within_rate)
