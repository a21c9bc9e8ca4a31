"""The daemon's replies, for type checkers. They have these fields and more: see docs/formats.md."""

from typing import Any, Literal, TypedDict

Pairs = list[tuple[str, str, list[int]]]


class Status(TypedDict):
    """The daemon at a glance."""

    monitoring: bool
    degraded: bool
    problems: list[str]
    started: float
    syscalls: int
    processes: int
    processes_checked: int
    threads: int
    profiles: int
    anomalies: int
    incidents: int
    lost_events: int
    response: Literal["off", "audit", "enforce"]
    held: int
    counters: dict[str, int]
    settings: dict[str, Any]


class Profile(TypedDict):
    """A row of `ebph-ps -p`."""

    key: str
    comm: str
    path: str
    status: Literal["training", "frozen", "normal", "locked"]
    progress: float
    count: int
    train_count: int
    last_mod: int
    anomalies: int
    normal_time: float | None


class Process(Profile):
    """A row of `ebph-ps`."""

    pid: int
    tid: int
    lfc: int
    held: bool


class Inspection(Profile):
    """A profile with its pairs."""

    outlook: str
    train: Pairs
    test: Pairs


class Incident(TypedDict):
    """A row of `ebph-admin incidents`."""

    id: int
    time: float
    severity: Literal["low", "medium", "high"]
    reason: str
    key: str
    comm: str
    path: str
    pid: int
    user: str
    cmdline: str
    anomalies: int
    accepted: float | None


class WholeIncident(Incident):
    """An incident with its pairs and its evidence."""

    pairs: Pairs
    evidence: dict[str, Any] | None
