"""The BPF side of baselines: the calls that it checks, its origins, and its cache of accesses."""

import os
from collections.abc import Iterable, Mapping

from ebph.kernel.accesses import calls, names, sockets
from ebph.kernel.accesses.origins import LAUNCHER, UNKNOWN, AccessPolicy, Origins
from ebph.kernel.commands import Commands
from ebph.kernel.control import Control
from ebph.kernel.events import Mark
from ebph.kernel.layout import CONSTANTS, ENUMS
from ebph.kernel.loader.hooks import Hooks
from ebph.kernel.loader.maps import Map, u32
from ebph.kernel.loader.module import Module
from ebph.model.baselines.patterns.programs import Runnable

__all__ = ["LAUNCHER", "UNKNOWN", "AccessPolicy", "Accesses"]

_BELOW_TAG = (1 << CONSTANTS["SIGHTING_TAG_SHIFT"]) - 1


def _trie_key(head: bytes, text: str, room: int, *, is_whole: bool) -> bytes:
    """The trie key for a whole text, or for a prefix. Only `room` bytes of the text are used."""
    data = (os.fsencode(text) + (b"\0" if is_whole else b""))[:room]
    return u32(8 * len(head + data)) + head + data.ljust(room, b"\0")


def _fill_trie(trie: Map, enum: str, names_by_member: Mapping[str, Iterable[str]]) -> None:
    """Map each name to a bit for each member of an enum that lists it."""
    found: dict[str, int] = {}
    for member, member_names in names_by_member.items():
        for name in member_names:
            found[name] = found.get(name, 0) | 1 << ENUMS[enum].index(member)
    prefixes = {name[:-1]: bits for name, bits in found.items() if name.endswith("*")}
    # The trie finds only the longest match, so merge in the bits of each matching prefix.
    for name, bits in found.items():
        for prefix, more in prefixes.items():
            bits |= more if name.startswith(prefix) else 0
        text, room = name.removesuffix("*"), CONSTANTS["ROLE_NAME_BYTES"] - 1
        trie.put(_trie_key(b"", text, room, is_whole=text == name) + b"\0", u32(bits))


class Accesses:
    """Controls access checking. While it is on, the BPF programs send every uncached access."""

    def __init__(self, module: Module, control: Control, hooks: Hooks, commands: Commands) -> None:
        self._control = control
        self._hooks = hooks
        self._calls = module.memory("access_calls").cast("Q")
        self._sightings = module.memory("sightings").cast("Q")
        self._roles = module.map("roles")
        self._clues = module.map("clues")
        self._runnable = module.map("runnable")
        self.origins = Origins(module, commands)
        names.prepare(module, commands)

    def name_roles(self, names_by_role: Mapping[str, Iterable[str]]) -> None:
        """Set the file names for each member of `enum role`. A final `*` matches any ending."""
        _fill_trie(self._roles, "role", names_by_role)

    def name_clues(self, pieces_by_clue: Mapping[str, Iterable[str]]) -> None:
        """Set the pieces of paths for each member of `enum clue`."""
        prefixes = {clue: [f"{it}*" for it in pieces] for clue, pieces in pieces_by_clue.items()}
        _fill_trie(self._clues, "clue", prefixes)

    def switch(self, *, on: bool) -> None:
        """Start or stop checking accesses. While it is off, it adds no cost to calls."""
        self._control.access.enabled = on
        for code, entry in calls.entries().items():
            self._calls[code] = entry if on else 0
        for hook, function in sockets.hooks().items():
            if not on:
                self._hooks.detach(hook)
            elif hook not in self._hooks.attached:
                self._hooks.attach(hook, function)

    def settle(self, mark: Mark) -> None:
        """Stop counting the repeats of a cached access, so that they take the fast path."""
        if self._sightings[mark.index] & ~_BELOW_TAG == mark.tag:
            self._sightings[mark.index] = mark.tag

    def cover(self, siblings: Mark) -> None:
        """Add a cache entry that covers the similar files in a folder, so that none is sent."""
        self._sightings[siblings.index] = siblings.tag

    def forget(self, mark: Mark) -> None:
        """Remove an access from the cache, so that it is sent when it next happens."""
        if self._sightings[mark.index] & ~_BELOW_TAG == mark.tag:
            self._sightings[mark.index] = 0

    def any_repeated(self) -> bool:
        """Whether any repeat has been counted since this method was last called."""
        if repeated := bool(self._control.access.repeated):
            self._control.access.repeated = False
        return repeated

    def repeats(self, mark: Mark) -> int | None:
        """How often a cached access was repeated, or None if the cache no longer has it."""
        value = self._sightings[mark.index]
        return (value & _BELOW_TAG) >> 1 if value & ~_BELOW_TAG == mark.tag else None

    def allow(self, workload: int, now: Iterable[Runnable], before: Iterable[Runnable]) -> None:
        """Replace the programs that a locked workload may run."""
        new, old = self._keys(workload, now), self._keys(workload, before)
        for key in new - old:
            self._runnable.put(key, b"\1")
        for key in old - new:
            self._runnable.remove(key)

    @staticmethod
    def _keys(workload: int, programs: Iterable[Runnable]) -> set[bytes]:
        keys = set()
        name_room, room = CONSTANTS["ROLE_NAME_BYTES"], CONSTANTS["RUNNABLE_BYTES"]
        for text, is_whole, name in programs:
            path = text.removeprefix("...")  # BPF begins cut paths and memfds with a slash
            path = f"/{path}" if path.startswith("memfd:") else path
            head = u32(workload) + os.fsencode(name)[: name_room - 1].ljust(name_room, b"\0")
            keys.add(_trie_key(head, path, room, is_whole=is_whole))
        return keys
