"""The fields of each event. event_types.py has their levels and their lines in the log."""

from typing import Literal, NotRequired, TypedDict

from ebph.model.baselines.access import Kind
from ebph.model.incident import Severity
from ebph.model.profile import StatusName
from ebph.wire.containers import ContainerFields
from ebph.wire.counters import CounterName
from ebph.wire.replies import CgroupFields, Incident, Pairs, ProcessFields, ProfileName

BOOT = "at boot"
"""The `cause` of a change that a boot brought. A copy of the model's, which is slow to import."""
IncidentEventType = Literal["incident", "incident_update"]
Provenance = Literal["modified", "unpackaged", "unverified", "unknown", "container", "packaged"]
"""Where a file's content came from, the most suspicious first."""


class Timed(TypedDict):
    """When an event happened, in seconds since the epoch."""

    time: float


class ProfileIfKnown(TypedDict):
    """A profile's key, name and path, or nulls if it was deleted before the event was read."""

    key: str | None
    comm: str | None
    path: str | None


class ThreadFields(TypedDict):
    """The thread that an event is about."""

    pid: int
    tid: int
    ppid: int
    uid: int
    lfc: int


class CallFields(TypedDict):
    """A call after its window, oldest first, and those of its pairs that were new."""

    sequence: list[str]
    pairs: Pairs


class ProfileEvent(Timed, ProfileName):
    """A profile was created, became normal, or absorbed pairs into its testing set."""

    type: Literal["profile_created", "start_normal", "pairs_absorbed"]


class ProfileExpired(Timed, ProfileName):
    """A profile was dropped, since its file is gone."""

    type: Literal["profile_expired"]
    reason: str


class PackageFields(TypedDict):
    """The host's package that owns a file, if any, and whether the file matches it."""

    package: str | None
    version: str | None
    provenance: Provenance


class ExecutableReplaced(Timed, ProfileName, PackageFields):
    """A known path has new content."""

    type: Literal["executable_replaced"]
    pid: int
    sha256: str | None
    old_key: str
    old_path: str
    old_sha256: str | None
    inherited: bool
    status: StatusName


class LimitPassed(Timed, ProfileName, ThreadFields):
    """A thread took its profile past `anomaly_limit` or `tolerize_limit`."""

    type: Literal["anomaly_limit", "tolerize_limit"]


class NewSequence(Timed, ProfileName, ThreadFields, CallFields):
    """A call added pairs to its profile."""

    type: Literal["new_sequence"]


class Anomaly(Timed, ProfileIfKnown, ThreadFields, CallFields, CgroupFields):
    """An anomaly or a rare call. It has no `incident` while it is drift."""

    type: Literal["anomaly", "rare_call"]
    mismatches: int
    score: int
    incident: int | None


class NewAccess(Timed, ProfileIfKnown, ThreadFields, ContainerFields):
    """An access outside a baseline, or one that is always reported."""

    type: Literal["new_access"]
    workload: str | None
    kind: Kind
    object: str
    refused: bool
    severity: Severity
    cause: str | None
    """What explains it. Such an access is `low`, and is learnt unless its baseline is locked."""
    incident: int


class Change(Timed):
    """A baseline learnt from a phase or began as a copy, or a login repeated a sensitive act."""

    type: Literal["change"]
    workload: str
    deed: str
    cause: str
    learnt: int
    """How many accesses a phase taught, or 0."""


class NewExecutable(Timed, ProcessFields):
    """The host ran a program for the first time, and no package owns it."""

    type: Literal["new_executable"]
    path: str
    workload: str | None
    pid: int


class BaselineEvent(Timed):
    """Some kinds of a baseline stopped learning."""

    type: Literal["start_watching", "baseline_open"]
    workload: str
    kinds: list[Kind]


class IncidentEvent(Incident):
    """An incident began, or grew in severity or accesses. An update has its own `time`."""

    type: IncidentEventType
    start_time: float


class Response(Timed, ProfileIfKnown, ThreadFields, ContainerFields):
    """A call was delayed or an exec refused; or under audit, would have been."""

    type: Literal["response"]
    action: Literal["delay", "refuse_exec", "kill_at_exec"]
    mode: Literal["audit", "enforce"]
    delay: float | None
    program: str | None
    incident: int | None
    workload: str | None
    """The workload whose locked baseline lacks the program, if that caused the response."""


class CommandSubject(TypedDict, total=False):
    """Those fields of a command's result that say what it changed."""

    key: str
    path: str
    name: str
    value: object
    id: int
    workload: str | None


class CommandEvent(Timed, CommandSubject):
    """Someone changed something, through the socket or with a signal."""

    type: Literal["command"]
    command: str
    message: str
    caller_pid: int
    login_uid: int | None


class Message(Timed):
    """A message from the daemon about itself."""

    type: Literal["daemon", "warning", "error"]
    message: str
    login_uid: NotRequired[int | None]
    counter: NotRequired[CounterName]
    count: NotRequired[int]
    trace: NotRequired[str]


Event = (
    ProfileEvent
    | ProfileExpired
    | ExecutableReplaced
    | LimitPassed
    | NewSequence
    | Anomaly
    | NewAccess
    | Change
    | NewExecutable
    | BaselineEvent
    | IncidentEvent
    | Response
    | CommandEvent
    | Message
)
