"""The results of the socket's commands about workloads and their baselines."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, TypedDict

from ebph.model.baselines.access import Kind, WorkloadKind
from ebph.wire.replies import Change

BaselineStatus = Literal["learning", "watching", "open", "locked"]
"""A copy of the model's type, because importing the model would slow every command down."""


class Workload(TypedDict):
    """A row of `ebph-ps -w`, with its baseline's status for each kind of access."""

    name: str
    kind: WorkloadKind
    processes: int
    baseline: dict[Kind, BaselineStatus]


class BaselineEntry(TypedDict):
    """An object or pattern that a baseline covers."""

    kind: Kind
    object: str
    first_use: float
    last_use: float


class Departure(TypedDict):
    """A new access that has been reported and not accepted."""

    kind: Kind
    object: str
    refused: bool
    count: int
    first_time: float
    last_time: float
    incident: int | None
    has_others: bool
    """`count` includes accesses to other objects that differ only in a generated name."""


class WholeBaseline(Workload):
    """A workload with the full contents of its baseline."""

    created: float
    entries: list[BaselineEntry]
    waits_for: dict[Kind, str]
    departures: list[Departure]
    departures_forgotten: int
    response: str
    """The effective response: `off`, `audit`, `enforce` or `protected`."""
    own_response: str


class WorkloadChange(Change):
    """What a command did to a workload's baseline."""

    workload: str


class ChangedBaseline(WorkloadChange, Workload):
    """A workload's state after a command such as `lock` or `add_entry`."""


class AssignedToWorkload(WorkloadChange):
    """The result of `response` for one workload."""

    name: str
    value: str


def status_in_words(statuses: Mapping[Kind, BaselineStatus]) -> str:
    """The most common status, then the kinds that differ from it: `watching; read open`."""
    usual, *others = [status for status, _ in Counter(statuses.values()).most_common()]
    exceptions = [
        f"{', '.join(kind for kind in statuses if statuses[kind] == status)} {status}"
        for status in others
    ]
    return "; ".join([usual, *exceptions])
