"""Counting and timing the calls of this thread's future children. See bpf/timing.c."""

import threading

from ebph.kernel import program
from ebph.kernel.compiler import compile_source
from ebph.kernel.hooks import PROCESS_HOOKS, Hooks
from ebph.kernel.layout import CONSTANTS
from ebph.kernel.maps import Map, sum_over_cpus, u32
from ebph.kernel.module import Module


class CallTimer:
    """Times from its making until the process ends."""

    def __init__(self) -> None:
        module = Module(compile_source(program.source("timing.c")), {})
        program.load_call_codes(module)
        Map(module.maps["timed_threads"]).put(u32(threading.get_native_id()), bytes(16))
        self._totals = module.maps["totals"]
        hooks = self.hooks = Hooks(module)
        for hook, function in PROCESS_HOOKS.items():
            hooks.attach(hook, function)
        for hook in ("sys_exit", "sys_enter"):
            hooks.attach(hook, f"on_{hook}")

    def totals(self) -> list[list[int]]:
        """By code, how many calls returned, and their nanoseconds. Code 0 counts missed threads."""
        return [sum_over_cpus(self._totals, code, 2) for code in range(CONSTANTS["CALL_CODES"])]
