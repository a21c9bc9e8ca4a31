"""What the guest writes down, for the tables to be made of."""

from typing import Literal, TypedDict

from ebph.model.incident import Severity
from ebph.wire.replies import Incident, Profile, Status
from ebph.wire.workloads import Workload

Stage = Literal["training", "second round", "stand-ins"]
SEVERITIES: tuple[Severity, ...] = "low", "medium", "high"

DRIVER_UNIT = "trial.service"
"""The unit of the driver, its load and its ssh clients, which a real host would not have."""
DRIVER_PROGRAMS = "/opt/trial/driver", "/usr/bin/ab", "/usr/bin/redis-benchmark", "/usr/bin/ssh"
"""The programs that only the driver runs."""


class RunningProcess(TypedDict):
    """A process as /proc shows it, with what the daemon knows of it."""

    pid: int
    program: str
    unit: str
    seconds: float
    profile: str | None
    """The status of its profile."""
    workload: str | None


class Snapshot(TypedDict):
    """The host at the end of a phase."""

    stage: Stage
    phase: str
    time: float
    status: Status
    incidents: list[Incident]
    profiles: list[Profile]
    workloads: list[Workload]
    processes: list[RunningProcess]
    versions: dict[str, str]
    """Of the packages that the trial upgrades."""
    failures: list[str]
    """Of the daemon, so far."""


class Outcome(TypedDict):
    """What came of one stand-in."""

    noisy: bool
    """Whether its subject was also made to do harmless new things."""
    act: str
    object: str
    low_open: bool
    """Whether a `low` incident of its unit was in fact going on."""
    severity: str | None
    """Of the most severe incident that names the object."""
    reason: str | None
