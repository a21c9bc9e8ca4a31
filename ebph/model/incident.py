"""An incident: the anomalies, rare calls and new accesses of one chain of related processes."""

import copy
from collections import Counter
from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from ebph.model import rarity
from ebph.model.baselines.access import Kind, Way
from ebph.model.calls import code_of, name_of
from ebph.model.pairs import PairSet, Window, add_distances, is_new_step, missing_pairs
from ebph.model.workloads.logins import Session

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

MAX_PAIRS = 2048
"""Per profile in an incident. Past that `cut` has `pairs`, and an accept teaches only these."""
MAX_PROGRAMS = 16
"""The most executed programs, and profiles with pairs, in an incident. Past that, see `cut`."""
MAX_ACCESSES = 64
"""Past this, the least severe accesses are only counted, and `cut` has `accesses`."""
MAX_MARKS = 256
"""Findings past this many are not marked as new in the evidence."""
BURST_LFC = 12
"""An LFC above this is a burst of anomalies, which in a busy program is more than drift."""
_OPENING_A_PORT = code_of("bind"), code_of("listen")
_SENSITIVE = (
    # To run code. `x32` stands for every call of that mode.
    "execve execveat fork vfork clone clone3 memfd_create uselib io_uring_setup x32",
    "init_module finit_module delete_module kexec_load kexec_file_load bpf",
    # To use the network, or to reach into another process.
    "socket connect bind listen socketcall ptrace process_vm_readv process_vm_writev pidfd_getfd",
    # To gain privileges.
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
"""The calls that an intruder needs, with all their variants.

A clone that starts a thread is exempt.
"""


def rank(severity: Severity) -> int:
    """A severity as a number: 0 for `low`, 2 for `high`."""
    return SEVERITIES.index(severity)


class FlaggedCall(NamedTuple):
    """A flagged call: an anomaly if it has `missing` pairs, otherwise a rare call."""

    time: int
    """Nanoseconds since boot."""
    pid: int
    tid: int
    ppid: int
    call: int = 0
    """0 if this only records the thread and the time of an access or an exec."""
    window: Window = ()
    missing: int = 0
    lfc: int = 0
    rare: int = 0
    """How many of its thread's last 128 calls were rare."""
    starts_thread: bool = False
    """Whether the call is a clone that creates a thread rather than a process."""


class NewAccess(NamedTuple):
    """An access that is outside a baseline, or that a first-minute rule always reports."""

    kind: Kind
    object: str
    severity: Severity
    refused: bool = False
    rule: str | None = None
    """The name of the first-minute rule that it broke, if any."""
    history: float | None = None
    """For how many seconds its workload had been observed without making this access."""
    way: Way | None = None
    by_ring: bool = False
    """Whether it came through io_uring, so that the evidence has no call for it."""
    target: str | None = None
    """The target of a new link, as the process gave it."""
    lacked_rights: bool = False
    """Whether the system, not ebpH, refused it. Accepting it then covers only failed attempts."""
    cause: str | None = None
    """What explains it, as a clause: `which root added 4 seconds before`."""
    act: str | None = None
    """The sensitive act that it is, if it was judged as one."""

    @property
    def is_gathered(self) -> bool:
        """Whether it shares an incident with the other acts of its login or its learning server."""
        return bool(self.act) and self.history is None and self.severity == "medium"

    @property
    def group_key(self) -> tuple[Kind | Way, bool, bool]:
        """Accesses with the same key are counted together in an incident's reason."""
        return self.way or self.kind, self.refused, self.severity == "low"


def known_calls(test: PairSet) -> frozenset[int]:
    """The calls in a testing set. The execve that every program begins with does not count."""
    earlier_calls = {earlier for _, earlier in test} - {code_of("execve")}
    return frozenset(earlier_calls.union(call for call, _ in test))


class ProfileFacts(NamedTuple):
    """The facts about a profile that decide how severe its anomalies are."""

    known_calls: Set[int] = frozenset()
    trained_calls: int = 0
    """How many calls it had seen when it turned normal."""
    is_locked: bool = False


class RunContext(NamedTuple):
    """The workload of a process, and its role there. All defaults if baselines are off."""

    workload: str | None = None
    watched: Set[Kind] = frozenset()
    """The kinds of access that the baseline of its workload checks."""
    is_ad_hoc: bool = False
    """Whether it is part of a login, an upgrade or a container runtime, which have no routine."""
    is_helper: bool = False
    """Whether it runs a different program from the one that started its workload."""
    is_service_manager: bool = False
    """Whether it is init, its child before that runs a service, a runtime, or ebph-notify."""
    is_off_duty: bool = False
    """Whether it has had no client, in a server or a login: a master process, or `nginx -t`."""
    occasion: str | None = None
    """What began the start, reload or stop that it takes part in. Those share an incident."""
    session: Session | None = None
    """Where its login came from, if it is in one."""


class Source(NamedTuple):
    """The profile, user and workload that a finding came from."""

    profile: Hashable
    """None for an access by a program that has no profile."""
    program: Hashable
    """Identifies the program even after its file, and so its profile, is replaced."""
    user: int = 0
    profile_facts: ProfileFacts = ProfileFacts()
    run_context: RunContext = RunContext()

    @property
    def owner(self) -> Hashable:
        """The workload, login user or profile. Findings share an incident only if this is equal."""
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
    """A finding, and the related findings of no higher severity that followed it.

    Times are nanoseconds since boot.
    """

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
    """Whether it has changed enough since its last report to be reported again."""
    folds_into: int | None = None
    """For a `low` incident: the ID of its program's daily digest, which may be its own."""
    escalated_to: int = 0
    """For a `medium` incident: the ID of the `high` one that its processes went on to start."""
    is_shared: bool = False
    """Whether other incidents fold into this one."""
    gathers_acts: bool = False
    """Whether the further sensitive acts of its workload join it, from whichever process."""
    awaits_lookup: bool = False
    """Whether its report should wait for the lookup of package upgrades."""
    times: int = 1
    anomalies: int = 0
    rare_calls: int = 0
    highest_lfc: int = 0
    highest_rare: int = 0
    highest_score: int = 0
    example_anomaly: FlaggedCall | None = None
    """The anomaly that its reason cites: the first that is more than drift, or else the first."""
    is_more_than_drift: bool = False
    new_calls: list[str] = field(default_factory=list)
    new_pairs: dict[Hashable, NewPairs] = field(default_factory=dict)
    """By profile."""
    programs: list[str] = field(default_factory=list)
    responses: Counter[str] = field(default_factory=Counter)
    cut: set[Literal["pairs", "programs", "accesses"]] = field(default_factory=set)
    """The fields that reached their limit, and so are incomplete."""
    accesses: list[NewAccess] = field(default_factory=list)
    access_count: int = 0
    """How many accesses it had, including repeats."""
    unlisted: Counter[Hashable] = field(default_factory=Counter)
    """How many objects did not fit in `accesses`, by `NewAccess.group_key`."""
    has_unreported_count: bool = False
    """Whether `unlisted` has grown since the last report.

    That is reported when the incident ends.
    """
    marks: list[tuple[int, int]] = field(default_factory=list)
    """The thread and time of each finding, to mark it in the evidence. `low` ones may use half."""

    @property
    def shown_id(self) -> int:
        """The ID under which its findings are listed."""
        return self.folds_into or self.id

    def add_call(self, flagged: FlaggedCall, source: Source, severity: Severity) -> None:
        """Add an anomaly or a rare call."""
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
        """Whether an access would be listed, if necessary by evicting a less severe one."""
        has_less_severe = any(rank(it.severity) < rank(access.severity) for it in self.accesses)
        return len(self.accesses) < MAX_ACCESSES or has_less_severe

    def add_access(self, access: NewAccess, tid: int, time: int) -> None:
        """Add a new access."""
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
        """Count an access that there is no room to list."""
        self.cut.add("accesses")
        self.unlisted[access.group_key] += 1
        self.has_unreported_count |= access.severity != "low"

    def add_exec(self, program: str, tid: int, time: int, severity: Severity) -> None:
        """Add a program that one of the incident's threads executed."""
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
        """Add a response, which held a process for `hold` nanoseconds from `time`."""
        self.responses[name] += 1
        self.last_time = max(self.last_time, time)
        self.held_until = time + hold
        self.has_news |= self.severity == "low"

    def regrade(self, severity: Severity, first: FlaggedCall, source: Source) -> None:
        """Restart from a more severe finding. The earlier findings are kept as its lead-up."""
        if source.profile != self.source.profile:
            self.new_calls, self.example_anomaly = [], None
        self.severity, self.first, self.source, self.folds_into = severity, first, source, None

    def take_findings(self) -> "Incident":
        """Return a copy with the findings, and reset this incident's findings and counts."""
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
        """Record what an anomaly of the incident's own profile adds to the reason."""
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
