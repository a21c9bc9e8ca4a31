"""The calls that name a file and leave no descriptor, for bpf/access/names.h."""

from ebph.kernel.commands import Commands
from ebph.kernel.loader.module import Module

CALLS: dict[str, int] = {}
"""The detail of each call in `access_calls`, in up to 56 bits."""


def prepare(module: Module, commands: Commands) -> None:
    """Fill the maps that these calls need, before any is seen."""
