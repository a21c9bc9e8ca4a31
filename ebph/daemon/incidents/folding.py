"""Adding further findings to the record of a program's `low` incident of the day."""

from collections import Counter
from typing import cast

from ebph.daemon.incidents.circumstances import with_recordings
from ebph.model.incident import MAX_ACCESSES, MAX_MARKS, MAX_PAIRS
from ebph.model.pairs import PairSet, from_named, named
from ebph.store.incidents import StoredIncident
from ebph.wire import replies
from ebph.wire.incidents import fold


def fold_row(row: replies.Incident, more: replies.Incident) -> replies.Incident:
    """An incident as it is listed, with the counts, accesses and evidence of another."""
    summary = fold(row, more)
    accesses = row["accesses"] + [it for it in more["accesses"] if it not in row["accesses"]]
    recordings, left_out = with_recordings(row["recordings"], more["recordings"])
    of_its_process = {"cmdline", "ancestry", "cgroup"}.difference(row.get("cut", ()))
    cut = set(summary.get("cut", ())) - of_its_process
    cut |= {"accesses"} if len(accesses) > MAX_ACCESSES else set()
    cut |= {"recordings"} if left_out else set()
    return {
        **cast(replies.Incident, summary),
        "accesses": accesses[:MAX_ACCESSES],
        "responses": dict(Counter(row["responses"]) + Counter(more["responses"])),
        "recordings": recordings,
        "upgrades": row.get("upgrades") or more.get("upgrades", []),
        "cut": sorted(cut),
    }


class Additions:
    """What has been folded into an incident that only its file has room for."""

    def __init__(self) -> None:
        self._pairs: PairSet = {}
        self._trigrams: set[int] = set()
        self._marks: list[tuple[int, float]] = []
        self._is_cut = False

    def add(self, more: StoredIncident) -> None:
        """Take in the pairs, trigrams and marks of some further findings."""
        self._is_cut |= not _join(self._pairs, from_named(more["pairs"]))
        self._trigrams.update(more["trigrams"])
        self._marks = [*self._marks, *more.get("marks", ())][-MAX_MARKS:]

    def applied_to(self, record: StoredIncident) -> StoredIncident:
        """An incident's record with these additions. Its first and its latest marks stay."""
        pairs = from_named(record["pairs"])
        has_all = _join(pairs, self._pairs) and not self._is_cut
        marks = [*record.get("marks", ()), *self._marks]
        del marks[MAX_MARKS // 2 : -MAX_MARKS // 2]
        return {
            **record,
            "pairs": named(pairs),
            "trigrams": sorted(self._trigrams.union(record["trigrams"])),
            "marks": marks,
            "cut": sorted({*record.get("cut", ()), *(() if has_all else ("pairs",))}),
        }


def _join(pairs: PairSet, more: PairSet) -> bool:
    """Add pairs to a set, and tell whether there was room for all."""
    for key, distances in more.items():
        if key in pairs or len(pairs) < MAX_PAIRS:
            pairs[key] = pairs.get(key, 0) | distances
    return more.keys() <= pairs.keys()
