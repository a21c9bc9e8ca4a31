"""The architecture of this machine."""

import os

from ebph.model.calls.architectures import ARCHITECTURES, X86_64

MACHINE = os.uname().machine
ARCHITECTURE = ARCHITECTURES.get(MACHINE, X86_64)
"""On an unsupported machine the daemon refuses to start, and the commands assume x86-64."""
