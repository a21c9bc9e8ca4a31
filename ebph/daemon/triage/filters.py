"""The filters that choose incidents. Names are compared as lists show them, with escapes."""

import posixpath
from typing import Annotated, NamedTuple, Self

from ebph.decoding import between
from ebph.model.incident import Severity, rank
from ebph.text import printable
from ebph.wire.replies import Incident
from ebph.wire.requests import Request, argument, name, switch

_Time = Annotated[float, between(0, 1 << 38)]


def programs_in(row: Incident) -> list[str]:
    """The paths of an incident's first program, and of the programs that its processes ran."""
    runs = [access["object"] for access in row["accesses"] if access["kind"] == "run"]
    return [printable(path) for path in (row["path"], *row["programs"], *runs)]


def workload_in(row: Incident) -> str | None:
    """The name of an incident's workload."""
    return row["workload"] and printable(row["workload"])


class Filters(NamedTuple):
    """An incident is chosen if it matches all the fields that are set."""

    only_open: bool = False
    severity: Severity | None = None
    """This one, or a higher one."""
    since: float | None = None
    program: tuple[str, ...] = ()
    """The spellings of one program: paths, or a base name."""
    workload: str | None = None
    """A whole name, a base name, or a unit without `.service`."""

    @classmethod
    def of(cls, request: Request) -> Self:
        """A request's filters. `real_path` is `program` with its symbolic links resolved."""
        program, workload = name(request, "program"), name(request, "workload")
        spellings = (program, name(request, "real_path")) if program else ()
        return cls(
            only_open=switch(request, "open"),
            severity=argument(request, "severity", Severity | None),
            since=argument(request, "since", _Time | None, "Give seconds since 1970."),
            program=tuple(printable(each) for each in spellings if each),
            workload=workload and printable(workload),
        )

    def matching_programs(self, row: Incident) -> set[str]:
        """The incident's programs that match `program`."""
        paths = programs_in(row) if self.program else ()
        return {it for it in paths if it in self.program or posixpath.basename(it) in self.program}

    def match(self, row: Incident) -> bool:
        """Whether an incident is chosen."""
        return (
            (row["state"] == "open" or not self.only_open)
            and rank(row["severity"]) >= rank(self.severity or "low")
            and (self.since is None or row["last_time"] >= self.since)
            and (not self.program or bool(self.matching_programs(row)))
            and (not self.workload or _is_called(workload_in(row) or "", self.workload))
        )


def _is_called(workload: str, given: str) -> bool:
    return workload == given or posixpath.basename(workload) in (given, f"{given}.service")
