"""What a run of anomalies and rare calls adds up to: how severe it is, and whether it is drift."""

from collections import Counter
from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from ebph.model import rarity
from ebph.model.calls import code_of, name_of
from ebph.model.pairs import PairSet, Window, add_distances, is_new_step

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Step = tuple[int, int]
"""A call, and the call right before it."""

MAX_PAIRS = 2048
MAX_PROGRAMS = 16
_BURST_LFC = 12
SENSITIVE_CALLS = frozenset(
    """execve execveat fork vfork socket connect bind listen ptrace process_vm_writev memfd_create
    setuid setreuid setresuid setgid setregid setresgid capset chroot pivot_root mount unshare
    setns init_module finit_module bpf io_uring_setup chmod fchmod fchmodat chown fchownat link
    linkat symlink symlinkat mknod mknodat""".split()  # noqa: SIM905
)
"""What an intruder needs: to run code, reach out, gain rights, or change what is on disk."""


class FlaggedCall(NamedTuple):
    """An anomaly, which has `missing` pairs, or else a rare call."""

    time: int
    """Nanoseconds since boot."""
    pid: int
    tid: int
    ppid: int
    call: int
    window: Window
    missing: int
    lfc: int
    rare: int
    """How many of its thread's last 128 calls were rare."""


def known_calls(test: PairSet) -> frozenset[int]:
    """The calls in a testing set. The execve that every program begins with does not count."""
    earlier_calls = {earlier for _, earlier in test} - {code_of("execve")}
    return frozenset(earlier_calls.union(call for call, _ in test))


@dataclass(eq=False)
class Incident:
    """The flagged calls of one process and of its children, under one profile."""

    id: int
    profile: Hashable
    first: FlaggedCall
    known_calls: Set[int]
    trained_calls: int
    """How many calls the profile had seen when it turned normal."""
    last_time: int = 0
    held_until: int = 0
    announced: Severity | None = None
    """The severity that it was last reported with."""
    anomalies: int = 0
    rare_calls: int = 0
    highest_lfc: int = 0
    highest_rare: int = 0
    highest_score: int = 0
    clearest: FlaggedCall | None = None
    """The first new step, or else the first anomaly."""
    steps: set[Step] = field(default_factory=set)
    new_calls: list[str] = field(default_factory=list)
    pairs: PairSet = field(default_factory=dict)
    trigrams: set[int] = field(default_factory=set)
    programs: list[str] = field(default_factory=list)
    responses: Counter[str] = field(default_factory=Counter)

    def add_call(self, flagged: FlaggedCall) -> None:
        """Take in an anomaly or a rare call."""
        call, window = flagged.call, flagged.window
        self.last_time = max(self.last_time, flagged.time)
        if flagged.missing:
            self.anomalies += 1
            self.clearest = self.clearest or flagged
        else:
            self.rare_calls += 1
        self.highest_lfc = max(self.highest_lfc, flagged.lfc)
        self.highest_rare = max(self.highest_rare, flagged.rare)
        self.highest_score = max(self.highest_score, rarity.score(flagged.lfc, flagged.rare))
        if is_new_step(window, call, flagged.missing):
            if not self.steps:
                self.clearest = flagged
            self.steps.add((call, window[0]))
        if call not in self.known_calls and name_of(call) not in self.new_calls:
            self.new_calls.append(name_of(call))
        if len(self.pairs) < MAX_PAIRS:
            add_distances(self.pairs, window, call, flagged.missing)
        if flagged.rare:
            self.trigrams.add(rarity.slot_of(window, call))

    def add_exec(self, program: str) -> None:
        """Take in a program that one of its threads went on to run."""
        if len(self.programs) < MAX_PROGRAMS and program not in self.programs:
            self.programs.append(program)

    def add_response(self, name: str, time: int, hold: int) -> None:
        """Take in a response, which held a process for `hold` nanoseconds from `time`."""
        self.responses[name] += 1
        self.last_time = max(self.last_time, time)
        self.held_until = time + hold


def severity(incident: Incident) -> Severity:
    """High for a sensitive new call, or an exec with another sign; medium for any one sign."""
    other_sign = bool(incident.new_calls) or incident.highest_lfc > _BURST_LFC
    if not SENSITIVE_CALLS.isdisjoint(incident.new_calls) or (incident.programs and other_sign):
        return "high"
    return "medium" if incident.programs or other_sign else "low"


def is_drift(incident: Incident, drift_after: int, reported_steps: Set[Step]) -> bool:
    """Whether a busy program only took known or already reported steps in a new order."""
    return (
        incident.trained_calls >= drift_after
        and severity(incident) == "low"
        and incident.steps <= reported_steps
        and not incident.rare_calls
        and not incident.responses
    )
