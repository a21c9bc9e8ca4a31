"""Which incidents an `accept` or a `dismiss` closes: those that it names, and their repeats."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from ebph.daemon.api.incidents.findings import (
    DeparturesByIncident,
    findings_of,
    owner_of,
    programs_of,
)
from ebph.daemon.api.incidents.records import LISTED_BY, Records, unmasked
from ebph.daemon.outputs import Masks
from ebph.daemon.pacing import pace, paced
from ebph.daemon.workers import StuckError
from ebph.errors import EbphError, UsageError
from ebph.model.triage.repeats import Cover
from ebph.model.triage.selection import Filters
from ebph.store.incidents import StoredIncident
from ebph.text import listing
from ebph.wire import protocol, replies, triage
from ebph.wire.requests import Request

MAX_REPEATS = 1000
"""How many other incidents are compared with the chosen ones. The newest are."""


@dataclass
class Choice:
    """The incidents that one command closes."""

    chosen: list[StoredIncident] = field(default_factory=list)
    repeats: list[tuple[StoredIncident, list[int]]] = field(default_factory=list)
    """Each with the IDs of the chosen ones that it repeats."""
    skipped: list[triage.Skipped] = field(default_factory=list)
    """Those that fit the filters, and cannot be closed."""

    def repeats_of(self, number: int) -> list[int]:
        """The IDs of the repeats of a chosen incident."""
        return sorted(record["id"] for record, sources in self.repeats if number in sources)

    async def digest(self) -> str:
        """A text that differs if the chosen incidents do, or what they have found."""
        digest = hashlib.sha256()
        async for it in paced(self.chosen):
            found = [(each["path"], each["pairs"], each["trigrams"]) for each in programs_of(it)]
            digest.update(protocol.encode([it["id"], it["severity"], it["accesses"], found]))
        return digest.hexdigest()


def _named_ids(request: Request, filters: Filters) -> list[int]:
    """The IDs of a request; none if it has filters instead."""
    if ("ids" in request) == (filters != Filters()):
        hint = f"See `{LISTED_BY}`; --open chooses all that are open."
        raise UsageError("either IDs or filters are needed, and not both", hint)
    return triage.ids(request, LISTED_BY) if "ids" in request else []


async def _fitting(rows: list[replies.Incident], filters: Filters) -> list[int]:
    """The open incidents that fit some filters. A short name must mean one program or workload."""
    filters = filters._replace(only_open=True)
    listed = {row["id"]: triage.listed(row) async for row in paced(rows)}
    found = {number: it async for number, it in paced(listed.items()) if filters.fit(it)}
    meant = {
        "programs": {path for it in found.values() for path in filters.programs_in(it)},
        "workloads": {it.workload for it in found.values() if filters.workload and it.workload},
    }
    for what, names in meant.items():
        if len(names) > 1 and not (what == "programs" and filters.program[0].startswith("/")):
            message = f"several {what} have that name: {listing(sorted(names))}"
            raise EbphError(message, "Give it whole.")
    if len(found) > triage.MAX_IDS:
        message = f"{len(found):,} incidents fit, and at most {triage.MAX_IDS:,} are closed at once"
        raise EbphError(message, "Add a filter, such as --since.")
    return list(found)


class Chooser:
    """Makes the choice of one command. For a dry run it ends no incident."""

    def __init__(self, records: Records, departures: DeparturesByIncident, *, dry_run: bool):
        self._records = records
        self._departures = departures
        self._dry_run = dry_run
        self._cover = Cover()
        self._choice = Choice()

    async def choose(
        self, request: Request, masks: Masks, check: Callable[[StoredIncident], None]
    ) -> Choice:
        """What a request closes. `check` raises EbphError for an incident that cannot be closed."""
        filters = triage.filters(request)
        named = _named_ids(request, filters)
        rows = self._records.rows(named)
        filters = unmasked(filters, rows.values(), masks)
        numbers = named or await _fitting(list(rows.values()), filters)
        for number in numbers:
            try:
                record = await self._record(rows[number])
                check(record)
            except EbphError as error:
                if named or isinstance(error, StuckError):
                    raise
                self._choice.skipped.append({"id": number, "message": error.message})
                continue
            if not self._take_as_repeat(record):
                self._cover.add(findings_of(record, self._departures.of(record)))
                self._choice.chosen.append(record)
        for number in numbers:
            del rows[number]
        await self._add_repeats(list(rows.values()))
        return self._choice

    async def _record(self, row: replies.Incident) -> StoredIncident:
        return await (
            self._records.peek(row["id"]) if self._dry_run else self._records.end(row["id"])
        )

    def _sources(self, record: StoredIncident) -> list[int]:
        if record["state"] != "open":
            return []
        return self._cover.repeated_by(findings_of(record, self._departures.of(record)))

    def _take_as_repeat(self, record: StoredIncident) -> bool:
        if sources := self._sources(record):
            self._choice.repeats.append((record, sources))
        return bool(sources)

    async def _add_repeats(self, rows: list[replies.Incident]) -> None:
        """Add the repeats among some incidents. One whose file cannot be read stays open."""
        chosen = self._choice.chosen
        keys = {program["key"] for record in chosen for program in programs_of(record)}
        accesses = {(owner_of(it), each["object"]) for it in chosen for each in it["accesses"]}

        def may_repeat(row: replies.Incident) -> bool:
            if not row["accesses"]:
                return row["key"] in keys
            return all((owner_of(row), each["object"]) in accesses for each in row["accesses"])

        alike = [it async for it in paced(rows) if it["state"] == "open" and may_repeat(it)]
        for row in alike[-MAX_REPEATS:]:
            await pace()
            try:
                await self._add_if_repeat(row)
            except StuckError:
                raise
            except EbphError:
                continue

    async def _add_if_repeat(self, row: replies.Incident) -> None:
        record = await self._records.peek(row["id"])
        if self._sources(record):  # it may have grown by the time that it has ended
            self._take_as_repeat(record if self._dry_run else await self._record(row))
