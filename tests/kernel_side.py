"""The kernel side in the test's own process, without a daemon."""

import os
from contextlib import contextmanager

from ebph.kernel.monitor import Monitor
from ebph.kernel.program import Scope
from tests.harness import CACHE


def unload(module):
    """Close a module's programs and maps, which a daemon keeps until it exits."""
    for fd in (*module.loaded.values(), *module.maps.values()):
        os.close(fd)


@contextmanager
def monitoring(settings, *, accesses=False):
    """A monitor of this process's descendants."""
    monitor = Monitor(settings, Scope(under=os.getpid()), CACHE)
    try:
        if accesses:
            monitor.accesses.switch(on=True)
        monitor.track_processes()
        monitor.resume()
        yield monitor
    finally:
        for hook in monitor.hooks.attached:
            monitor.hooks.detach(hook)
        unload(monitor.hooks._module)
