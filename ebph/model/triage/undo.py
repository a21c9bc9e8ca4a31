"""Undo records: exactly what an accept added to profiles and a baseline, and how to remove it.

A record has only what was new. So anything that two accepted incidents share is taken back with the
first.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ebph.model import rarity
from ebph.model.baselines.access import KINDS, Access, Kind
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.departures import Departure
from ebph.model.baselines.patterns import Use
from ebph.model.baselines.signs import first_minute
from ebph.model.pairs import PairSet, PairTable, without


class Gains(NamedTuple):
    """The pairs and trigrams that were new to one profile."""

    train: PairSet
    test: PairSet
    trigrams: rarity.Counts
    """The trigram slots that were made common, each with its earlier count."""


class ProfileChange(NamedTuple):
    """Which profile an accept changed, and what it gained."""

    key: str
    path: str
    sha256: str | None
    is_newest: bool
    """Whether it was the program's latest version, so that later versions inherited the gains."""
    gains: Gains


class EntryChange(NamedTuple):
    """An entry of a baseline before and after an accept. None means that there was no entry."""

    kind: Kind
    text: str
    before: Use | None
    after: Use | None


class BaselineChange(NamedTuple):
    """The entries that an accept changed, and the accesses that were not covered before it."""

    changes: list[EntryChange]
    accesses: list[Access]


class UndoRecord(NamedTuple):
    """Everything that one accept of one incident added."""

    time: float
    profiles: list[ProfileChange]
    baseline: BaselineChange


class Closure(NamedTuple):
    """How an incident was closed, so that it can be reopened."""

    undo_records: list[UndoRecord] | None
    """One for each time that it was accepted, oldest first. None if they were not kept."""
    repeats: list[int]
    """The incidents that were closed as its repeats."""
    repeat_of: list[int]


def count_of(pairs: PairSet) -> int:
    """How many pairs a set holds."""
    return sum(bits.bit_count() for bits in pairs.values())


@dataclass
class Knowledge:
    """A copy of a profile's pairs and trigrams."""

    train: PairSet
    test: PairSet
    trigrams: rarity.Counts

    @classmethod
    def of(cls, table: PairTable) -> "Knowledge":
        """Copy a profile's tables."""
        return cls(*table.sets(), rarity.unpack(table.trigrams))

    def learn(self, pairs: PairSet, trigram_slots: Iterable[int]) -> Gains:
        """Add pairs to both sets and make trigrams common, and return what was new."""
        counts = {slot: self.trigrams.get(slot, 0) for slot in trigram_slots}
        rare = {slot: count for slot, count in counts.items() if count < rarity.COMMON}
        gains = Gains(without(pairs, self.train), without(pairs, self.test), rare)
        for known in (self.train, self.test):
            known.update({pair: bits | known.get(pair, 0) for pair, bits in pairs.items()})
        self.trigrams.update(dict.fromkeys(rare, rarity.COMMON))
        return gains


def teach_baseline(
    baseline: Baseline, incident: int, listed: Iterable[Access], now: float, *, widens: bool = False
) -> BaselineChange:
    """Add an incident's accesses to a baseline, and return what changed.

    A first-minute rule is waived only if this incident broke it.
    """

    def is_meant(departure: Departure) -> bool:
        return departure.incident == incident or not first_minute(departure.access)

    accesses = list(listed)
    seen: dict[tuple[Kind, str, bool], list[Access]] = {}
    for departure in filter(is_meant, baseline.departures):
        seen.setdefault(departure.access[:3], []).append(departure.access)
    whole = [each for it in accesses for each in seen.get(it[:3], [it])]
    uncovered = [access for access in whole if not baseline.covers(access)]
    taught = {it.kind for it in accesses} | {"privilege" for it in accesses if it.act}
    kinds = [kind for kind in KINDS if kind in taught]
    before = {kind: baseline.uses(kind) for kind in kinds}
    baseline.accept(accesses, now, is_meant, widens=widens)
    changes = []
    for kind, old in before.items():
        new = baseline.uses(kind)
        changes += [
            EntryChange(kind, text, old.get(text), new.get(text))
            for text in sorted(old.keys() | new.keys())
            if _meaning(old.get(text)) != _meaning(new.get(text))
        ]
    return BaselineChange(changes, [access for access in uncovered if baseline.covers(access)])


def _meaning(use: Use | None) -> object:
    """The part of an entry's use that affects what a baseline covers, now or later."""
    return use and (use.samples, use.grants)


def unteach_baseline(baseline: Baseline, change: BaselineChange) -> None:
    """Take a change back. An entry that has since been removed or learnt again is left alone."""
    for kind in KINDS:
        changes = [it for it in change.changes if it.kind == kind]
        uses = baseline.uses(kind) if changes else {}
        revised: dict[str, Use | None] = {}
        for _, text, before, after in changes:
            if after and (use := uses.get(text)) and use.first <= after.first:
                revised[text] = before and _without_gains(use, before, after)
        if revised:  # restore the entries that a wildcard replaced
            revised |= {it.text: it.before for it in changes if not (it.after or it.text in uses)}
            baseline.revise(kind, revised)


def _without_gains(use: Use, before: Use, after: Use) -> Use:
    samples = {*use.samples} - {*after.samples} | {*before.samples}
    grants = {*use.grants} - {*after.grants} | {*before.grants}
    kept = replace(use, samples=(), grants=())
    kept.absorb(replace(use, samples=tuple(samples), grants=tuple(grants)))
    return kept


def builds_on(later: BaselineChange, earlier: BaselineChange) -> bool:
    """Whether an accept replaced with a wildcard an entry that an earlier accept changed."""
    replaced = {(it.kind, it.text) for it in later.changes if not it.after}
    return any((it.kind, it.text) in replaced for it in earlier.changes if it.after)
