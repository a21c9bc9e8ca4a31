"""A profile and its life cycle."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from ebph.model import rarity
from ebph.model.pairs import PairSet, Window, add_pairs, is_new_call, is_new_step, missing_pairs

StatusName = Literal["training", "frozen", "normal", "locked"]
BUSY_CALLS = 100_000
"""With `settle_on = "auto"`, a profile counts as busy once it has trained on this many calls."""


class Status(StrEnum):
    """Where a profile is in its life cycle."""

    TRAINING = "training"
    FROZEN = "frozen"
    NORMAL = "normal"
    LOCKED = "locked"

    @property
    def testing(self) -> bool:
        """Whether calls are checked against the testing set."""
        return self in (Status.NORMAL, Status.LOCKED)


class Finding(StrEnum):
    """An event that a call can cause."""

    START_NORMAL = "start_normal"
    ANOMALY = "anomaly"
    ANOMALY_LIMIT = "anomaly_limit"
    TOLERIZE_LIMIT = "tolerize_limit"
    ABSORBED = "pairs_absorbed"
    NEW_SEQUENCE = "new_sequence"
    RARE_CALL = "rare_call"


@dataclass(frozen=True)
class Rules:
    """The settings that detection depends on."""

    normal_wait: float = 7 * 86400
    normal_factor: float = 4
    anomaly_limit: int = 30
    tolerize_limit: int = 12
    settle_on: str = "auto"
    detectors: str = "pairs"
    rarity_limit: int = 96

    def unsettles(self, window: Window, call: int, new_pairs: int) -> bool:
        """Whether new pairs reset `last_mod` and count toward `anomaly_limit`."""
        if self.settle_on == "steps":
            return is_new_step(window, call, new_pairs)
        return bool(new_pairs)

    def is_busy(self, train_count: int) -> bool:
        """Whether a profile is busy: it freezes even though it still sees new pairs."""
        return self.settle_on == "auto" and train_count >= BUSY_CALLS

    def calls_to_freeze(self, train_count: int, last_mod: int) -> int:
        """How many more calls without a new pair would freeze a training profile."""
        thousandths = round(self.normal_factor * 1000)
        enough = (train_count - last_mod) * thousandths // 1000 + 1
        if self.settle_on == "auto":
            enough = min(enough, BUSY_CALLS)
        return max(0, enough - train_count)


class RefusedError(Exception):
    """A command does not apply to a profile in its present status."""


@dataclass
class Profile:
    """What has been learnt about one executable."""

    status: Status = Status.TRAINING
    train: PairSet = field(default_factory=dict)
    test: PairSet = field(default_factory=dict)
    count: int = 0
    train_count: int = 0
    last_mod: int = 0
    anomalies: int = 0
    limit_progress: int = 0
    normal_time: float = 0
    was_normal: bool = False
    trigrams: rarity.Counts = field(default_factory=dict)
    trigram_count: int = 0

    def learn(self, window: Window, call: int, rules: Rules) -> bool:
        """Train on one call, and return whether the training set grew."""
        stays_frozen = rules.is_busy(self.train_count) and self._only_reorders(window, call)
        learnt = add_pairs(self.train, window, call)
        grew = rules.unsettles(window, call, learnt)
        self.train_count += 1
        self.last_mod = 0 if grew else self.last_mod + 1
        if grew and self.status is Status.FROZEN and not stays_frozen:
            self.status = Status.TRAINING
        return bool(learnt)

    def absorb(self) -> None:
        """Copy the training set to the testing set, without changing the status."""
        self.test = dict(self.train)
        self.limit_progress = 0

    def teach(self, pairs: PairSet) -> None:
        """Add pairs to both sets."""
        for calls, distances in pairs.items():
            self.train[calls] = self.train.get(calls, 0) | distances
            self.test[calls] = self.test.get(calls, 0) | distances

    def is_rare(self, window: Window, call: int) -> bool:
        """Whether a call and the two before it were rarely or never seen in training."""
        return self.trigrams.get(rarity.slot_of(window, call), 0) < rarity.COMMON

    def count_trigram(self, window: Window, call: int) -> None:
        """Count one call's trigram, for the rarity signal."""
        slot = rarity.slot_of(window, call)
        self.trigrams[slot] = min(self.trigrams.get(slot, 0) + 1, rarity.COMMON)
        self.trigram_count += 1

    def freeze_if_stable(self, rules: Rules, now: float) -> None:
        """Freeze a training profile that has gone long enough without a new pair."""
        stable = not rules.calls_to_freeze(self.train_count, self.last_mod)
        if self.status is Status.TRAINING and self.train and stable:
            self.status = Status.FROZEN
            self.normal_time = now + rules.normal_wait

    def normalize_if_due(self, now: float) -> bool:
        """Make a frozen profile normal if its wait is over, and return whether it did."""
        due = self.status is Status.FROZEN and now >= self.normal_time
        if due:
            self.normalize()
        return due

    def normalize(self) -> None:
        """Make the profile normal, so that calls are checked against everything it has learnt."""
        self._refuse_if_locked()
        self.test = dict(self.train)
        self.status = Status.NORMAL
        self.limit_progress = 0
        self.was_normal = True

    def tolerize(self) -> None:
        """Return the profile to training, with its pairs."""
        self._refuse_if_locked()
        self.status = Status.TRAINING

    def sensitize(self) -> None:
        """Forget what has been learnt since the profile became normal."""
        if self.status is Status.LOCKED and self.train == self.test:
            raise RefusedError("nothing learnt")
        if not self.was_normal:
            raise RefusedError("never normal")
        self.train = dict(self.test)
        self.limit_progress = 0

    def reset(self) -> None:
        """Empty the profile."""
        self._refuse_if_locked()
        vars(self).update(vars(Profile()))

    def lock(self) -> None:
        """Make the profile check calls, and stop it learning."""
        if not self.status.testing:
            self.normalize()
        self.status = Status.LOCKED

    def unlock(self) -> None:
        """Return a locked profile to normal."""
        if self.status is not Status.LOCKED:
            raise RefusedError("not locked")
        self.status = Status.NORMAL
        self.limit_progress = 0

    def _only_reorders(self, window: Window, call: int) -> bool:
        """Whether a call has a new pair although training has seen the call itself."""
        return bool(missing_pairs(self.train, window, call)) and not is_new_call(self.train, call)

    def _refuse_if_locked(self) -> None:
        if self.status is Status.LOCKED:
            raise RefusedError("locked")
