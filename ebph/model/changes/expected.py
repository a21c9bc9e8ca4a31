"""The programs whose start was explained a moment ago. Their first work is learnt too."""

from collections.abc import Iterable
from typing import NamedTuple

from ebph.model.baselines.signs import is_shell
from ebph.model.changes.cases import Caller, Case
from ebph.model.changes.phases import QUIET_SECONDS


class _Start(NamedTuple):
    uptime: float
    is_helper: bool
    is_installed: bool
    """It is a helper that root has lately put there, and not from a package."""


class Expected:
    """Follows the explained programs of one workload, by PID."""

    def __init__(self) -> None:
        self._starts: dict[int, _Start] = {}

    def add(self, pid: int, case: Case) -> None:
        """Note that a process has run the explained program of a case."""
        since = case.uptime - QUIET_SECONDS
        self._starts = {key: it for key, it in self._starts.items() if it.uptime > since}
        is_helper, place = case.caller.has_clients, case.place
        is_new = case.is_recent(place) and not (place.package or is_shell(place.path))
        self._starts[pid] = _Start(case.uptime, is_helper, is_helper and is_new)

    def describe(self, caller: Caller, lineage: Iterable[int], uptime: float) -> Caller:
        """Complete a caller, given its own PID and its ancestors'.

        A client may choose what a general tool does. But a helper that root has just installed for
        the workload does root's work, whoever set it off.
        """
        starts = filter(None, map(self._starts.get, lineage))
        current = [it for it in starts if 0 <= uptime - it.uptime <= QUIET_SECONDS]
        return caller._replace(
            is_expected=bool(current),
            is_helper=any(it.is_helper for it in current),
            has_clients=caller.has_clients and not any(it.is_installed for it in current),
        )
