"""Passing each workload's starts, signals and exits to its phases, and logging what they taught."""

import posixpath
import re
from collections.abc import Callable

from ebph.daemon.baselines.catalog import Catalog, Workload
from ebph.daemon.outputs import Outputs, now
from ebph.kernel.events import ExitEvent, OriginEvent, SignalEvent
from ebph.kernel.monitor import Monitor, boot_time
from ebph.model.baselines.life_cycle import START
from ebph.model.baselines.patterns import checksum
from ebph.model.changes.phases import BOOT, MAX_NOTED, Phase
from ebph.model.grouping import SECOND
from ebph.text import counted, listing, valid_unicode
from ebph.wire import events

_BOOT_SECONDS = 600
"""A workload's first start within this long of a boot is part of the boot."""


class Lives:
    """Tells each workload's `Phases` what happens to it."""

    def __init__(
        self, monitor: Monitor, catalog: Catalog, outputs: Outputs, *, is_new_boot: bool
    ) -> None:
        self._catalog = catalog
        self._outputs = outputs
        self._follows_boot = is_new_boot and not monitor.under
        self.wait = 0.0
        """The setting `baseline_wait`. A phase settles no later than a baseline would."""

    def on_start(self, event: OriginEvent) -> None:
        """A manager has run a command for a workload."""
        binding = self._catalog.bindings.get(event.origin)
        if (
            not (binding and (workload := binding.workload))
            or binding.exec_session
            or binding.login
        ):
            return
        workload.activity.began_as_root = event.uid == 0
        order, occasion, program = START, "when it was started", None
        if workload.baseline.workload_kind == "unit":
            # Paths and numbers vary from run to run. Only a checksum is kept, in case of a secret.
            words = [it for it in event.arguments[1:] if "/" not in it]
            line = re.sub(r"\d+", "", " ".join([event.program, *words]))
            program = valid_unicode(event.program)
            order = START if START in workload.baseline.orders else f"command {checksum(line):08x}"
            occasion = f"when its unit ran {posixpath.basename(program)}"
            workload.declared = None
        at, phase = event.time / SECOND, workload.phases.current(event.time / SECOND)
        if self._is_boot(workload, at) or (
            phase and phase.occasion == BOOT and at <= phase.settles
        ):
            # A job starts at boot as it does at any time, but a server has more to prepare.
            is_server = workload.baseline.has_entries("listen")
            order, occasion = f"boot {order}" if is_server else order, BOOT
        workload.phases.on_command(order, occasion, event.pid, program, at, self.wait)

    def on_adoption(self, workload: Workload) -> None:
        """A workload was found running. At boot, it may still be starting."""
        if self._is_boot(workload, at := boot_time() / SECOND):
            workload.phases.on_command("boot", BOOT, 0, None, at, self.wait)

    def on_signal(self, event: SignalEvent) -> None:
        """Root has signalled one of a workload's processes."""
        if workload := self._catalog.workload_of(event.origin):
            is_own = self._catalog.workload_of(event.sender_origin) is workload
            workload.phases.on_signal(event.signal, event.time / SECOND, self.wait, is_own=is_own)

    def on_exit(self, event: ExitEvent) -> None:
        """One of a workload's topmost processes has exited."""
        binding = self._catalog.bindings.get(event.origin)
        if not (binding and (workload := binding.workload)) or binding.exec_session:
            return
        if event.is_flood:
            workload.phases.fall(event.time / SECOND, is_crash=False)
        else:
            workload.phases.on_exit(
                event.pid, event.born / SECOND, event.status, event.time / SECOND
            )

    def report(self, is_busy: Callable[[Workload], bool], *, everything: bool = False) -> None:
        """Log inherited baselines, and what finished phases taught. `everything` finishes them."""
        while self._catalog.inherited:
            name, earlier = self._catalog.inherited.pop(0)
            deed, cause = f"began with the baseline of {earlier}", "of which it is a new version"
            self._outputs.emit(_change(name, deed, cause, 0))
        at = float("inf") if everything else boot_time() / SECOND
        for workload in [it for it in self._catalog.in_phases if everything or not is_busy(it)]:
            for phase in workload.phases.take_finished(at):
                self._outputs.emit(
                    _change(
                        workload.baseline.name,
                        _what_was_learnt(phase),
                        phase.occasion,
                        phase.learnt,
                    )
                )
            if not workload.phases.has_unreported:
                self._catalog.in_phases.discard(workload)

    def _is_boot(self, workload: Workload, at: float) -> bool:
        return self._follows_boot and at < _BOOT_SECONDS and workload.phases.is_untouched


def _what_was_learnt(phase: Phase) -> str:
    text = f"learnt {counted(phase.learnt, 'access', 'accesses')}"
    noted = [f"{it.kind} {it.object}" for it in phase.noted]
    return f"{text} (such as {listing(noted, MAX_NOTED)})" if noted else text


def _change(name: str, deed: str, cause: str, learnt: int) -> events.Change:
    return {
        "type": "change",
        "time": now(),
        "workload": name,
        "deed": deed,
        "cause": cause,
        "learnt": learnt,
    }
