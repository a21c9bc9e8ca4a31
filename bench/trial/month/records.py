"""What the guest writes down, for the tables to be made of."""

from typing import Literal, TypedDict

from ebph.model.incident import Severity

Group = Literal["learning", "reboot", "developed", "held out", "stand-in"]


class Raised(TypedDict):
    """An incident above `low`."""

    severity: Severity
    reason: str
    workload: str | None
    acts: list[str]
    """The classes of sensitive act in it."""


class Outcome(TypedDict):
    """What one act raised. For a stand-in, only the incidents that name its object."""

    group: Group
    round: int
    act: str
    raised: list[Raised]
    failure: str | None
    """What its script printed, if that failed."""
