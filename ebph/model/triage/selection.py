"""Which incidents some filters choose."""

import posixpath
from typing import NamedTuple

from ebph.model.incident import SEVERITIES, Severity


class Listed(NamedTuple):
    """What the filters look at in an incident."""

    is_open: bool
    severity: Severity
    last_time: float
    programs: list[str]
    """The paths of the program that it began in, and of those that it tells were run."""
    workload: str | None


class Filters(NamedTuple):
    """An incident is chosen if it fits all the fields that are set."""

    only_open: bool = False
    severity: Severity | None = None
    """This one, or a graver one."""
    since: float | None = None
    program: tuple[str, ...] = ()
    """The spellings of one program: paths, or a base name."""
    workload: str | None = None
    """A whole name, a base name, or a unit without `.service`."""

    def programs_in(self, incident: Listed) -> set[str]:
        """Those of an incident's programs that `program` means."""
        return {
            path
            for path in incident.programs
            if path in self.program or posixpath.basename(path) in self.program
        }

    def fit(self, incident: Listed) -> bool:
        """Whether an incident is chosen."""
        return (
            (incident.is_open or not self.only_open)
            and SEVERITIES.index(incident.severity) >= SEVERITIES.index(self.severity or "low")
            and (self.since is None or incident.last_time >= self.since)
            and (not self.program or bool(self.programs_in(incident)))
            and (not self.workload or _is_called(incident.workload or "", self.workload))
        )


def _is_called(workload: str, name: str) -> bool:
    return workload == name or posixpath.basename(workload) in (name, f"{name}.service")
