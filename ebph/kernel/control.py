"""The `struct control` that the daemon shares with the kernel side."""

import ctypes
import os
from typing import Any

from ebph.kernel.layout import STRUCTS
from ebph.kernel.maps import map_memory
from ebph.kernel.module import Module


def open_control(module: Module) -> Any:
    """The module's `struct control`, shared with the kernel."""
    size = ctypes.sizeof(STRUCTS["control"])
    control = STRUCTS["control"].from_buffer(map_memory(module.maps["control_map"], size))
    control.daemon = os.getpid()
    return control
