"""The names of the containers that are running. They are read in threads, and no event waits."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from ebph.daemon.outputs import Health
from ebph.daemon.workers import Worker
from ebph.host import runtimes
from ebph.host.cgroups import cgroup_of, hierarchies, only_root_writes, unit_of
from ebph.kernel.events import CallerEvent
from ebph.model.workloads.cgroups import LONG_ID, containers_in, place_of, user_of
from ebph.model.workloads.containers import Description, Names, container_to_start
from ebph.settings.fields import Settings
from ebph.text import CUT, valid_unicode
from ebph.wire.containers import ContainerFields
from ebph.wire.replies import CgroupFields

MAX_CONTAINERS = 4096
MAX_PER_USER = 256
WAIT_SECONDS = 1
"""The longest that anything waits for a container's names."""
_KEPT_SECONDS = 5
"""How long after its last mention a container may go, if its cgroup has."""
_MAX_CGROUPS = 64
"""How many cgroups of one container are remembered, each of which spares a look at its owner."""


@dataclass(eq=False)
class Container:
    """A container that has been met. Its description is empty until it has been read."""

    id: str
    user: int = 0
    """Whose store has it, if it is rootless."""
    description: Description = field(default_factory=Description)
    reading: asyncio.Future[None] | None = None
    """None once its store has been read, whatever was found."""
    cgroups: set[str] = field(default_factory=set)
    met: float = field(default_factory=time.time)
    last_used: float = 0
    """When it was last asked for, on the monotonic clock."""

    async def wait_for_description(self) -> bool:
        """Wait a moment for its description, and tell whether its store has been read by now."""
        if reading := self.reading:
            await asyncio.wait([reading], timeout=WAIT_SECONDS)
        return not reading or reading.done()


def container_fields(cgroup: str, container: Container | None) -> ContainerFields:
    """The ID of the innermost container in a cgroup's path, and the names that the host has."""
    names = container.description.names if container else Names()
    return {
        "container": next(reversed(list(containers_in(valid_unicode(cgroup)))), None),
        "container_name": names.name,
        "image": names.image,
        "pod": names.pod,
        "namespace": names.namespace,
    }


def cgroup_fields(cgroup: str, container: Container | None) -> CgroupFields:
    """A cgroup with its unit and its container."""
    shown = valid_unicode(cgroup)
    return {"cgroup": shown, "unit": unit_of(shown), **container_fields(cgroup, container)}


def _owner_of(cgroup: str) -> int | None:
    """In whose stores to look for a cgroup's container, if in anyone's.

    Whoever was delegated a cgroup can put any ID below it, and so deep that the path is cut.
    """
    place = None if cgroup.startswith(CUT) else place_of(cgroup, only_root_writes)
    if place and place.kind == "login":
        return user_of(cgroup)
    return 0 if place and place.kind == "container" else None


def _gone(cgroups: list[str]) -> set[str]:
    folders = hierarchies()
    return {it for it in cgroups if not any(os.path.isdir(folder + it) for folder in folders)}


class Containers:
    """Finds the container of a cgroup, and forgets it when it has ended."""

    def __init__(self, health: Health, settings: Settings) -> None:
        self._counts = health.counts
        self._by_key: dict[tuple[str, int], Container] = {}
        self._by_cgroup: dict[str, Container] = {}
        self._count_by_user = Counter[int]()
        self._readers: WeakValueDictionary[int, Worker] = WeakValueDictionary()
        """By user, since a user's store can hang."""
        self._worker = Worker("cgroups", on_host=True)
        self._swept_at = 0.0
        self.configure(settings)

    def __len__(self) -> int:
        return len(self._by_key)

    def configure(self, settings: Settings) -> None:
        """Take up new settings."""
        self._folders = settings.runtime_folders

    def of(self, cgroup: str) -> Container | None:
        """The outermost container that a cgroup is part of. Reading about a new one begins."""
        if not (container := self._by_cgroup.get(cgroup)):
            if not (name := next(containers_in(cgroup), None)):
                return None
            user = _owner_of(cgroup)
            if user is None or not (container := self._known(name, user)):
                return None
            if len(container.cgroups) < _MAX_CGROUPS:
                container.cgroups.add(cgroup)
                self._by_cgroup[cgroup] = container
        container.last_used = time.monotonic()
        return container

    def is_running(self, name: str) -> bool:
        """Whether root has a container with an ID, or had a moment ago."""
        return (name, 0) in self._by_key

    def expect(self, caller: CallerEvent) -> None:
        """Read about the container that an OCI runtime has just been run to start, if any."""
        if not (name := container_to_start(caller.context.arguments)):
            return
        if (earlier := self._by_key.get((name, 0))) and not earlier.reading:
            self._read(earlier)  # it starts again, perhaps by another name
        if container := self._known(name, 0):
            container.last_used = time.monotonic()

    async def of_processes(self, pids: Iterable[int]) -> Callable[[int], ContainerFields]:
        """What gives the container of each of some processes."""
        cgroups = await self._worker.run(lambda: {pid: cgroup_of(pid) for pid in pids})
        found = {cgroup: self.of(cgroup) for cgroup in set(cgroups.values())}
        if readings := [it.reading for it in found.values() if it and it.reading]:
            await asyncio.wait(readings, timeout=WAIT_SECONDS)
        fields = {cgroup: container_fields(cgroup, it) for cgroup, it in found.items()}
        return lambda pid: fields[cgroups[pid]]

    async def forget_ended(self) -> None:
        """Let go of the containers whose cgroups are gone."""
        if not self._by_key or time.monotonic() - self._swept_at < _KEPT_SECONDS:
            return
        self._swept_at = time.monotonic()
        for cgroup in await self._worker.run(_gone, list(self._by_cgroup)):
            self._by_cgroup.pop(cgroup).cgroups.remove(cgroup)
        for key, it in list(self._by_key.items()):
            if not (it.cgroups or it.reading) and it.last_used < self._swept_at - _KEPT_SECONDS:
                del self._by_key[key]
                self._count_by_user[it.user] -= 1

    def _known(self, name: str, user: int) -> Container | None:
        if container := self._by_key.get((name, user)):
            return container
        if self._count_by_user[user] >= (MAX_PER_USER if user else MAX_CONTAINERS):
            self._counts["containers_unnamed"] += 1
            return None
        container = self._by_key[name, user] = Container(name, user)
        self._count_by_user[user] += 1
        if LONG_ID.fullmatch(name):
            self._read(container)
        else:  # LXC and its like have the name in the cgroup, and no image
            container.description = Description(Names(valid_unicode(name)))
        return container

    def _read(self, container: Container) -> None:
        reader = self._readers.setdefault(container.user, Worker("containers", on_host=True))
        folders = self._folders
        # Begun now, and not when the loop next turns: the container may be gone by then.
        job = reader.start(lambda: runtimes.describe(container.id, container.user, folders))

        async def store_description(_alive: Worker) -> None:
            try:
                description = await asyncio.wrap_future(job)
                container.description = description or container.description
                self._counts["containers_unnamed"] += not any(container.description.names)
            finally:
                container.reading = None

        container.reading = asyncio.create_task(store_description(reader))
