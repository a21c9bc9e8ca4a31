"""The names by which the kernel side finds a new file's predecessor. See bpf/identity/aliases.h."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from ebph.host.files import handle
from ebph.kernel.commands import Commands
from ebph.kernel.layout import CONSTANTS, STRUCTS
from ebph.kernel.loader.maps import u64
from ebph.kernel.loader.module import Module


class Aliases:
    """Maps absolute paths to profiles. A new file run by such a path inherits the profile."""

    def __init__(self, module: Module, commands: Commands) -> None:
        self._map = module.map("aliases")
        with handle("/") as fd:
            self._root = commands.send("identify", fd).file

    def point(self, paths: Iterable[str], ref: int) -> None:
        """Map some paths to a profile. If the map is full, the daemon does the inheriting later."""
        for key in self._keys(paths):
            with contextlib.suppress(OSError):
                self._map.put(key, u64(ref))

    def remove(self, path: str) -> None:
        """Stop mapping a path to a profile."""
        for key in self._keys([path]):
            self._map.remove(key)

    def _keys(self, paths: Iterable[str]) -> Iterator[bytes]:
        """The map keys for some paths. BPF reads only NAME_BYTES, so a longer path has none."""
        for text in map(os.fsencode, paths):
            if len(text) < CONSTANTS["NAME_BYTES"] - 1:
                yield bytes(STRUCTS["launch_name"](self._root.inode, self._root.device, text))
