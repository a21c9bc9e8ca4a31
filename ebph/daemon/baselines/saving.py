"""Saving baselines, their departures, and which processes belong to which tree."""

import contextlib
from collections.abc import Callable
from itertools import islice

from ebph.daemon.baselines.catalog import Catalog
from ebph.daemon.storage import Scope, Storage, Tracker, Unsaved, Version
from ebph.daemon.workers import PATH_SECONDS, StuckError, Worker, within
from ebph.host import procfs
from ebph.model.baselines.departures import Departure
from ebph.model.baselines.fields import of_departure
from ebph.store.packing import pack
from ebph.store.state import Row, SavedMembers

MAX_MEMBERS = 8192
"""How many processes are saved. After a restart, the others' workloads are inferred from /proc."""


def _summary(departures: list[Departure]) -> object:
    """A value that changes when any of these departures is added, removed or repeated."""
    return len(departures), sum(it.count for it in departures), departures[-1].first_time


def save_baselines(catalog: Catalog, is_kept: Callable[[int], bool], storage: Storage) -> None:
    """Register the baselines for saving, with the departures whose incident passes `is_kept`."""

    def baseline_versions() -> dict[str, Version]:
        return {it.baseline.name: Version((it.number, it.baseline.version)) for it in catalog}

    def baseline_columns(name: str) -> Row | None:
        workload = catalog.get(name)
        return (pack(workload.baseline.to_fields(with_departures=False)),) if workload else None

    def departure_versions() -> dict[tuple[str, int], Version]:
        return {
            (workload.baseline.name, number): Version((workload.number, _summary(found)))
            for workload in catalog
            for number, found in workload.baseline.departures.by_incident().items()
            if number and is_kept(number)
        }

    def departure_columns(key: tuple[str, int]) -> Row | None:
        name, number = key
        workload = catalog.get(name)
        found = workload.baseline.departures.by_incident().get(number) if workload else None
        return (pack(list(map(of_departure, found))),) if found else None

    storage.add(Tracker("baselines", Scope.COMMAND, baseline_versions, baseline_columns))
    storage.add(Tracker("departures", Scope.COMMAND, departure_versions, departure_columns))


def _boot() -> str:
    return procfs.read("/proc/sys/kernel/random/boot_id").decode().strip()


def _with_starts(names_by_pid: dict[int, str]) -> SavedMembers:
    members = [
        (pid, started, name)
        for pid, name in islice(names_by_pid.items(), MAX_MEMBERS)
        if (started := procfs.start_ticks(pid)) is not None
    ]
    return SavedMembers(_boot(), members)


class Members:
    """Saves which tree each process is in. A process is identified by boot, PID and start time."""

    def __init__(self, loaded: SavedMembers | None, current: Callable[[], dict[int, str]]) -> None:
        self._current = current
        self._saved = loaded or SavedMembers("", [])
        self._names_by_pid: dict[int, str] | None = None
        self._worker = Worker("members")
        self._tracker = Tracker(
            "lists",
            Scope.PERIODIC,
            lambda: {"members": Version(self._saved)},
            lambda _: (pack(self._saved),),
        )
        self.is_new_boot = self._saved.boot != _boot()
        members = [] if self.is_new_boot else self._saved.members
        self.remembered = {pid: name for pid, at, name in members if procfs.start_ticks(pid) == at}
        """The saved processes that are still running. Emptied once they have been adopted."""

    async def unsaved(self, scope: Scope) -> Unsaved | None:
        """The list of members, if it has changed."""
        if scope is Scope.PERIODIC and not self.remembered:
            names_by_pid = self._current()
            if names_by_pid != self._names_by_pid:
                with contextlib.suppress(StuckError):
                    reading = self._worker.run(_with_starts, names_by_pid)
                    self._saved = await within(PATH_SECONDS, "/proc", reading)
                    self._names_by_pid = names_by_pid
        return await self._tracker.unsaved(scope)
