"""Every program stays far below the verifier's million steps, with this kernel and compiler."""

import pytest

from ebph.kernel import probes, program
from ebph.kernel.accesses import sockets
from ebph.kernel.layout import ENUMS
from ebph.kernel.loader.compiler import compile_source
from ebph.kernel.loader.hooks import KRETPROBE
from ebph.kernel.loader.module import Module, statistic
from ebph.kernel.loader.offsets import LSM_HOOK
from ebph.settings.fields import Settings
from tests.harness import CACHE, IN_GUEST
from tests.kernel_side import unload

MOST_STEPS = 250_000
HOOKS = {
    **{function: hook for hook, function in (probes.TRACEPOINTS | sockets.hooks()).items()},
    **{f"on_{name}": "sys_exit" for name in (*ENUMS["stage"], "preemption_probe")},
    **{f"on_ring_{name}": "raw:" for name in ENUMS["ring_stage"]},
    "on_access_call": "sys_exit",
    "on_get_signal_return": KRETPROBE,
    "on_command": "uprobe:ebph_submit",
    "on_bprm_check": LSM_HOOK,
}


@pytest.mark.parametrize(
    "options", [[], ["under"], ["cgroup", "copy"], ["under", "cgroup", "perf_event"]], ids="+".join
)
def test_steps(options, record_testsuite_property):
    code = compile_source(program.source(), CACHE)
    assert code.programs.keys() == HOOKS.keys()
    module = Module(code, program.map_sizes(Settings(max_profiles=1)), dict.fromkeys(options, 1))
    steps = {}
    for function, hook in HOOKS.items():
        if hook != LSM_HOOK or IN_GUEST:  # only the guests' kernels are sure to have BPF LSM
            loaded = module.load(function, hook, copy=int("copy" in options))
            steps[function] = statistic(loaded, "verified_insns")
    unload(module)
    record_testsuite_property(f"steps with {options}", steps)
    assert max(steps.values()) < MOST_STEPS, steps
