"""The result of `ebph-admin report`. docs/formats.md says what its fields mean."""

from typing import Literal, TypedDict

from ebph.model.incident import Severity
from ebph.wire.events import PackageFields
from ebph.wire.replies import Coverage

GapCause = Literal["stopped", "died", "off"]


class History(TypedDict):
    """The result of `history`."""

    rows: list[list[object]]
    """Each has the fields of an `Entry` of store/history.py."""
    is_complete: bool
    """False while the database is being migrated or rebuilt."""


class Gap(TypedDict):
    """A time in which nothing was monitored. If the daemon died, it may have begun later."""

    start: float
    end: float
    cause: GapCause


class Protection(TypedDict):
    """What the running daemon checks, from `status`."""

    monitoring: bool
    problems: list[str]
    processes: int
    processes_checked: int
    coverage: Coverage


class OpenIncident(TypedDict):
    """An incident that has been neither accepted nor dismissed."""

    id: int
    time: float
    last_time: float
    severity: Severity
    reason: str
    path: str
    workload: str | None
    count: int


class Change(TypedDict):
    """An access that had a cause, or what one restart or reboot taught."""

    time: float
    workload: str
    """For a reboot, how many workloads took part."""
    deed: str
    cause: str
    learnt: int
    """How many accesses a restart or a reboot taught, or else 0."""


class NewProgram(TypedDict):
    """A program that the host had never run, and that no package owns."""

    path: str
    count: int
    last_time: float


class ChangedExecutable(NewProgram, PackageFields):
    """The replacements of one path that share a provenance. `version` is the latest one's."""


class ResponseTotals(TypedDict):
    """What was done to one program under `enforce`, or would have been under `audit`."""

    path: str | None
    workload: str | None
    """The workload whose locked baseline caused the response, if any."""
    mode: str
    calls_held: int
    seconds_held: float
    execs_refused: int
    programs: list[str]
    """The first few programs whose exec was refused."""
    incidents: list[int]
    """The IDs of the first few incidents."""
    last_time: float


class Report(TypedDict):
    """What happened in a period, and the state at its end."""

    since: float
    until: float
    history_since: float | None
    """Where in the period the history begins; None if there is none."""
    notes: list[str]
    """Each reason why the report may lack something."""
    protection: Protection | None
    """None if no daemon is running."""
    gaps: list[Gap]
    open_incidents: list[OpenIncident]
    older_open_incidents: dict[Severity, int]
    changes: list[Change]
    changed_executables: list[ChangedExecutable]
    new_executables: list[NewProgram]
    losses: dict[str, int]
    losses_since_start: dict[str, int]
    """The losses that are never logged, counted since a daemon start before the period."""
    response: str | None
    """The current response; None if no daemon is running."""
    response_changed: float | None
    """When a command last set the response within the period."""
    responses: list[ResponseTotals]
