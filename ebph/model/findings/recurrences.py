"""Counting harmless pairs that recur in bursts, which a profile would otherwise never learn."""

from collections import Counter
from collections.abc import Hashable

from ebph.model.calls import name_of
from ebph.model.incident import MAX_PAIRS, SENSITIVE_CALLS, Incident, NewPairs, ProfileFacts
from ebph.model.pairs import PairSet, distances
from ebph.model.profile import Rules

MAX_PROFILES = 64
"""Past this, the counts of the profile with the least recent finding are dropped."""
_OCCASION_GAP = 10 * 10**9
"""Within one long incident, a gap of this many nanoseconds starts a new occasion."""


def _is_around_sensitive_call(call: int, earlier: int, profile_facts: ProfileFacts) -> bool:
    """Whether a pair has a sensitive call that is new to its profile, except the first execve."""
    calls = (call,) if name_of(earlier) == "execve" else (call, earlier)
    return any(
        it not in profile_facts.known_calls and name_of(it) in SENSITIVE_CALLS for it in calls
    )


class _Tally:
    """On how many separate occasions each pair of one profile has occurred."""

    def __init__(self) -> None:
        self.occasions: Counter[tuple[int, int, int]] = Counter()
        self.last_id = self.last_time = 0


class Recurrences:
    """Counts the pairs of `low` findings, for the busy profiles that most recently had any."""

    def __init__(self) -> None:
        self._tallies: dict[Hashable, _Tally] = {}

    def absorbed_after(self, incident: Incident, rules: Rules) -> PairSet:
        """Count a report's pairs, and return those that have now passed `anomaly_limit`."""
        profile, profile_facts = incident.source.profile, incident.source.profile_facts
        if (
            incident.severity != "low"
            or profile_facts.is_locked
            or not rules.is_busy(profile_facts.trained_calls)
        ):
            return {}
        tally = self._tallies[profile] = self._tallies.pop(profile, _Tally())
        if len(self._tallies) > MAX_PROFILES:
            del self._tallies[next(iter(self._tallies))]
        if incident.id == tally.last_id and incident.last_time - tally.last_time < _OCCASION_GAP:
            return {}
        tally.last_id, tally.last_time, absorbed = incident.id, incident.last_time, PairSet()
        for calls, bits in incident.new_pairs.get(profile, NewPairs()).pairs.items():
            if _is_around_sensitive_call(*calls, profile_facts):
                continue
            for distance in distances(bits):
                tally.occasions[*calls, distance] += 1
                if tally.occasions[*calls, distance] > rules.anomaly_limit:
                    del tally.occasions[*calls, distance]
                    absorbed[calls] = absorbed.get(calls, 0) | 1 << distance - 1
        if len(tally.occasions) > 2 * MAX_PAIRS:
            tally.occasions = Counter(dict(tally.occasions.most_common(MAX_PAIRS)))
        return absorbed
