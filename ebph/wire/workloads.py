"""The results of the socket's commands about workloads and their baselines."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, TypedDict

from ebph.model.baselines.access import Kind, WorkloadKind
from ebph.wire.replies import Change

BaselineStatus = Literal["learning", "watching", "open", "locked"]
"""As in the model, which is too slow to import for every command."""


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
    """Its count includes further objects, which differ from its own in a generated name."""


class WholeBaseline(Workload):
    """A workload with all that its baseline holds."""

    created: float
    entries: list[BaselineEntry]
    waits_for: dict[Kind, str]
    departures: list[Departure]
    departures_forgotten: int
    response: str
    """What is in force: `off`, `audit`, `enforce` or `protected`."""
    own_response: str


class WorkloadChange(Change):
    """What a command did to a workload's baseline."""

    workload: str


class ChangedBaseline(WorkloadChange, Workload):
    """A workload as it is after `lock`, `add_entry` and their like."""


class AssignedToWorkload(WorkloadChange):
    """The result of `response` for one workload."""

    name: str
    value: str


def status_in_words(statuses: Mapping[Kind, BaselineStatus]) -> str:
    """The commonest status, and then the kinds that have another: `watching; read open`."""
    usual, *others = [status for status, _ in Counter(statuses.values()).most_common()]
    exceptions = [
        f"{', '.join(kind for kind in statuses if statuses[kind] == status)} {status}"
        for status in others
    ]
    return "; ".join([usual, *exceptions])
