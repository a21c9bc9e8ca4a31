"""The results of the socket's commands. docs/formats.md says what their fields mean."""

from typing import Any, Literal, NotRequired, TypedDict

from ebph.decoding import Count, Seconds
from ebph.model.baselines.access import Kind
from ebph.model.incident import Severity
from ebph.model.profile import StatusName
from ebph.model.state import ProfileKey
from ebph.wire.containers import ContainerFields
from ebph.wire.counters import Counters

IncidentState = Literal["open", "accepted", "dismissed"]
Pairs = list[tuple[str, str, list[int]]]
"""For each pair its call, its earlier call, and their distances."""


class Scope(TypedDict):
    """Which processes the daemon watches. With neither field, the whole host."""

    under: int | None
    cgroup: str | None


class Learning(TypedDict):
    """How many workloads or programs are running, and how many of those are still learning."""

    running: int
    learning: int
    until: float | None
    """The earliest time at which all could finish learning. New behaviour postpones it."""


class Unchecked(TypedDict):
    """A workload or a program whose processes are not checked, or not in full."""

    name: str
    kind: Literal["workload", "program"]
    status: str
    """`learning` or `open` for a workload; `training` or `frozen` for a program."""
    processes: int
    until: float | None
    """The earliest time at which it could finish learning; None if it is `open`."""
    open_kinds: list[Kind]
    """The kinds of access that are not checked, and will not be."""


class Coverage(TypedDict):
    """How many running processes are checked. One can be checked by both baseline and profile."""

    by_baseline: int
    by_profile: int
    workloads: Learning
    programs: Learning
    unchecked: list[Unchecked]
    """The first few: workloads with an open kind, even if idle; then servers before tools."""
    more_unchecked: int
    in_logins: int
    """Processes in logins and exec sessions, which are checked only for sensitive acts."""
    without_baseline: int
    """Processes in no workload, such as init and container engines, or all if baselines are off."""
    mutes: int


class Enforced(TypedDict):
    """How many programs and workloads the response acts on, and the names of the first few."""

    programs: int
    workloads: int
    targets: list[str]


class Notifications(TypedDict):
    """Whether ebph-notify is running, and how many notifications a receiver has yet to get."""

    running: bool
    receivers: int
    undelivered: int


class Status(TypedDict):
    """The result of `status`."""

    monitoring: bool
    degraded: bool
    problems: list[str]
    syscalls: int
    processes: int
    processes_checked: int
    coverage: Coverage
    threads: int
    thread_entries: int
    profiles: int
    profiles_by_status: dict[StatusName, int]
    workloads: int
    workloads_by_status: dict[str, int]
    origins: int
    containers: int
    new_accesses: int
    anomalies: int
    incidents: int
    incidents_by_severity: dict[Severity, int]
    incidents_open: dict[Severity, int]
    incidents_kept: int
    lost_events: int
    rate_limited_events: int
    response: Literal["off", "audit", "enforce"]
    exec_refusal: Literal["lsm", "kill"]
    held: int
    enforced: Enforced
    notifications: Notifications
    hooks: str
    attached: list[str]
    scope: Scope
    pid: int
    version: str
    started: float
    last_save: float | None
    profile_memory: int
    counters: Counters
    settings: dict[str, Any]


class Metrics(TypedDict):
    """The metrics, in Prometheus's text format."""

    text: str


class ProfileName(TypedDict):
    """How events and lists refer to a profile."""

    key: ProfileKey
    comm: str
    path: str


class Profile(ProfileName):
    """A row of `ebph-ps -p`."""

    status: StatusName
    count: int
    train_count: int
    last_mod: int
    anomalies: int
    normal_time: float | None
    progress: float


class Process(Profile, ContainerFields):
    """A row of `ebph-ps`."""

    pid: int
    tid: int
    lfc: int
    held: bool
    workload: str | None
    """None for a login or a launcher."""


class SavedCopy(TypedDict):
    """The file that a profile was read from, and when the profile was written there."""

    file: str
    time: float


class Inspection(Profile):
    """A profile with its pairs."""

    sha256: str | None
    superseded: bool
    missing_since: float | None
    limit_progress: int
    response: str
    own_response: str
    memory: int
    outlook: str
    train: Pairs
    test: Pairs


class SavedInspection(Inspection):
    """A profile that ebph-admin has read from a file, and not from the daemon."""

    saved: SavedCopy


class CgroupFields(ContainerFields):
    """A process's cgroup, with the systemd unit and the container that its path names."""

    cgroup: str
    unit: str | None


class Ancestor(TypedDict):
    """A parent, grandparent or further ancestor of a process."""

    pid: int
    comm: str


class ProcessFields(CgroupFields):
    """A process's user, command line and ancestry."""

    ppid: int
    uid: int
    user: str
    cmdline: str
    ancestry: list[Ancestor]


class NamedAccess(TypedDict):
    """An access, as an incident lists it."""

    kind: Kind
    object: str
    cause: NotRequired[str]
    act: NotRequired[str]
    """The class of sensitive act that it was reported as."""


class Login(TypedDict):
    """Who logged in, whatever user they then became, and from where."""

    user: str
    terminal: str | None
    address: str | None


class Upgrade(TypedDict):
    """A package that was upgraded shortly before an incident, and whose code its process runs."""

    package: str
    version: str
    time: Seconds


class IncidentSummary(TypedDict):
    """The fields of an incident that come from its findings alone. Replay reports only these."""

    id: Count
    time: Seconds
    last_time: Seconds
    severity: Severity
    reason: str
    pid: int
    tid: int
    count: int
    anomalies: int
    rare_calls: int
    lfc: int
    score: int
    new_calls: list[str]
    programs: list[str]
    cut: NotRequired[list[str]]
    """The fields that were truncated. Incidents stored by older releases lack this."""


class Incident(IncidentSummary, ProfileName, ProcessFields):
    """A row of `ebph-admin incidents`."""

    deed: str
    """The reason in brief: without the workload, and without how long it was not seen."""
    sha256: str | None
    workload: str | None
    accesses: list[NamedAccess]
    state: IncidentState
    responses: dict[str, int]
    accepted: Seconds | None
    recordings: list[str]
    upgrades: NotRequired[list[Upgrade]]
    login: NotRequired[Login | None]
    techniques: NotRequired[list[str]]
    """IDs of MITRE ATT&CK."""


class RecordedCall(TypedDict):
    """One line of a recording's timeline."""

    time: float
    pid: int | None
    tid: int
    call: str
    arguments: dict[str, Any]
    result: int | None
    error: str | None
    text: str
    files: NotRequired[dict[str, str]]
    """By argument name: the file that a path resolved to, if the path alone does not show it."""
    new: NotRequired[bool]
    """In evidence: the call is an anomaly, or made a new access."""


class RecordingSummary(TypedDict):
    """The programs, files and addresses of a recording, and whether any list was cut."""

    programs: list[str]
    opened: list[str]
    changed: list[str]
    addresses: list[str]
    listening: list[str]
    cut: bool


class Evidence(TypedDict):
    """What was recorded of an incident's threads."""

    summary: RecordingSummary
    calls: list[RecordedCall]
    lost: int
    notes: list[str]
    files: list[str]
    lead_up: list[str]
    """The names of the thread's calls before the first finding, oldest first."""


class EarlierIncident(TypedDict):
    """An incident that came shortly before another, in the same workload or program."""

    id: int
    time: float
    severity: Severity
    reason: str
    deed: str


class WholeIncident(Incident):
    """An incident with its pairs and its evidence."""

    pairs: Pairs
    evidence: Evidence | None
    earlier: list[EarlierIncident]


class Export(TypedDict):
    """An export's text, its counts, and how many profiles were left out for lack of a hash."""

    profiles: int
    left_out: int
    baselines: int
    content: str


class Subscription(TypedDict):
    """The types of event that will follow on the connection."""

    types: list[str]


class RecordSession(TypedDict):
    """What the recording that follows on the connection holds."""

    scope: str
    target: int | str | None
    every_call: bool


class Change(TypedDict):
    """What a command did, in words. Every command that changes something has this."""

    message: str


class Switched(Change):
    """The result of `on` and `off`."""

    monitoring: bool


class Saved(Change):
    """The result of `save`: how many files were written."""

    saved: int


class Reloaded(Change):
    """The result of `reload`: the settings now in force."""

    settings: dict[str, Any]


class Assigned(Change):
    """The result of `set` and `response`. It names a profile if only that one was changed."""

    name: str
    value: object
    key: NotRequired[str]
    comm: NotRequired[str]
    path: NotRequired[str]


class Released(Change):
    """The result of `release`: the processes that were resumed."""

    released: list[int]


class ChangedProfile(Change, Profile):
    """A profile after a command such as `lock` or `reset`."""


class TargetOutcome(Change):
    """What a command did to one of several targets, or why it did not."""

    target: str
    """The target as it was typed."""
    ok: bool
    result: Change | None
    """What the command gives for that target alone."""


class ChangedSeveral(Change):
    """What ebph-admin prints when a command such as `lock` is given several targets."""

    targets: list[TargetOutcome]


class Deleted(Change, ProfileName):
    """The result of `delete`."""


class ImportOutcome(TypedDict):
    """What became of one profile of an import."""

    path: str
    key: str
    outcome: str
    is_skipped: bool


class BaselineOutcome(TypedDict):
    """What became of one baseline of an import."""

    workload: str
    outcome: str
    is_skipped: bool
    warning: NotRequired[str]


class Imported(Change):
    """The result of `import`."""

    profiles: list[ImportOutcome]
    baselines: list[BaselineOutcome]
