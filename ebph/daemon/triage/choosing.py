"""Which incidents an `accept` or a `dismiss` closes: those that it names, and their repeats."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from ebph.daemon.incidents import Incidents
from ebph.daemon.outputs import Masks
from ebph.daemon.pacing import paced
from ebph.daemon.triage.filters import Filters, programs_in, workload_in
from ebph.daemon.triage.findings import DeparturesByIncident, findings_of, owner_of, programs_of
from ebph.errors import EbphError, UsageError
from ebph.masking import MASK
from ebph.model.pairs import named
from ebph.model.triage.repeats import RepeatIndex
from ebph.store.incidents import Details
from ebph.text import listing
from ebph.wire import protocol, triage
from ebph.wire.replies import Incident
from ebph.wire.requests import Request

LISTED_BY = "ebph-admin incidents"
MAX_REPEATS = 1000
"""The most incidents compared to find repeats: the newest similar ones. The rest stay open."""
_IDS_IN_A_MESSAGE = 20


def in_words(numbers: Iterable[int], noun: str = "incident") -> str:
    """Some IDs as a phrase, such as `incidents 3 and 4`."""
    words = [str(number) for number in sorted(numbers)]
    return f"{noun}{'s' if len(words) > 1 else ''} {listing(words, _IDS_IN_A_MESSAGE)}"


def no_such_incident(number: int) -> EbphError:
    """The error for an ID that no kept incident has."""
    return EbphError(f"there is no incident {number}", f"See `{LISTED_BY}`.")


def filters_of(request: Request, rows: Iterable[Incident], masks: Masks) -> Filters:
    """A request's filters. A name that is given in masked form is resolved to the real name."""
    filters = Filters.of(request)
    if not any(MASK in it for it in (filters.workload or "", *filters.program)):
        return filters
    rows = list(rows)
    workload = masks.unmasked(filters.workload or "", filter(None, map(workload_in, rows)))
    paths = {path for row in rows for path in programs_in(row)}
    programs = [path for it in filters.program for path in masks.shown_as(it, paths)]
    return filters._replace(workload=workload or None, program=(*filters.program, *programs))


@dataclass
class Choice:
    """The incidents that one command closes."""

    chosen: list[tuple[Incident, Details]] = field(default_factory=list)
    repeats: dict[int, list[int]] = field(default_factory=dict)
    """For the ID of each repeat, the IDs of the chosen incidents that it repeats."""
    skipped: list[triage.Skipped] = field(default_factory=list)
    """The incidents that match the filters, but cannot be closed."""

    def repeats_of(self, number: int) -> list[int]:
        """The IDs of the repeats of a chosen incident."""
        return sorted(repeat for repeat, sources in self.repeats.items() if number in sources)

    async def digest(self) -> str:
        """A hash of the chosen incidents and of what they have found."""
        digest = hashlib.sha256()
        async for row, details in paced(self.chosen):
            programs = programs_of(row, details)
            found = [(it.path, named(it.pairs), sorted(it.trigrams)) for it in programs]
            digest.update(protocol.encode([row["id"], row["severity"], row["accesses"], found]))
        return digest.hexdigest()


async def _matching(rows: Mapping[int, Incident], filters: Filters) -> list[int]:
    """The open incidents that match some filters. An ambiguous short name is an error."""
    filters = filters._replace(only_open=True)
    found = [row async for row in paced(rows.values()) if filters.match(row)]
    meant = {
        "programs": {path for row in found for path in filters.matching_programs(row)},
        "workloads": set(filter(None, map(workload_in, found if filters.workload else ()))),
    }
    for what, names in meant.items():
        if len(names) > 1 and not (what == "programs" and filters.program[0].startswith("/")):
            message = f"several {what} have that name: {listing(sorted(names))}"
            raise EbphError(message, "Give the full name.")
    if len(found) > triage.MAX_IDS:
        message = (
            f"{len(found):,} incidents match, but one command closes at most {triage.MAX_IDS:,}"
        )
        raise EbphError(message, "Add a filter, such as --since.")
    return [row["id"] for row in found]


class Chooser:
    """Chooses the incidents for one command. Except in a dry run, it also ends them."""

    def __init__(self, incidents: Incidents, departures: DeparturesByIncident, *, dry_run: bool):
        self._incidents = incidents
        self._departures = departures
        self._dry_run = dry_run
        self._index = RepeatIndex()
        self._choice = Choice()

    async def choose(
        self, request: Request, masks: Masks, check: Callable[[Incident, Details], None]
    ) -> Choice:
        """What a request closes. `check` raises EbphError for an incident that cannot be closed."""
        rows = self._incidents.rows()
        filters = filters_of(request, rows.values(), masks)
        if ("ids" in request) == (filters != Filters()):
            hint = f"See `{LISTED_BY}`; --open chooses all that are open."
            raise UsageError("either IDs or filters are needed, and not both", hint)
        ids = triage.ids(request, LISTED_BY) if "ids" in request else []
        if unknown := [number for number in ids if number not in rows]:
            raise no_such_incident(unknown[0])
        async for number in paced(ids or await _matching(rows, filters)):
            try:
                row, details = self._final(rows.pop(number))
                check(row, details)
            except EbphError as error:
                if ids:
                    raise
                self._choice.skipped.append({"id": number, "message": error.message})
                continue
            if sources := self._sources(row, details):
                self._choice.repeats[number] = sources
            else:
                self._index.add(findings_of(row, details, self._departures.of(row)))
                self._choice.chosen.append((row, details))
        await self._add_repeats(list(rows.values()))
        return self._choice

    def _final(self, row: Incident) -> tuple[Incident, Details]:
        """End an incident, except in a dry run, and return its final row and details."""
        if not (final := row if self._dry_run else self._incidents.end(row["id"])):
            raise no_such_incident(row["id"])
        return final, self._incidents.details(row["id"])

    def _sources(self, row: Incident, details: Details) -> list[int]:
        """The chosen incidents that an incident repeats, if it is a repeat."""
        if row["state"] != "open":
            return []
        return self._index.repeated_by(findings_of(row, details, self._departures.of(row)))

    async def _add_repeats(self, rows: list[Incident]) -> None:
        chosen = self._choice.chosen
        keys = {program.key for each in chosen for program in programs_of(*each)}
        accesses = {(owner_of(row), it["object"]) for row, _ in chosen for it in row["accesses"]}

        def may_repeat(row: Incident) -> bool:
            if not row["accesses"]:
                return row["key"] in keys
            return all((owner_of(row), each["object"]) in accesses for each in row["accesses"])

        alike = [it async for it in paced(rows) if it["state"] == "open" and may_repeat(it)]
        async for row in paced(alike[-MAX_REPEATS:]):
            with contextlib.suppress(EbphError):  # it has been evicted meanwhile
                # Only repeats are ended. Compare again afterwards, in case it has grown.
                is_repeat = self._sources(row, self._incidents.details(row["id"]))
                if sources := is_repeat and self._sources(*self._final(row)):
                    self._choice.repeats[row["id"]] = sources
