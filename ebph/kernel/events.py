"""A type for each event that the BPF programs send. `decoding.py` makes them from bytes.

A `time` is in nanoseconds since boot. A `ref` identifies a profile in the kernel. A `cgroup` is a
path, which begins with `...` if only its innermost 16 names or 512 bytes were sent.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ebph.model import rarity
from ebph.model.baselines.access import Access
from ebph.model.baselines.bursts import Burst
from ebph.model.pairs import Window
from ebph.model.workloads.logins import Session


class FileLocation(NamedTuple):
    """Where an executed file was. Both paths are None beyond 64 names or 4,096 bytes."""

    path: str | None
    """The path as the process sees it."""
    inner_path: str | None
    """The path from the root of the file's own file system."""
    ctime: int
    lineage_keys: list[int]
    """The map keys under which a file that replaces this one will find this one's profile."""
    deleted: bool
    """The file has been unlinked, so its paths may belong to another file by now."""
    launch_name: str
    """The path that was passed to exec, possibly truncated. Empty if there was no exec."""


class Context(NamedTuple):
    """A process's name and arguments, and the PID and name of each ancestor, parent first."""

    comm: str
    arguments: list[str]
    ancestors: list[tuple[int, str]]
    is_title: bool = False
    """The process has overwritten its arguments with a title, as setproctitle does."""
    arguments_cut: bool = False
    """The command line was longer than 1,024 bytes, or could not be read."""
    ancestors_cut: bool = False
    """The process has more than 8 ancestors."""
    root: tuple[int, int] | None = None
    """The device and inode of its root folder; None in a user or PID namespace of its own."""


@dataclass(frozen=True, slots=True)
class Mark:
    """An entry in the kernel's cache of accesses: its index, and the tag that identifies it."""

    index: int
    tag: int


NO_MARK = Mark(0, 1)
"""For an access that the cache has no entry for. No entry has this tag."""


@dataclass(slots=True)
class ThreadEvent:
    """The fields of every event that is about a thread. `ref` is the thread's profile."""

    time: int
    ref: int
    pid: int
    tid: int
    ppid: int
    uid: int


# Profiles


@dataclass(slots=True)
class FileEvent(ThreadEvent):
    """An executable was seen for the first time, or its name or metadata changed."""

    location: FileLocation


@dataclass(slots=True)
class LifeCycleEvent:
    """A profile became normal, or added the pairs that it had learnt to its testing set."""

    time: int
    ref: int
    kind: Literal["start_normal", "pairs_absorbed"]


@dataclass(slots=True)
class LimitEvent(ThreadEvent):
    """A thread's anomalies exceeded the limit in the setting that `kind` names."""

    kind: Literal["anomaly_limit", "tolerize_limit"]
    lfc: int


@dataclass(slots=True)
class NewSequenceEvent(ThreadEvent):
    """A call added pairs to its profile's training set."""

    window: Window
    call: int
    missing: int
    """Bit d - 1 is set if the pair at distance d was new."""
    lfc: int


# Findings, and the processes behind them


@dataclass(slots=True)
class FindingEvent(ThreadEvent):
    """The fields of every event that can begin an incident."""

    window: Window
    """The thread's calls before the event, newest first."""
    evidence: int
    """The tag of the recording of the thread's calls from now on, or 0."""
    earlier_evidence: int
    """The tag of the thread's previous, less severe recording if this event ended it, or 0."""


@dataclass(slots=True)
class FlaggedCallEvent(FindingEvent):
    """A sequence anomaly, which has `missing` pairs, or else a rare call."""

    call: int
    missing: int
    """Bit d - 1 is set if the profile lacks the pair at distance d."""
    lfc: int
    rare: int
    """How many of the thread's last 128 calls were rare."""
    origin: int
    cgroup: str
    starts_thread: bool
    """The call is a clone that creates a thread rather than a process."""
    by_package_manager: bool
    by_container_runtime: bool
    has_clients: bool
    """Its process, or an ancestor in its origin, has accepted a connection."""

    @property
    def score(self) -> int:
        """The LFC and the count of rare calls, combined into one number."""
        return rarity.score(self.lfc, self.rare)


@dataclass(slots=True)
class ExecEvent(FindingEvent):
    """A thread with recent anomalies ran a program."""

    program: str


@dataclass(slots=True)
class ContextEvent(ThreadEvent):
    """Describes the process after a flagged call or an exec, in case it exits at once."""

    context: Context


@dataclass(slots=True)
class CallerEvent(ThreadEvent):
    """Describes the process before an access, at most once a second for each thread."""

    cgroup: str
    context: Context
    by_container_runtime: bool


@dataclass(slots=True)
class AccessEvent(FindingEvent):
    """A thread made an access that was not in the kernel's cache."""

    lfc: int
    access: Access
    origin: int
    rate: int
    """Which of the origin's rate limits applied: the one for its kind, or for possible secrets."""
    mark: Mark
    siblings: Mark | None
    """The cache entry that would cover all similar files in the same folder."""
    refusal: str | None
    """`audit` or `enforce`, if the thread ran a program that its locked baseline does not list."""
    named_call: str | None
    """The call, such as `chmod`, if it took a path and returned no file descriptor."""
    by_ring: bool
    """The access was an io_uring request rather than a system call."""
    target: str | None
    """The target of a new link, as the process gave it. Beyond 254 bytes it ends in `...`."""
    has_clients: bool
    """Its process, or an ancestor in its origin, has accepted a connection."""
    source_port: int
    """For a datagram, the port that its socket was bound to on purpose; or else 0."""
    burst: Burst | None
    """The level to which this access has taken a burst, if it is a new one."""
    record: bytes
    """The event's bytes. A queue keeps these, since they take far less memory.

    Empty for an access that the daemon found in /proc when it adopted a process.
    """
    caller: CallerEvent | None = None
    """Set by the daemon when it queues the access, since the process may exec in the meantime."""


@dataclass(slots=True)
class OriginEvent(ThreadEvent):
    """A process has entered an origin by an exec."""

    cgroup: str
    context: Context
    origin: int
    previous: int
    """The origin that the process had before."""
    cause: str
    """Why it entered: a member of `enum cause` in bpf/shared/access.h, such as `start`."""
    is_new: bool
    """It is the origin's first process."""
    arguments: list[str]
    """Its command line, as `naming.abridged` gives it."""
    program: str
    is_script: bool
    folder: str
    """The working directory."""
    session: Session
    """Its terminal, and the peer of its parent's first connection. These matter for a login."""


@dataclass(slots=True)
class SignalEvent(ThreadEvent):
    """Root has sent a signal that reloads or stops a service. The thread is the sender."""

    origin: int
    """The origin of the process that got the signal."""
    sender_origin: int
    signal: int


@dataclass(slots=True)
class ExitEvent(ThreadEvent):
    """A process of a watched workload has exited, whose parent was outside its origin."""

    origin: int
    born: int
    status: int
    """As wait(2) gives it."""
    is_flood: bool
    """Its origin has used up its rate, so further exits may not be sent."""


# Responses


@dataclass(slots=True)
class DelayEvent(ThreadEvent):
    """A process was stopped for a while, or in audit mode would have been."""

    lfc: int
    enforced: bool
    milliseconds: int


@dataclass(slots=True)
class ExecRefusalEvent(ThreadEvent):
    """An exec was refused because of the thread's LFC, or in audit mode would have been."""

    lfc: int
    enforced: bool
    program: str


@dataclass(slots=True)
class HoldChangedEvent:
    """A hold changed: someone else also stopped the process, or it stopped with its held child."""

    pid: int


Event = (
    FileEvent
    | LifeCycleEvent
    | LimitEvent
    | NewSequenceEvent
    | FlaggedCallEvent
    | ExecEvent
    | ContextEvent
    | CallerEvent
    | AccessEvent
    | OriginEvent
    | SignalEvent
    | ExitEvent
    | DelayEvent
    | ExecRefusalEvent
    | HoldChangedEvent
)
