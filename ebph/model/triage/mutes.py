"""Mutes, which silence some findings for a time at an operator's request."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from ebph.decoding import Count, Rule, Seconds, length
from ebph.model.baselines.access import KINDS

ANOMALY = "anomaly"
"""The kind of an anomaly or a rare call."""
MUTABLE_KINDS: tuple[str, ...] = (*KINDS, ANOMALY)
MAX_MUTES = 100
"""A further mute is refused, as is one that is longer than MAX_SECONDS."""
MAX_SECONDS = 30 * 86400
DEFAULT_SECONDS = 3600


_Name = Annotated[str, length(1, 1 << 16, "characters")]
MutableKind = Annotated[str, Rule(f"one of {', '.join(MUTABLE_KINDS)}", MUTABLE_KINDS.__contains__)]


class Subject(NamedTuple):
    """What a mute silences: the findings that match all of its fields that are not None."""

    program: _Name | None = None
    workload: _Name | None = None
    kind: MutableKind | None = None

    def fits(self, program: str | None, workload: str | None, kind: str) -> bool:
        """Whether a finding matches."""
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

    id: Count
    subject: Annotated[Subject, Rule("a program, a workload or a kind", any)]
    since: Seconds
    until: Seconds
    count: Count = 0
    """How many findings it has silenced."""


class Mutes:
    """The mutes that have not been ended, oldest first."""

    def __init__(self, last_id: int = 0, mutes: Iterable[Mute] = ()) -> None:
        self.all = list(mutes)
        self.last_id = max([last_id, *(mute.id for mute in self.all)])
        self.endings = 0
        """How many mutes have ended, on time or early."""

    def silence(
        self, program: str | None, workload: str | None, kind: str, now: float
    ) -> Mute | None:
        """Count a finding in the first mute that silences it, if any does, and return that mute.

        `program` is a path. `kind` is a kind of access, or ANOMALY.
        """
        for mute in self.all:
            if now < mute.until and mute.subject.fits(program, workload, kind):
                mute.count += 1
                return mute
        return None

    def in_force(self, now: float) -> list[Mute]:
        """The mutes that have not expired."""
        return [mute for mute in self.all if now < mute.until]

    def begin(self, subject: Subject, now: float, seconds: float) -> Mute | None:
        """Begin a mute, or renew the one with the same subject. None if there are too many."""
        mute = next((it for it in self.all if it.subject == subject), None)
        if not mute:
            if len(self.all) >= MAX_MUTES:
                return None
            self.last_id += 1
            self.all.append(mute := Mute(self.last_id, subject, now, now))
        mute.until = round(now + seconds, 3)
        return mute

    def end(self, mute: Mute) -> None:
        """End a mute."""
        self.all.remove(mute)
        self.endings += 1
