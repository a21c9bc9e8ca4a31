"""Phases: the start, reload or stop of a workload, whose work its daily life does not show.

An *order* begins a phase: a command that the workload's manager runs for it, or a signal from root.
The first few phases of each order are learnt. What follows a *fall*, an end that nobody ordered, is
not ordered and teaches nothing, since an intruder can bring it about. Times are seconds since boot.
"""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from signal import Signals

from ebph.model.baselines.access import Access, Kind
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.fields import MAX_ORDERS
from ebph.model.baselines.life_cycle import FEW_PHASES
from ebph.model.baselines.signs import severity_of

QUIET_SECONDS = 30
"""A phase has settled once it has had no order, and has learnt nothing, for this long."""
LONGEST_SECONDS = 300
"""A phase ends this long after its last order, whatever it is doing."""
MAX_NOTED = 8
BOOT, CRASH = "at boot", "in a restart that nobody ordered"
_CLEANUP_SECONDS = 10
"""For this long after a fall, a signal is the service manager clearing up, and not an order."""
_FALL_SECONDS = 600
"""For this long after a fall, a start is taken for an automatic restart."""
_MAX_COMMANDS = 64
_MAX_KEPT = 8
_STOPS = frozenset((Signals.SIGTERM, Signals.SIGINT, Signals.SIGQUIT))
_GENTLE = _STOPS | {0, Signals.SIGHUP, Signals.SIGPIPE}


@dataclass(eq=False)
class Phase:
    """Orders that came close together, such as the stop and the start of one restart."""

    began: float
    occasion: str
    """A clause that says what began it: `when root sent SIGHUP`."""
    is_ordered: bool
    is_watched: bool
    """Its baseline was watching some kind of access when it began."""
    last_order: float
    settles: float = 0
    teaches_until: float = 0
    teaches: set[Kind] = field(default_factory=set)
    """The kinds that were watched when it was ordered."""
    ended: float = math.inf
    """When a fall or a repeated command cut it short."""
    is_reload: bool = False
    """Its last order was, or has sent, a signal that no service answers by ending."""
    last_command: int = 0
    """The PID of its last order, if that was a command."""
    learnt: int = 0
    noted: list[Access] = field(default_factory=list)
    """The first few of the learnt accesses that would have been above `low`."""


class Phases:
    """Follows the orders and exits of one workload."""

    def __init__(self, baseline: Baseline, now: float) -> None:
        self._baseline = baseline
        self._phases = deque[Phase](maxlen=_MAX_KEPT)
        """The latest first. A busy daemon judges an access after it has seen later orders."""
        self._learning_ended = baseline.learning_ended
        self._wait = math.inf
        """The setting `baseline_wait` at the last order."""
        self._last_settled = now
        """Its main process was born before this: in a phase, or before it was first seen."""
        self._fell_at = self._restarts_until = self._stopped_at = -math.inf
        self._signalled: dict[int, float] = {}
        self._commands: dict[int, tuple[str, str | None]] = {}
        """The order of each running command, and the program that a unit names for it, by PID."""
        self._finished: dict[str, float] = {}
        """When each command last ended by itself."""
        self._unreported: list[Phase] = []

    @property
    def is_untouched(self) -> bool:
        """Whether the workload has had no order yet."""
        return not self._phases

    def current(self, now: float) -> Phase | None:
        """The phase that the workload was in at a time."""
        if self._learning_ended != self._baseline.learning_ended:
            self._learning_ended = self._baseline.learning_ended
            for each in self._phases:
                each.ended = each.settles = each.teaches_until = -math.inf
        phase = next((it for it in self._phases if it.began <= now), None)
        is_on = phase and now < phase.ended and now - phase.last_order <= LONGEST_SECONDS
        return phase if is_on else None

    def has_started(self, now: float, *, listens: bool) -> bool:
        """Whether the workload is past its start. One with no port may only be a long job."""
        if not (phase := self.current(now)):
            return True
        is_lasting = listens or now - phase.last_order > self._wait / 4
        return now > phase.settles and is_lasting

    @property
    def has_unreported(self) -> bool:
        """Whether `take_finished` has a phase still to give."""
        return bool(self._unreported)

    def is_command(self, pid: int, program: str) -> bool:
        """Whether the workload's unit has had a process run a program."""
        return pid in self._commands and self._commands[pid][1] == program

    def on_command(
        self, order: str, occasion: str, pid: int, program: str | None, now: float, wait: float
    ) -> None:
        """The manager has run a command. `order` is the same each time that it runs this one."""
        is_ordered = now > self._restarts_until
        if not is_ordered:
            self._restarts_until = min(self._restarts_until, now + _FALL_SECONDS)
        is_repeat = now - self._finished.get(order, -math.inf) < LONGEST_SECONDS
        if is_repeat and (earlier := self.current(now)) and earlier.teaches:
            earlier.ended = now
        phase = self._join(occasion if is_ordered else CRASH, now, wait, is_ordered=is_ordered)
        phase.is_reload, phase.last_command, self._stopped_at = False, pid, -math.inf
        self._commands = dict([*self._commands.items(), (pid, (order, program))][-_MAX_COMMANDS:])
        if is_ordered and self._take_turn(order) and not is_repeat:
            self._teach(phase, now)

    def on_signal(self, signal: int, now: float, wait: float, *, is_own: bool) -> None:
        """Root has sent a signal. `is_own` if from within the workload, as by `ExecReload=`."""
        phase = self.current(now)
        if now - self._fell_at < _CLEANUP_SECONDS or (is_own and not (phase and phase.is_ordered)):
            return
        name = Signals(signal).name
        if not is_own:
            self._restarts_until = -math.inf
            phase = self._join(f"when root sent {name}", now, wait, is_ordered=True)
            phase.last_command = 0
            # A stop signals each process in turn.
            is_again = now - self._signalled.get(signal, -math.inf) < _CLEANUP_SECONDS
            self._signalled[signal] = now
            if not is_again and self._take_turn(name):
                self._teach(phase, now)
        if signal in _STOPS:
            self._stopped_at = now
            if now - max(self._finished.values(), default=-math.inf) >= _CLEANUP_SECONDS:
                self._finished.clear()
        elif phase:
            phase.is_reload = True

    def on_exit(self, pid: int, born: float, status: int, now: float) -> None:
        """A process has exited whose parent is outside the workload. `status` is as wait(2)'s."""
        order, _ = self._commands.pop(pid, (None, None))
        phase, signal = self.current(now), status & 0x7F
        if now - self._stopped_at <= LONGEST_SECONDS and signal in _GENTLE | {Signals.SIGKILL}:
            return
        if phase and phase.is_ordered and now <= phase.settles and signal in _GENTLE:
            if order:
                self._finished = dict([*self._finished.items(), (order, now)][-_MAX_COMMANDS:])
            if not phase.is_reload or pid == phase.last_command or born > phase.last_order:
                return
        if born <= max(self._last_settled, phase.settles if phase else 0):
            self.fall(now, is_crash=bool(status))

    def fall(self, now: float, *, is_crash: bool = True) -> None:
        """The workload may have ended by itself. After a crash, its next start is never ordered."""
        self._fell_at = now
        self._restarts_until = (
            math.inf if is_crash else max(self._restarts_until, now + _FALL_SECONDS)
        )
        if phase := self.current(now):
            phase.ended = now

    def note_learnt(self, phase: Phase, access: Access, now: float, *, has_clients: bool) -> None:
        """Count an access that a phase has taught. One from before any client prolongs it."""
        if phase not in self._unreported:
            self._unreported.append(phase)
        phase.learnt += 1
        if len(phase.noted) < MAX_NOTED and severity_of(access) != "low":
            phase.noted.append(access)
        if now <= phase.teaches_until and not has_clients:
            phase.teaches_until = max(phase.teaches_until, now + self._quiet)
            phase.settles = max(phase.settles, phase.teaches_until)

    def take_finished(self, now: float) -> list[Phase]:
        """The phases that have taught something and will teach no more, each once."""
        done = [it for it in self._unreported if now > it.teaches_until]
        self._unreported = [it for it in self._unreported if it not in done]
        copies = [replace(it) for it in done]
        for phase in done:  # a later order may have it teach again
            phase.learnt, phase.noted = 0, []
        return copies

    @property
    def _quiet(self) -> float:
        return min(QUIET_SECONDS, self._wait)

    def _join(self, occasion: str, now: float, wait: float, *, is_ordered: bool) -> Phase:
        """The phase that an order belongs to: the current one, unless that has settled."""
        phase, self._wait = self.current(now), wait
        if not phase or now > phase.settles or phase.is_ordered != is_ordered:
            # A busy daemon may find a workload running before it reads of its start.
            began = 0 if occasion == BOOT and self.is_untouched else now
            is_watched = bool(self._baseline.kinds_that_are("watching"))
            phase = Phase(began, occasion, is_ordered, is_watched, now)
            self._phases.appendleft(phase)
        phase.last_order = now
        phase.settles = self._last_settled = max(phase.settles, now + self._quiet)
        return phase

    def _take_turn(self, order: str) -> bool:
        """Count an order, and return whether it is one of the first few. A lock allows none."""
        orders = self._baseline.orders
        is_full = order not in orders and len(orders) >= MAX_ORDERS
        if self._baseline.locked or is_full or orders.get(order, 0) >= FEW_PHASES:
            return False
        self._baseline.count_order(order)
        return True

    def _teach(self, phase: Phase, now: float) -> None:
        phase.teaches.update(self._baseline.kinds_that_are("watching"))
        # A busy boot, or a database's recovery, can go for minutes with no new access.
        quiet = min(LONGEST_SECONDS, self._wait) if phase.occasion == BOOT else self._quiet
        phase.teaches_until = now + quiet
        phase.settles = self._last_settled = max(phase.settles, phase.teaches_until)
