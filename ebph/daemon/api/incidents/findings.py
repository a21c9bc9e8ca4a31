"""What the record of an incident found, in the terms in which repeats are told."""

from collections.abc import Hashable, Iterator

from ebph.daemon.baselines import Baselines
from ebph.model.baselines.access import Access, Kind
from ebph.model.baselines.departures import Departure
from ebph.model.baselines.signs import first_minute
from ebph.model.triage.repeats import Findings
from ebph.store.incidents import ProgramFindings, StoredIncident
from ebph.wire import replies

_LISTS_OF_FINDINGS = frozenset(("accesses", "pairs", "programs", "others"))


def programs_of(record: StoredIncident) -> list[ProgramFindings]:
    """The programs whose calls an incident is about, the one that it began in first."""
    own: ProgramFindings = {
        "key": record["key"],
        "comm": record["comm"],
        "path": record["path"],
        "sha256": record["sha256"],
        "pairs": record["pairs"],
        "trigrams": record["trigrams"],
    }
    others = record.get("others", [])
    is_about_own = record["pairs"] or record["trigrams"] or not (record["accesses"] or others)
    return [own, *others] if is_about_own else others


def owner_of(row: replies.Incident) -> Hashable:
    """Whose an incident's accesses are: its workload's, or in a login, one user's."""
    return row["workload"] or row["uid"]


class DeparturesByIncident:
    """The departures that each incident tells of, as its baseline first gave them."""

    def __init__(self, baselines: Baselines) -> None:
        self._baselines = baselines
        self._by_workload: dict[str, dict[int | None, list[Departure]]] = {}

    def of(self, row: replies.Incident) -> list[Departure]:
        """An incident's departures. They can be more than it had room to list."""
        if not (name := row["workload"]) or not (baseline := self._baselines.get(name)):
            return []
        if name not in self._by_workload:
            table = self._by_workload[name] = {}
            for departure in baseline.departures():
                table.setdefault(departure.incident, []).append(departure)
        return self._by_workload[name].get(row["id"], [])


def accesses_of(record: StoredIncident, departures: list[Departure]) -> list[Access]:
    """An incident's accesses, listed or not, each with only whether it was refused."""
    refused = {(it["kind"], it["object"]) for it in record.get("refused", ())}
    known: dict[tuple[Kind, str], list[Access]] = {}
    for it in departures:
        access = Access(it.kind, it.object, it.access.refused)
        known.setdefault((it.kind, it.object), []).append(access)
    listed = [(it["kind"], it["object"]) for it in record["accesses"]]
    lists = (known.get(it) or [Access(*it, it in refused)] for it in [*listed, *known])
    return list(dict.fromkeys(access for each in lists for access in each))


def _items(record: StoredIncident, departures: list[Departure]) -> Iterator[Hashable]:
    owner = owner_of(record)
    # No baseline tells which rule a login broke, but the reason does.
    reason = None if record["workload"] else record["reason"]
    yield from (("access", owner, it, reason) for it in accesses_of(record, departures))
    for departure in departures:
        if rule := first_minute(departure.access, is_login=False):
            yield "rule", owner, departure.object, rule.name
    yield from (("exec", record["key"], record["path"], path) for path in record["programs"])
    for program in programs_of(record):
        profile = program["key"], program["path"]
        yield from (("trigram", profile, slot) for slot in program["trigrams"])
        for call, earlier, distances in program["pairs"]:
            yield from (("pair", profile, call, earlier, distance) for distance in distances)


def findings_of(record: StoredIncident, departures: list[Departure]) -> Findings:
    """All that an incident found, given its departures."""
    is_whole = _LISTS_OF_FINDINGS.isdisjoint(record.get("cut", ()))
    return Findings(record["id"], record["severity"], set(_items(record, departures)), is_whole)
