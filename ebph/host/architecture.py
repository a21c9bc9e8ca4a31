"""The architecture of this machine."""

import os

from ebph.model.calls.architectures import ARCHITECTURES, X86_64

MACHINE = os.uname().machine
ARCHITECTURE = ARCHITECTURES.get(MACHINE, X86_64)
"""On any other machine the daemon refuses to start, and the commands work on files of x86-64."""
