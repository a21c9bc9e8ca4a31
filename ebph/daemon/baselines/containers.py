"""Binding the origins in a container to the workload of its image, and judging who enters one."""

import asyncio
import shlex
from collections.abc import Callable

from ebph.daemon.baselines.catalog import Binding, Catalog, Workload
from ebph.daemon.containers import Container
from ebph.host.cgroups import cgroup_of
from ebph.host.root import HOST
from ebph.kernel.assets import HOME
from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns.privileges import command_access
from ebph.model.workloads.containers import ExecSession, workload_name
from ebph.text import valid_unicode
from ebph.wire.masking import Masker

_MASKER = Masker()


def _quoted(word: str) -> str:
    """A word as a shell would take it. A mask calls for no quotes, which the next would swallow."""
    unmasked = word.replace("***", "x")
    return word if shlex.quote(unmasked) == unmasked else shlex.quote(word)


def access_of_exec_session(container: Container, exec_session: ExecSession) -> Access | None:
    """The access that stands for an exec session; None for a health check or an ebpH command.

    Where the runtime does not say what its checks are, a shell that is given a text may be one.
    """
    checks = container.description.health_checks
    is_own = (
        HOST
        and container.id in cgroup_of("self")
        and exec_session.program.startswith(f"{HOME}/bin/")
    )
    if is_own or exec_session.is_one_of(checks or []):
        return None
    # Masked here, as baselines are exported, and so that a new password makes no new command.
    line = valid_unicode(" ".join(map(_quoted, _MASKER.arguments(exec_session.command))))
    return command_access(
        line, is_shell=exec_session.is_interactive if checks is None else exec_session.is_shell
    )


class ContainerPlacer:
    """Names a container's workload by its image, or failing that by its first program."""

    def __init__(self, catalog: Catalog, on_bound: Callable[[], None]) -> None:
        self._catalog = catalog
        self._on_bound = on_bound
        self._tasks: set[asyncio.Task[None]] = set()
        self._awaited: set[asyncio.Event] = set()

    def place(self, origin: int, binding: Binding, first_program: str) -> None:
        """Bind an origin in a container. While that is being read about, its accesses wait."""
        assert binding.container
        if binding.container.reading:
            binding.is_awaited = True
            self._awaited.add(bound := asyncio.Event())
            task = asyncio.create_task(self._place_later(origin, binding, first_program, bound))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.remove)
        else:
            binding.workload = self._workload_of(binding.container, first_program)
        self._catalog.bind(origin, binding)

    async def catch_up(self) -> None:
        """Wait until the origins so far are bound, which takes a second at most."""
        for bound in list(self._awaited):
            await bound.wait()

    def _workload_of(self, container: Container, first_program: str) -> Workload | None:
        """The workload of a container, by what is known of it now."""
        if name := workload_name(container.description.names.image):
            return self._catalog.named(name, "container")
        bindings = (it for it in self._catalog.bindings.values() if it.workload)
        same = (it.workload for it in bindings if it.container and it.container.id == container.id)
        return next(same, None) or self._catalog.named(first_program, "container")

    async def _place_later(
        self, origin: int, binding: Binding, first_program: str, bound: asyncio.Event
    ) -> None:
        """Bind an origin once its container is read. If that is slow, bind it for now as well."""
        catalog, container = self._catalog, binding.container
        assert container
        await container.wait_for_description()
        if catalog.bindings.get(origin) is binding:
            catalog.rebind(origin, self._workload_of(container, first_program))
        self._awaited.remove(bound)
        bound.set()
        self._on_bound()
        if not container.reading:
            return
        await container.reading  # its disk hangs, so the workload is only a stand-by
        if catalog.bindings.get(origin) is binding and (temporary := binding.workload):
            catalog.rebind(origin, self._workload_of(container, first_program))
            if not temporary.origins and temporary.baseline.created >= container.met:
                catalog.remove(temporary)
