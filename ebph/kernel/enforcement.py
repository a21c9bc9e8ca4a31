"""The kernel side of response: its hooks, its deadline, and the processes that it holds."""

from typing import Literal

from ebph.errors import UnfitError
from ebph.kernel import probes
from ebph.kernel.commands import Commands
from ebph.kernel.control import Control
from ebph.kernel.holds import Holds
from ebph.kernel.loader.hooks import ENFORCING_HOOKS, Hooks
from ebph.kernel.loader.maps import u32, u64
from ebph.kernel.loader.module import Module
from ebph.kernel.loader.offsets import LSM_HOOK


def _exec_refusal() -> Literal["lsm", "kill"]:
    try:
        probes.check_lsm()
    except UnfitError:
        return "kill"
    return "lsm"


class Enforcement:
    """Turns enforcement on and off. Until it is attached and allowed, the kernel only audits."""

    def __init__(self, module: Module, control: Control, hooks: Hooks, commands: Commands) -> None:
        self._control = control
        self._hooks = hooks
        self._commands = commands
        holds = module.map("holds")
        self.holds = Holds(holds.fd, avoid_preemption=holds.avoid_preemption)
        self._severe = module.map("severe_processes")
        self.exec_refusal = _exec_refusal()
        """How an exec is refused: with EPERM through BPF LSM, or else with SIGKILL."""
        self._programs = dict(ENFORCING_HOOKS)
        if self.exec_refusal == "lsm":
            self._programs[LSM_HOOK] = "on_bprm_check"

    def attach(self) -> None:
        """Attach the hooks that only enforcement needs, unless they are already attached."""
        for hook in self._programs.keys() - self._hooks.attached:
            self._hooks.attach(hook, self._programs[hook])

    def detach(self) -> None:
        """Detach the hooks that only enforcement needs, and forget any remaining holds."""
        if self._programs.keys() & self._hooks.attached:
            self.holds.clear()
        for hook in self._programs:
            self._hooks.detach(hook)

    def hold_until(self, boot_time: int) -> int:
        """Allow processes to be held until a boot time, and return the previous deadline."""
        before, self._control.respond.hold_until = self._control.respond.hold_until, boot_time
        return before

    def refuse(self, *, execs: bool, programs: bool) -> None:
        """Allow refusing execs by LFC, and programs by a locked baseline, with no deadline."""
        self._control.respond.refuses_execs = execs
        self._control.respond.refuses_programs = programs

    @property
    def guardian(self) -> int:
        """The PID of the process that continues held processes if the daemon fails, or 0."""
        return self._control.scope.guardian

    def set_guardian(self, pid: int) -> None:
        """Set the guardian's PID, and stop watching that process. Pass 0 when it has exited."""
        self._control.scope.guardian = pid
        if pid:
            self._commands.send("forget", pid)

    def clear_lfc(self, tid: int) -> None:
        """Clear a thread's LFC, so that its next calls are not held."""
        self._commands.send("clear_lfc", tid)

    def note_severe(self, pid: int, until: int) -> None:
        """Note that a process is in a medium or high incident, until a boot time."""
        self._severe.put(u32(pid), u64(until))
