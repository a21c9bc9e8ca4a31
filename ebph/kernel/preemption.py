"""Fitting the kernel side to a kernel that preempts its programs. See bpf/preemption.c."""

import os
from typing import Any

from ebph.kernel import tracefs
from ebph.kernel.hooks import Hooks
from ebph.kernel.layout import ENUMS
from ebph.kernel.maps import Map
from ebph.kernel.module import Module

_TRIES = 100


def adapt(module: Module, control: Any) -> bool:
    """Tell whether programs can be preempted, and if so have calls go through perf events.

    It sets an option, so it comes before any other program of the module is loaded.
    """
    hooks = Hooks(module)
    hooks.attach("sys_exit", "on_preemption_probe")
    for _ in range(_TRIES):  # a kernel that skips the probe every time has answered too
        os.sched_yield()
        if control.preemption:
            break
    hooks.detach("sys_exit")
    preemptible = ENUMS["preemption"][control.preemption] != "never"
    module.options["perf_event"] = Map.avoid_preemption = preemptible and tracefs.is_mounted()
    return bool(preemptible)
