"""Mutes: an operator's orders not to report some findings for a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ebph.model.baselines.access import KINDS

ANOMALY = "anomaly"
"""The kind of an anomaly or a rare call."""
MUTABLE_KINDS: tuple[str, ...] = (*KINDS, ANOMALY)
MAX_MUTES = 100
MAX_SECONDS = 30 * 86400
DEFAULT_SECONDS = 3600


class Subject(NamedTuple):
    """What a mute silences: the findings that fit all of its fields that are not None."""

    program: str | None = None
    workload: str | None = None
    kind: str | None = None

    def fits(self, program: str | None, workload: str | None, kind: str) -> bool:
        """Whether a finding is one of these."""
        return (
            self.kind in (None, kind)
            and self.program in (None, program)
            and self.workload in (None, workload)
        )

    def in_words(self) -> str:
        """The findings as a phrase, such as `new read accesses of /usr/bin/tar`."""
        findings = {None: "all findings", ANOMALY: "anomalies"}
        text = findings.get(self.kind, f"new {self.kind} accesses")
        text += f" of {self.program}" if self.program else ""
        return text + (f" in the workload {self.workload}" if self.workload else "")


@dataclass
class Mute:
    """One mute. Times are wall-clock seconds."""

    id: int
    subject: Subject
    since: float
    until: float
    count: int = 0
    """How many findings it has silenced."""


def silencing(
    mutes: Iterable[Mute], program: str | None, workload: str | None, kind: str, now: float
) -> Mute | None:
    """The first of some mutes that silences a finding."""
    for mute in mutes:
        if now < mute.until and mute.subject.fits(program, workload, kind):
            return mute
    return None
