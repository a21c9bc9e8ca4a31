"""An incident: the anomalies, rare calls and new accesses of one chain of events."""

import copy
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

MAX_PAIRS = 2048
MAX_PROGRAMS = 16
MAX_ACCESSES = 64
MAX_MARKS = 256
BURST_LFC = 12
_OPENING_A_PORT = code_of("bind"), code_of("listen")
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


def rank(severity: Severity) -> int:
    """A severity as a number from 0 up."""
    return SEVERITIES.index(severity)


class FlaggedCall(NamedTuple):
    """An anomaly, which has `missing` pairs, or else a rare call."""

    time: int
    """Nanoseconds since boot."""
    pid: int
    tid: int
    ppid: int
    call: int = 0
    """0 where it only stands for the thread and the time of an access or an exec."""
    window: Window = ()
    missing: int = 0
    lfc: int = 0
    rare: int = 0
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
    by_ring: bool = False
    """Whether it was a request of io_uring, so that no call of the evidence stands for it."""
    target: str | None = None
    """What a new link leads to, as the process gave it."""
    lacked_rights: bool = False
    """The system refused it, and not ebpH. Accepting it covers only attempts that fail."""

    @property
    def group_key(self) -> tuple[Kind | Way, bool, bool]:
        """What the accesses that a reason tells together share: act, refusal, and being `low`."""
        return self.way or self.kind, self.refused, self.severity == "low"


def known_calls(test: PairSet) -> frozenset[int]:
    """The calls in a testing set. The execve that every program begins with does not count."""
    earlier_calls = {earlier for _, earlier in test} - {code_of("execve")}
    return frozenset(earlier_calls.union(call for call, _ in test))


class ProfileFacts(NamedTuple):
    """What a profile knows, for weighing a call that departs from it."""

    known_calls: Set[int] = frozenset()
    trained_calls: int = 0
    """How many calls it had seen when it turned normal."""
    is_locked: bool = False


class RunContext(NamedTuple):
    """Where a process runs. With baselines off nothing is known of that."""

    workload: str | None = None
    watched: Set[Kind] = frozenset()
    """The kinds of access that the baseline of its workload checks."""
    is_ad_hoc: bool = False
    """It is part of a login, an upgrade or a container runtime, so what it does is no habit."""
    is_helper: bool = False
    """It runs another program than the one that its workload began with."""
    is_service_manager: bool = False
    """It is init, a child of that which has yet to run a service's program, or a runtime."""


class Source(NamedTuple):
    """Whose a finding is."""

    profile: Hashable
    """None for an access by a program that has no profile."""
    program: Hashable
    """What stays the same when the profile's file is replaced."""
    user: int = 0
    profile_facts: ProfileFacts = ProfileFacts()
    run_context: RunContext = RunContext()

    @property
    def owner(self) -> Hashable:
        """What the findings of one chain have in common."""
        if self.run_context.workload:
            return self.run_context.workload
        return self.user if self.run_context.is_ad_hoc else self.profile


@dataclass
class NewPairs:
    """What accepting an incident would teach one profile."""

    pairs: PairSet = field(default_factory=dict)
    trigrams: set[int] = field(default_factory=set)


@dataclass(eq=False)
class Incident:
    """A finding, and those no graver that followed from it. Times are nanoseconds since boot."""

    id: int
    severity: Severity
    first: FlaggedCall
    source: Source
    last_time: int = 0
    last_severe_time: int = 0
    """When it last had a finding above `low`."""
    held_until: int = 0
    is_reported: bool = False
    has_news: bool = False
    """Something has joined since it was last reported that is worth a report."""
    folds_into: int | None = None
    """For a `low` one: its program's incident of the day, which may be itself."""
    escalated_to: int = 0
    """For a `medium` one: the `high` incident that a finding of its chain began."""
    is_shared: bool = False
    """Others fold into it."""
    awaits_lookup: bool = False
    """More is being found out about it, which its report should wait for."""
    times: int = 1
    anomalies: int = 0
    rare_calls: int = 0
    highest_lfc: int = 0
    highest_rare: int = 0
    highest_score: int = 0
    example_anomaly: FlaggedCall | None = None
    """The first anomaly of its own profile that is more than drift, or else the first."""
    is_more_than_drift: bool = False
    new_calls: list[str] = field(default_factory=list)
    new_pairs: dict[Hashable, NewPairs] = field(default_factory=dict)
    """By profile."""
    programs: list[str] = field(default_factory=list)
    responses: Counter[str] = field(default_factory=Counter)
    cut: set[Literal["pairs", "programs", "accesses"]] = field(default_factory=set)
    """The fields that had no room for all."""
    accesses: list[NewAccess] = field(default_factory=list)
    access_count: int = 0
    """How often its accesses were made, with their repeats."""
    unlisted: Counter[Hashable] = field(default_factory=Counter)
    """How many further objects it had, by the `deed` of their accesses."""
    has_unreported_count: bool = False
    """`unlisted` has risen since it was announced. That can wait until it ends."""
    marks: list[tuple[int, int]] = field(default_factory=list)
    """The thread and the time of its first findings, and of all above `low` that fit."""

    @property
    def shown_id(self) -> int:
        """The ID under which its findings are listed."""
        return self.folds_into or self.id

    def add_call(self, flagged: FlaggedCall, source: Source, severity: Severity) -> None:
        """Take in an anomaly or a rare call."""
        self._note(flagged.time, severity)
        self._mark(flagged.tid, flagged.time, severity)
        if flagged.missing:
            self.anomalies += 1
        else:
            self.rare_calls += 1
            self.is_more_than_drift = True
        self.highest_lfc = max(self.highest_lfc, flagged.lfc)
        self.highest_rare = max(self.highest_rare, flagged.rare)
        self.highest_score = max(self.highest_score, rarity.score(flagged.lfc, flagged.rare))
        self._add_pairs(flagged, source.profile)
        if flagged.missing and source.profile == self.source.profile:
            self._describe(flagged, source.profile_facts, severity)

    def has_room_for(self, access: NewAccess) -> bool:
        """Whether an access would be listed, if need be in place of a milder one."""
        has_less_severe = any(rank(it.severity) < rank(access.severity) for it in self.accesses)
        return len(self.accesses) < MAX_ACCESSES or has_less_severe

    def add_access(self, access: NewAccess, tid: int, time: int) -> None:
        """Take in a new access."""
        self._note(time, access.severity)
        if not access.by_ring:
            self._mark(tid, time, access.severity)
        self.access_count += 1
        self.is_more_than_drift = True
        if self.has_room_for(access):
            self.accesses.append(access)
            self.has_news |= access.severity != "low"
        else:
            self.leave_unlisted(access)
        if len(self.accesses) > MAX_ACCESSES:
            least_severe = min(reversed(self.accesses), key=lambda it: rank(it.severity))
            self.accesses.remove(least_severe)
            self.leave_unlisted(least_severe)

    def leave_unlisted(self, access: NewAccess) -> None:
        """Count an object that it does not name."""
        self.cut.add("accesses")
        self.unlisted[access.group_key] += 1
        self.has_unreported_count |= access.severity != "low"

    def add_exec(self, program: str, tid: int, time: int, severity: Severity) -> None:
        """Take in a program that one of its threads went on to run."""
        if program in self.programs:
            return
        if severity != "low":
            self._note(time, severity)
            self._mark(tid, time, severity)
        if len(self.programs) < MAX_PROGRAMS:
            self.programs.append(program)
            self.has_news |= all(access.object != program for access in self.accesses)
        else:
            self.cut.add("programs")

    def add_response(self, name: str, time: int, hold: int) -> None:
        """Take in a response, which held a process for `hold` nanoseconds from `time`."""
        self.responses[name] += 1
        self.last_time = max(self.last_time, time)
        self.held_until = time + hold
        self.has_news |= self.severity == "low"

    def regrade(self, severity: Severity, first: FlaggedCall, source: Source) -> None:
        """Become the incident of a graver finding. What it has so far led up to that."""
        if source.profile != self.source.profile:
            self.new_calls, self.example_anomaly = [], None
        self.severity, self.first, self.source, self.folds_into = severity, first, source, None

    def take_findings(self) -> "Incident":
        """A copy with all that it has gathered, after which it counts from nothing again."""
        gathered = copy.copy(self)
        self.times = self.anomalies = self.rare_calls = self.access_count = 0
        self.new_pairs, self.responses, self.accesses, self.marks = {}, Counter(), [], []
        self.unlisted = Counter()
        return gathered

    def _note(self, time: int, severity: Severity) -> None:
        self.last_time = max(self.last_time, time)
        if severity != "low":
            self.last_severe_time = max(self.last_severe_time, time)
        self.has_news |= self.severity == "low"

    def _mark(self, tid: int, time: int, severity: Severity) -> None:
        if len(self.marks) < (MAX_MARKS // 2 if severity == "low" else MAX_MARKS):
            self.marks.append((tid, time))

    def _add_pairs(self, flagged: FlaggedCall, profile: Hashable) -> None:
        if profile not in self.new_pairs and len(self.new_pairs) >= MAX_PROGRAMS:
            self.cut.add("pairs")
            return
        found = self.new_pairs.setdefault(profile, NewPairs())
        call, window = flagged.call, flagged.window
        if len(found.pairs) < MAX_PAIRS:
            add_distances(found.pairs, window, call, flagged.missing)
        elif flagged.missing & missing_pairs(found.pairs, window, call):
            self.cut.add("pairs")
        if flagged.rare:
            found.trigrams.add(rarity.slot_of(window, call))

    def _describe(
        self, flagged: FlaggedCall, profile_facts: ProfileFacts, severity: Severity
    ) -> None:
        """Note what an anomaly of its own profile adds to its reason."""
        call, is_new = flagged.call, flagged.call not in profile_facts.known_calls
        if is_new and name_of(call) not in self.new_calls:
            self.new_calls.append(name_of(call))
            self.has_news |= severity == "high"
        stands_out = call in _OPENING_A_PORT or is_new_step(flagged.window, call, flagged.missing)
        is_first_such = stands_out and not self.is_more_than_drift
        if (
            not self.example_anomaly
            or is_first_such
            or (flagged is self.first and severity != "low")
        ):
            self.example_anomaly = flagged
        self.is_more_than_drift |= stands_out or is_new
