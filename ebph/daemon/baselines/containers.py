"""Binding a container's origins to its image's workload, and describing its exec sessions."""

import asyncio
import shlex
from collections.abc import Callable

from ebph.daemon.baselines.catalog import Binding, Catalog, Workload
from ebph.daemon.containers import Container
from ebph.host.cgroups import cgroup_of
from ebph.host.root import HOST
from ebph.host.users import user_name
from ebph.kernel.assets import HOME
from ebph.masking import Masker
from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns.privileges import command_access
from ebph.model.workloads.containers import ExecSession, workload_name
from ebph.model.workloads.naming import of_user
from ebph.text import valid_unicode

_MASKER = Masker()


def _quoted(word: str) -> str:
    """Quote a word for a shell. `***` needs no quotes, and masking it again would lose them."""
    unmasked = word.replace("***", "x")
    return word if shlex.quote(unmasked) == unmasked else shlex.quote(word)


def access_of_exec_session(container: Container, exec_session: ExecSession) -> Access | None:
    """The access that stands for an exec session; None for a health check or an ebpH command.

    If the runtime does not list its health checks, `sh -c TEXT` may be one, so only an interactive
    shell counts as a shell.
    """
    checks = container.description.health_checks
    is_own = (
        HOST
        and container.id in cgroup_of("self")
        and exec_session.program.startswith(f"{HOME}/bin/")
    )
    if is_own or exec_session.is_one_of(checks or []):
        return None
    # Mask secrets here: baselines are exported, and a changed password is not a new command.
    line = valid_unicode(" ".join(map(_quoted, _MASKER.arguments(exec_session.command))))
    return command_access(
        line, is_shell=exec_session.is_interactive if checks is None else exec_session.is_shell
    )


class ContainerPlacer:
    """Names a container's workload after its image, or else after its first program."""

    def __init__(self, catalog: Catalog, on_bound: Callable[[], None]) -> None:
        self._catalog = catalog
        self._on_bound = on_bound
        self._tasks: set[asyncio.Task[None]] = set()
        self._awaited: set[asyncio.Event] = set()

    def place(self, origin: int, binding: Binding, first_program: str) -> None:
        """Bind an origin in a container. Its accesses wait while the description is being read."""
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
        """Wait until the pending origins are bound, which takes a second at most."""
        for bound in list(self._awaited):
            await bound.wait()

    def _workload_of(self, container: Container, first_program: str) -> Workload | None:
        """The workload of a container, from whatever has been read about it."""
        name, user = workload_name(container.description.names.image), container.user
        is_own_image = HOST and not user and (name or "").rpartition("/")[2] == "ebph"
        if is_own_image and first_program.endswith("/bin/ebph-notify"):
            return None  # as for NOTIFIER_UNITS
        if not name:
            for it in self._catalog.bindings.values():
                if (
                    it.workload
                    and it.container
                    and (it.container.id, it.container.user) == (container.id, user)
                ):
                    return it.workload
        name = name or first_program
        return self._catalog.named(
            of_user(user_name(user), name) if user else name, "container", user
        )

    async def _place_later(
        self, origin: int, binding: Binding, first_program: str, bound: asyncio.Event
    ) -> None:
        """Bind an origin once its container's description has been read.

        If that takes over a second, the origin is bound to a temporary workload in the meantime.
        """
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
        await container.reading  # slow disk: the workload bound above is only temporary
        if catalog.bindings.get(origin) is binding and (temporary := binding.workload):
            catalog.rebind(origin, self._workload_of(container, first_program))
            if not temporary.origins and temporary.baseline.created >= container.met:
                catalog.remove(temporary)
