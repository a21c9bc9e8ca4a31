"""The first start on a kernel, which compiles, on an idle host and on a busy one."""

from contextlib import ExitStack

from bench.rig import CPUS, Rig, Shell

_BUSY_FOR_EACH_CPU = 4
_MOST_SECONDS = 300
_UNITS_LEAD = 10
"""The unit lets the daemon start this far ahead in nice value. Here the others fall behind."""


def _under_load(rig: Rig, nice: int) -> float:
    """A kernel may share its time out by session, so each busy process has one, as the daemon."""
    shell = Shell()
    loop = f"echo {nice} >/proc/self/autogroup; while :; do :; done"
    busy = f"setsid timeout {_MOST_SECONDS} nice -n {nice} sh -c '{loop}'"
    with ExitStack() as stack:
        for _ in range(_BUSY_FOR_EACH_CPU * len(CPUS)):
            stack.enter_context(shell.background(busy))
        return rig.start_seconds(compiling=True)


def measure(rig: Rig) -> list[dict[str, float]]:
    """The seconds that a first start takes."""
    return [
        {
            "first start, idle, s": rig.start_seconds(compiling=True),
            "busy, with the unit's priority, s": _under_load(rig, _UNITS_LEAD),
            "busy, without, s": _under_load(rig, 0),
        }
    ]
