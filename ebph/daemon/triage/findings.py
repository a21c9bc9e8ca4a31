"""An incident's findings: the programs and accesses to teach, and the items to find repeats by."""

from collections.abc import Hashable, Iterator

from ebph.daemon.baselines import Baselines
from ebph.model.baselines.access import Access, Kind
from ebph.model.baselines.departures import Departure
from ebph.model.baselines.signs import first_minute
from ebph.model.pairs import distances
from ebph.model.triage.repeats import Findings
from ebph.store.incidents import Details, ProgramFindings
from ebph.wire.replies import Incident

_LISTS_OF_FINDINGS = frozenset(("accesses", "pairs", "programs"))


def programs_of(row: Incident, details: Details) -> list[ProgramFindings]:
    """The programs whose calls an incident is about, starting with the one that it began in."""
    names = row["key"], row["comm"], row["path"], row["sha256"]
    own = ProgramFindings(*names, details.pairs, details.trigrams)
    is_about_own = details.pairs or details.trigrams or not (row["accesses"] or details.others)
    return [own, *details.others] if is_about_own else details.others


def owner_of(row: Incident) -> Hashable:
    """Who made an incident's accesses: its workload, or in a login, its user."""
    return row["workload"] or row["uid"]


class DeparturesByIncident:
    """The departures of each incident. Each baseline is read once, on first use."""

    def __init__(self, baselines: Baselines) -> None:
        self._baselines = baselines
        self._by_workload: dict[str, dict[int | None, list[Departure]]] = {}

    def of(self, row: Incident) -> list[Departure]:
        """An incident's departures, including any that it had no room to list."""
        if not (name := row["workload"]) or not (baseline := self._baselines.get(name)):
            return []
        if name not in self._by_workload:
            self._by_workload[name] = baseline.departures.by_incident()
        return self._by_workload[name].get(row["id"], [])


def accesses_of(row: Incident, details: Details, departures: list[Departure]) -> list[Access]:
    """An incident's accesses, listed or not. Each has only its kind, object, act and `refused`."""
    refused = {(it["kind"], it["object"]) for it in details.refused}
    known: dict[tuple[Kind, str], list[Access]] = {}
    for it in departures:
        access = Access(it.kind, it.object, it.access.refused, act=it.access.act)
        known.setdefault((it.kind, it.object), []).append(access)
    acts = {(it["kind"], it["object"]): it.get("act", "") for it in row["accesses"]}
    lists = (known.get(it) or [Access(*it, it in refused, act=acts[it])] for it in [*acts, *known])
    return list(dict.fromkeys(access for each in lists for access in each))


def _items(row: Incident, details: Details, departures: list[Departure]) -> Iterator[Hashable]:
    owner = owner_of(row)
    # A login has no departures to say which rule it broke, but its reason differs with the rule.
    reason = None if row["workload"] else row["reason"]
    yield from (("access", owner, it, reason) for it in accesses_of(row, details, departures))
    for departure in departures:
        if rule := first_minute(departure.access):
            yield "rule", owner, departure.object, rule.name
    yield from (("exec", row["key"], row["path"], path) for path in row["programs"])
    for program in programs_of(row, details):
        profile = program.key, program.path
        yield from (("trigram", profile, slot) for slot in program.trigrams)
        for pair, bits in program.pairs.items():
            yield from (("pair", profile, pair, distance) for distance in distances(bits))


def findings_of(row: Incident, details: Details, departures: list[Departure]) -> Findings:
    """Everything that an incident found."""
    is_whole = _LISTS_OF_FINDINGS.isdisjoint(row.get("cut", ()))
    return Findings(row["id"], row["severity"], set(_items(row, details, departures)), is_whole)
