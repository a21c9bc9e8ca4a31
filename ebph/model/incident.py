"""What a run of anomalies and rare calls adds up to: how severe it is, and whether it is drift."""

from collections import Counter
from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from ebph.model import rarity
from ebph.model.baselines.access import Kind, Way
from ebph.model.calls import code_of, name_of
from ebph.model.pairs import PairSet, Window, add_distances, is_new_step, missing_pairs

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Step = tuple[int, int]
"""A call, and the call right before it."""

MAX_PAIRS = 2048
MAX_PROGRAMS = 16
MAX_ACCESSES = 64
_BURST_LFC = 12
_SENSITIVE = (
    # To run code. `x32` stands for every call of that mode.
    "execve execveat fork vfork clone clone3 memfd_create uselib io_uring_setup x32",
    "init_module finit_module delete_module kexec_load kexec_file_load bpf",
    # To reach out, or into another process.
    "socket connect bind listen socketcall ptrace process_vm_readv process_vm_writev pidfd_getfd",
    # To gain rights.
    "setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid setgroups capset",
    "setuid32 setreuid32 setresuid32 setfsuid32 setgid32 setregid32 setresgid32 setfsgid32",
    "setgroups32 chroot pivot_root unshare setns open_by_handle_at",
    "mount umount umount2 open_tree open_tree_attr move_mount mount_setattr",
    "fsopen fsconfig fsmount fspick",
    # To change what is on disk. An attribute can hold a file's ACL or its capabilities.
    "chmod fchmod fchmodat fchmodat2 setxattr lsetxattr fsetxattr setxattrat",
    "chown lchown fchown fchownat chown32 lchown32 fchown32",
    "link linkat symlink symlinkat mknod mknodat",
)
SENSITIVE_CALLS = frozenset(" ".join(_SENSITIVE).split())
"""What an intruder needs, in each of its spellings. A clone that starts a thread does not count."""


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
    starts_thread: bool = False
    """The call is a clone that makes a thread, and no process."""


class NewAccess(NamedTuple):
    """An access outside a baseline, or one that is reported from the first minute."""

    kind: Kind
    object: str
    severity: Severity
    refused: bool = False
    rule: str | None = None
    """What makes it suspect, whatever has been learnt."""
    history: float | None = None
    """For how many seconds its workload had been seen not to make it."""
    way: Way | None = None


def known_calls(test: PairSet) -> frozenset[int]:
    """The calls in a testing set. The execve that every program begins with does not count."""
    earlier_calls = {earlier for _, earlier in test} - {code_of("execve")}
    return frozenset(earlier_calls.union(call for call, _ in test))


@dataclass(eq=False)
class Incident:
    """The flagged calls of a process and its children under one profile, or their new accesses."""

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
    sensitive_calls: set[str] = field(default_factory=set)
    """Those of `new_calls` that an intruder needs."""
    pairs: PairSet = field(default_factory=dict)
    trigrams: set[int] = field(default_factory=set)
    programs: list[str] = field(default_factory=list)
    responses: Counter[str] = field(default_factory=Counter)
    cut: set[Literal["pairs", "programs", "accesses"]] = field(default_factory=set)
    """The fields that had no room for all."""
    accesses: list[NewAccess] = field(default_factory=list)
    access_count: int = 0
    """How often its accesses were made, with their repeats."""
    has_news: bool = False
    """An access above `low` has joined since it was last reported."""
    pids: set[int] = field(default_factory=set)
    """The processes of its chain of accesses."""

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
        if call not in self.known_calls:
            self._add_new_call(name_of(call), starts_thread=flagged.starts_thread)
        if len(self.pairs) < MAX_PAIRS:
            add_distances(self.pairs, window, call, flagged.missing)
        elif flagged.missing & missing_pairs(self.pairs, window, call):
            self.cut.add("pairs")
        if flagged.rare:
            self.trigrams.add(rarity.slot_of(window, call))

    def has_room_for(self, access: NewAccess) -> bool:
        """Whether an access would be listed, if need be in place of a milder one."""
        rank = SEVERITIES.index(access.severity)
        has_milder = any(SEVERITIES.index(it.severity) < rank for it in self.accesses)
        return len(self.accesses) < MAX_ACCESSES or has_milder

    def add_access(self, access: NewAccess, time: int) -> None:
        """Take in a new access."""
        self.last_time = max(self.last_time, time)
        self.access_count += 1
        if len(self.accesses) >= MAX_ACCESSES:
            self.cut.add("accesses")
        if self.has_room_for(access):
            self.accesses.append(access)
            self.has_news |= access.severity != "low"
        if len(self.accesses) > MAX_ACCESSES:
            mildest = min(reversed(self.accesses), key=lambda it: SEVERITIES.index(it.severity))
            self.accesses.remove(mildest)

    def add_exec(self, program: str) -> None:
        """Take in a program that one of its threads went on to run."""
        if program in self.programs:
            return
        if len(self.programs) < MAX_PROGRAMS:
            self.programs.append(program)
        else:
            self.cut.add("programs")

    def add_response(self, name: str, time: int, hold: int) -> None:
        """Take in a response, which held a process for `hold` nanoseconds from `time`."""
        self.responses[name] += 1
        self.last_time = max(self.last_time, time)
        self.held_until = time + hold

    def _add_new_call(self, name: str, *, starts_thread: bool) -> None:
        if name not in self.new_calls:
            self.new_calls.append(name)
        if name in SENSITIVE_CALLS and not starts_thread:
            self.sensitive_calls.add(name)


def severity(incident: Incident) -> Severity:
    """High for a sensitive new call, or an exec with another sign; medium for any one sign.

    An incident of accesses is as severe as the gravest of them.
    """
    if incident.accesses:
        return max((access.severity for access in incident.accesses), key=SEVERITIES.index)
    other_sign = bool(incident.new_calls) or incident.highest_lfc > _BURST_LFC
    if incident.sensitive_calls or (incident.programs and other_sign):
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
