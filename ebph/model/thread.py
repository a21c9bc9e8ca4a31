"""A thread: its window, its signal handlers and its locality frame."""

from dataclasses import dataclass, replace

from ebph.model import rarity
from ebph.model.calls import name_of
from ebph.model.incident import SENSITIVE_CALLS
from ebph.model.pairs import Window, is_new_call, missing_pairs, slide
from ebph.model.profile import Finding, Profile, Rules, Status

FRAME_CALLS = 128
HANDLER_DEPTH = 4
"""After a return from a deeper signal handler, the window is empty.

The kernel side counts that in `handlers_too_deep`.
"""


@dataclass
class Thread:
    """The reference model of a thread: applies every rule to each call as it returns."""

    profile: Profile
    window: Window = ()
    interrupted: tuple[Window, ...] = ()
    frame: int = 0
    rare_frame: int = 0
    made_new_sensitive_call: bool = False
    """True from a sensitive call that is new to the profile until the LFC returns to 0."""

    @property
    def lfc(self) -> int:
        """The number of anomalies among the last FRAME_CALLS calls."""
        return self.frame.bit_count()

    @property
    def score(self) -> int:
        """The LFC and the rare calls among the last FRAME_CALLS calls, as one number."""
        return rarity.score(self.lfc, self.rare_frame.bit_count())

    def fork(self) -> "Thread":
        """The child of a fork or clone."""
        return replace(self)

    def execute(self, profile: Profile) -> None:
        """Start another program. The LFC stays."""
        self.profile, self.window, self.interrupted = profile, (), ()

    def enter_handler(self) -> None:
        """Start a signal handler. Past HANDLER_DEPTH the interrupted window is not kept."""
        kept = self.window if len(self.interrupted) < HANDLER_DEPTH else ()
        self.interrupted, self.window = (*self.interrupted, kept), ()

    def leave_handler(self) -> None:
        """Return from a signal handler."""
        self.window = self.interrupted[-1] if self.interrupted else ()
        self.interrupted = self.interrupted[:-1]

    def call(self, call: int, rules: Rules, now: float = 0) -> list[Finding]:
        """Process one call, and return the findings that it causes."""
        profile = self.profile
        findings = [Finding.START_NORMAL] if profile.normalize_if_due(now) else []
        missing = missing_pairs(profile.test, self.window, call) if profile.status.testing else 0
        anomaly = bool(missing)
        lfc_before = self.lfc
        self.frame = (self.frame << 1 | anomaly) % (1 << FRAME_CALLS)
        self.made_new_sensitive_call &= bool(lfc_before)
        if anomaly and name_of(call) in SENSITIVE_CALLS:
            self.made_new_sensitive_call |= is_new_call(profile.test, call)
        profile.count += 1
        if anomaly:
            profile.anomalies += 1
            findings.append(Finding.ANOMALY)
        if self._weigh_rarity(call, rules) and not anomaly:
            findings.append(Finding.RARE_CALL)

        if self.lfc > rules.tolerize_limit:
            if anomaly and profile.status is Status.NORMAL and lfc_before <= rules.tolerize_limit:
                profile.sensitize()
                findings.append(Finding.TOLERIZE_LIMIT)
        elif profile.status is not Status.LOCKED:
            findings += self._train(call, missing, rules, now)
        self.window = slide(self.window, call)
        return findings

    def pass_unchecked(self) -> None:
        """Process a call that no profile checks. It still moves the locality frame forward."""
        self.frame = (self.frame << 1) % (1 << FRAME_CALLS)
        self.rare_frame = (self.rare_frame << 1) % (1 << FRAME_CALLS)

    def _train(self, call: int, missing: int, rules: Rules, now: float) -> list[Finding]:
        """Train the profile on a call. `missing` has the pairs that the testing set lacks.

        At `anomaly_limit`, a busy profile stays normal and copies its training set to its testing
        set. To keep an attack out of that set, a thread that makes a new sensitive call stops
        training such a profile until its LFC returns to 0.
        """
        profile, is_busy = self.profile, rules.is_busy(self.profile.train_count)
        if (
            is_busy
            and profile.status is Status.NORMAL
            and self.made_new_sensitive_call
            and self.lfc
        ):
            return []
        findings = [Finding.NEW_SEQUENCE] if profile.learn(self.window, call, rules) else []
        if not rules.unsettles(self.window, call, missing):
            profile.freeze_if_stable(rules, now)
            return findings
        profile.limit_progress += 1
        if profile.limit_progress <= rules.anomaly_limit:
            return findings
        if is_busy:
            profile.absorb()
            return [*findings, Finding.ABSORBED]
        profile.tolerize()
        return [*findings, Finding.ANOMALY_LIMIT]

    def _weigh_rarity(self, call: int, rules: Rules) -> bool:
        """Apply the rarity signal to a call, and return whether to report the call."""
        profile, combined = self.profile, rules.detectors == "combined"
        rare = combined and profile.status.testing and profile.is_rare(self.window, call)
        self.rare_frame = (self.rare_frame << 1 | rare) % (1 << FRAME_CALLS)
        if combined and not profile.status.testing and self.lfc <= rules.tolerize_limit:
            profile.count_trigram(self.window, call)
        evident = profile.trigram_count >= rarity.EVIDENT_AFTER
        return rare and evident and self.rare_frame.bit_count() > rules.rarity_limit
