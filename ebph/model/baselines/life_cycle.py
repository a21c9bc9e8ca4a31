"""The life cycle of a baseline: which kinds of access are learning, watching, open or locked."""

from typing import Literal

from ebph.model.baselines.access import KINDS, Kind
from ebph.model.baselines.progress import (
    MAX_FOLDERS,
    MAX_LISTED,
    MAX_MISSED_READS,
    STARTS,
    DistinctCounter,
    Progress,
    Status,
)

BaselineStatus = Literal["learning", "watching", "open", "locked"]
FEW_PHASES = 3
"""How many phases of each order are learnt, including those while the baseline was learning."""
START = "start"
"""The order that stands for every command of a workload, unless a unit tells them apart."""
SAVE_SECONDS = 600
"""A change to only last-use times or learning progress is saved once in this many seconds."""


class LifeCycle:
    """The status of each kind of access. Times are wall-clock seconds."""

    def __init__(self, now: float) -> None:
        self.locked = False
        self.version = 0
        """Increases at every change that should be saved. Departures are saved separately."""
        self.learning_ended = 0
        """How often a command has ended learning. That also ends the learning of a phase."""
        self._advanced: float | None = None
        self._clear(now)

    def _clear(self, now: float) -> None:
        self._progress = {kind: Progress(now, now) for kind in KINDS}
        self.orders: dict[str, int] = {}
        """How often each order, such as a reload, has begun a phase. See changes/phases.py."""
        self.caught_up = 1.0
        """Rises from 0 to 1 while a baseline from an earlier release learns what that never saw."""
        self._unannounced: set[Kind] = set()
        self._listed, self._read_in = DistinctCounter(MAX_LISTED), DistinctCounter(MAX_FOLDERS)

    def _changed(self) -> None:
        self.version += 1

    def _open(self, kind: Kind, why: str) -> None:
        self._progress[kind].phase, self._progress[kind].why_open = "open", why
        self._unannounced.add(kind)
        self.version += 1

    def never_settle(self, why: str) -> None:
        """Make every kind open, since there is no habit to learn."""
        for kind in KINDS:
            self._open(kind, why)

    def learnt_until(self, kind: Kind) -> float:
        """When a kind last met something new while it was learning."""
        return self._progress[kind].last_new

    def advance(
        self, now: float, wait: float, *, alive: float, starts: int
    ) -> list[tuple[Kind, BaselineStatus]]:
        """Advance the life cycle, and return the kinds whose status changed without a command.

        `alive` is how many seconds the workload had processes since the last call, and `starts` is
        how many times it started.
        """
        before = now if self._advanced is None else self._advanced
        self._advanced = now
        if self.caught_up < 1 and (alive or starts):
            self.caught_up = min(self.caught_up + alive / max(wait, 1) + starts / STARTS, 1.0)
            self.version += self.caught_up == 1 or now // SAVE_SECONDS != before // SAVE_SECONDS
        for kind, progress in self._progress.items():
            if progress.phase != "learning":
                continue
            progress.advance(now, now - before, wait, alive, starts)
            if progress.never_settles():
                self._open(kind, "it never stopped growing")
            elif self.status(kind) != "learning":
                self._unannounced.add(kind)
            elif starts or (alive and now // SAVE_SECONDS != before // SAVE_SECONDS):
                self.version += 1
        changes = [(kind, self.status(kind)) for kind in KINDS if kind in self._unannounced]
        if changes:
            self._unannounced.clear()
            self._changed()
        return changes

    def save_progress(self) -> None:
        """Have the progress of learning saved now, and not only every SAVE_SECONDS."""
        self.version += bool(self.caught_up < 1 or self.kinds_that_are("learning"))

    def missed(self, kind: Kind, count: int, now: float) -> None:
        """Restart a learning kind's wait, because accesses were dropped that may have been new."""
        progress = self._progress[kind]
        if progress.phase != "learning" or count <= 0:
            return
        progress.restart_wait(now)
        progress.missed += count
        self.version += 1
        if kind == "read" and progress.missed >= MAX_MISSED_READS:
            self._open(kind, "it reads new files faster than they can be followed")

    def status(self, kind: Kind) -> BaselineStatus:
        """The status of one kind of access."""
        phase = self._progress[kind].phase
        return "locked" if self.locked and phase != "open" else phase

    def stage(self) -> BaselineStatus:
        """The overall status: learning if any kind is learning, or else open if any is open."""
        if self.kinds_that_are("learning"):
            return "learning"
        if self.kinds_that_are("open"):
            return "open"
        return "locked" if self.locked else "watching"

    def kinds_that_are(self, phase: Status) -> list[Kind]:
        """The kinds that are in a phase. A locked kind counts as watching."""
        return [kind for kind, progress in self._progress.items() if progress.phase == phase]

    def waits_for(self, kind: Kind, now: float, wait: float) -> str:
        """A sentence that says what would change a kind's status."""
        progress = self._progress[kind]
        if progress.phase == "open":
            return f"It is not checked, since {progress.why_open}."
        if progress.phase == "learning":
            return progress.waits_for(now, wait)
        return "Anything new is reported, and joins the baseline only if it is accepted."

    def watched_by(self, now: float, wait: float) -> float | None:
        """The earliest time at which all kinds could finish learning; None if they already have."""
        learning = [it for it in self._progress.values() if it.phase == "learning"]
        return max((max(it.last_new + wait, now) for it in learning), default=None)

    def history(self, kind: Kind, now: float) -> float:
        """For how many seconds a kind has been observed."""
        return max(now - self._progress[kind].since, 0.0)

    def normalize(self, now: float) -> None:
        """End learning: every kind starts watching, and no order that was seen teaches again."""
        for progress in self._progress.values():
            if progress.phase == "learning":
                progress.phase = "watching"
        self.learning_ended += 1
        self.orders = dict.fromkeys(self.orders, FEW_PHASES)
        self._changed()

    def tolerize(self, now: float) -> None:
        """Unlock, and return every kind to learning. The entries are kept."""
        for kind, progress in self._progress.items():
            self._progress[kind] = Progress(
                now if progress.phase == "open" else progress.since, now
            )
        self._listed, self._read_in = DistinctCounter(MAX_LISTED), DistinctCounter(MAX_FOLDERS)
        self._unannounced.clear()
        self.locked = False
        self.version += 1

    def lock(self, now: float) -> None:
        """Lock the baseline. Every kind that is learning starts watching."""
        self.locked = True
        self.normalize(now)

    def unlock(self, now: float) -> None:
        """Unlock the baseline. Its kinds keep watching."""
        self.locked = False
        self.version += 1
