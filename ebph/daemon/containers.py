"""The names of running containers. They are read in threads, so the event loop never blocks."""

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
"""The limit for root. A further container has only its ID, and counts as `containers_unnamed`."""
MAX_PER_USER = 256
"""The same limit for each other user's rootless containers.

It is per user because a container without names is not checked against its image's baseline.
"""
WAIT_SECONDS = 1
"""The longest that anything waits for a container's names."""
_KEPT_SECONDS = 5
"""How long a container is kept after its last use, if its cgroups are gone."""
_MAX_CGROUPS = 64
"""How many cgroups of one container are cached. For others, the owner is looked up every time."""


@dataclass(eq=False)
class Container:
    """A container that has been seen. Its description is empty until it has been read."""

    id: str
    user: int = 0
    """The user who owns it, if it is rootless."""
    description: Description = field(default_factory=Description)
    reading: asyncio.Future[None] | None = None
    """The pending read of the runtime's files. None once it has ended, whatever it found."""
    cgroups: set[str] = field(default_factory=set)
    met: float = field(default_factory=time.time)
    last_used: float = 0
    """When it was last asked for, on the monotonic clock."""

    async def wait_for_description(self) -> bool:
        """Wait up to `WAIT_SECONDS` for the description, and return whether the read has ended."""
        if reading := self.reading:
            await asyncio.wait([reading], timeout=WAIT_SECONDS)
        return not reading or reading.done()


def container_fields(cgroup: str, container: Container | None) -> ContainerFields:
    """The ID of the innermost container in a cgroup's path, with the names from `container`."""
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
    """The user whose runtime files describe a cgroup's container; None if it cannot be trusted.

    A user with a delegated cgroup can put any ID below it, and can nest it so deeply that the path
    is cut.
    """
    place = None if cgroup.startswith(CUT) else place_of(cgroup, only_root_writes)
    if place and place.kind == "login":
        return user_of(cgroup)
    return (place.user or 0) if place and place.kind == "container" else None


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
        """One thread for each user, so that one user's hung files do not delay others' names."""
        self._worker = Worker("cgroups", on_host=True)
        self._swept_at = 0.0
        self.configure(settings)

    def __len__(self) -> int:
        return len(self._by_key)

    def configure(self, settings: Settings) -> None:
        """Apply new settings."""
        self._folders = settings.runtime_folders

    def of(self, cgroup: str) -> Container | None:
        """The outermost container of a cgroup. For a new one, start reading its description."""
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
        """Whether root has a container with this ID, or had one in the last few seconds."""
        return (name, 0) in self._by_key

    def expect(self, caller: CallerEvent) -> None:
        """If an OCI runtime was just run to start a container, start reading its description."""
        if not (name := container_to_start(caller.context.arguments)):
            return
        if (earlier := self._by_key.get((name, 0))) and not earlier.reading:
            self._read(earlier)  # it is restarting, and may have been renamed
        if container := self._known(name, 0):
            container.last_used = time.monotonic()

    async def of_processes(self, pids: Iterable[int]) -> Callable[[int], ContainerFields]:
        """Look up the containers of some processes. Returns a function from PID to fields."""
        cgroups = await self._worker.run(lambda: {pid: cgroup_of(pid) for pid in pids})
        found = {cgroup: self.of(cgroup) for cgroup in set(cgroups.values())}
        if readings := [it.reading for it in found.values() if it and it.reading]:
            await asyncio.wait(readings, timeout=WAIT_SECONDS)
        fields = {cgroup: container_fields(cgroup, it) for cgroup, it in found.items()}
        return lambda pid: fields[cgroups[pid]]

    async def forget_ended(self) -> None:
        """Forget the containers whose cgroups are gone."""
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
        else:  # LXC and similar runtimes have the name in the cgroup, and no image
            container.description = Description(Names(valid_unicode(name)))
        return container

    def _read(self, container: Container) -> None:
        reader = self._readers.setdefault(container.user, Worker("containers", on_host=True))
        folders = self._folders
        # Start now: by the event loop's next iteration the container may be gone.
        job = reader.start(lambda: runtimes.describe(container.id, container.user, folders))

        async def store_description(_alive: Worker) -> None:
            try:
                description = await asyncio.wrap_future(job)
                container.description = description or container.description
                self._counts["containers_unnamed"] += not any(container.description.names)
            finally:
                container.reading = None

        container.reading = asyncio.create_task(store_description(reader))
