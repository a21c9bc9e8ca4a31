"""Counting and timing the calls of this thread's future children. See bpf/timing.c."""

import threading

from ebph.kernel import program
from ebph.kernel.layout import CONSTANTS
from ebph.kernel.loader.compiler import compile_source
from ebph.kernel.loader.hooks import PROCESS_HOOKS, Hooks
from ebph.kernel.loader.maps import u32
from ebph.kernel.loader.module import Module


class CallTimer:
    """Times the calls of the children that this thread starts after creating the timer."""

    def __init__(self) -> None:
        module = Module(compile_source(program.source("timing.c")), {})
        program.load_call_codes(module)
        module.map("timed_threads").put(u32(threading.get_native_id()), bytes(16))
        self._totals = module.map("totals")
        hooks = self.hooks = Hooks(module)
        for hook, function in PROCESS_HOOKS.items():
            hooks.attach(hook, function)
        for hook in ("sys_exit", "sys_enter"):
            hooks.attach(hook, f"on_{hook}")

    def totals(self) -> list[list[int]]:
        """By code, how many calls returned, and their nanoseconds. Code 0 counts missed threads."""
        totals = []
        for code in range(CONSTANTS["CALL_CODES"]):
            words = memoryview(self._totals.get(u32(code)) or b"").cast("Q")  # two for each CPU
            totals.append([sum(words[0::2]), sum(words[1::2])])
        return totals
