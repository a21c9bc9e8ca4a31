"""All the entries of one kind of access."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ebph.model.baselines import shapes
from ebph.model.baselines.access import Access, Kind
from ebph.model.baselines.patterns import Patterns, Use, room_for
from ebph.model.baselines.patterns.files import Files
from ebph.model.baselines.patterns.privileges import Privileges
from ebph.model.baselines.patterns.programs import Libraries, Programs
from ebph.model.baselines.patterns.sockets import Sockets
from ebph.model.baselines.patterns.written import Written, WrittenFiles, check_placeholders

REFUSED = " {refused}"
"""The suffix of an entry that covers only attempts that were denied permission."""
_WRITTEN = " {written}"
"""The suffix of an entry that written.py matches. It precedes REFUSED, and is stored but hidden."""


def _split(text: str) -> tuple[str, str]:
    """An entry's pattern, and the suffix that says which set it is in."""
    pattern = text.removesuffix(REFUSED).removesuffix(_WRITTEN)
    return pattern, text[len(pattern) :]


def _no_patterns(kind: Kind, suffix: str) -> Patterns:
    is_written = suffix.startswith(_WRITTEN)
    if kind in ("read", "write"):
        return WrittenFiles() if is_written else Files(writes=kind == "write")
    if is_written:
        return Written()
    if kind in ("connect", "listen"):
        return Sockets()
    return {"run": Programs, "load": Libraries, "privilege": Privileges}[kind]()


class Entries:
    """Separate sets of patterns, keyed by the suffix of their entries. No wildcard spans two."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self.allowed = _no_patterns(kind, "")
        """The main set: what was learnt from accesses that succeeded."""
        self._sets = {"": self.allowed}

    @property
    def size(self) -> int:
        """The size that counts against the entry limit. A long entry counts as several."""
        return sum(it.size for it in self._sets.values())

    @property
    def changes(self) -> int:
        """A counter that increases whenever an entry changes."""
        return sum(it.changes for it in self._sets.values())

    def uses(self) -> dict[str, Use]:
        """Every entry, including the hidden ones."""
        sets = self._sets.items()
        return {text + suffix: use for suffix, it in sets for text, use in it.uses.items()}

    def sets_for(self, *, refused: bool) -> list[Patterns]:
        """The sets that can cover an access. Entries for refused accesses never cover a success."""
        sets = self._sets.items()
        return [it for suffix, it in sets if refused or not suffix.endswith(REFUSED)]

    def matches(self, access: Access) -> Iterator[Use]:
        """The use of an entry that covers an access, from each set that has one."""
        return filter(None, (it.find(access) for it in self.sets_for(refused=access.refused)))

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Add an entry that covers an access."""
        self._set(REFUSED if access.refused else "").learn(access, now, grants)

    def parse(self, text: str) -> str:
        """Turn an operator's text into an entry. Raises ValueError if the text is invalid."""
        typed = text.removesuffix(REFUSED)
        pattern, suffix = self.allowed.parse(typed), text[len(typed) :]
        if not shapes.PLACEHOLDER.search(typed):
            return pattern + suffix
        check_placeholders(pattern)
        return pattern + _WRITTEN + suffix

    def shown(self, text: str) -> str:
        """An entry as it is displayed."""
        pattern, suffix = _split(text)
        return self.allowed.shown(pattern) + suffix.removeprefix(_WRITTEN)

    def is_redundant(self, text: str) -> bool:
        """Whether an entry is covered by another entry, and so need not be shown."""
        pattern, suffix = _split(text)
        return self._set(suffix).is_redundant(pattern)

    def room_for(self, text: str) -> int:
        """How much adding an entry would raise `size`, at most."""
        pattern, suffix = _split(text)
        return 0 if pattern in self._set(suffix).uses else room_for(pattern)

    def include(self, text: str, use: Use) -> None:
        """Add an entry, and any wildcard that it completes."""
        pattern, suffix = _split(text)
        self._set(suffix).include(pattern, use)

    def put(self, text: str, use: Use) -> None:
        """Add an entry without forming wildcards. If it exists, merge in the use."""
        pattern, suffix = _split(text)
        self._set(suffix).put(pattern, use)

    def discard(self, text: str) -> None:
        """Remove an entry, if it exists."""
        pattern, suffix = _split(text)
        if pattern in self._set(suffix).uses:
            self._set(suffix).drop(pattern)

    def revise(self, uses: Mapping[str, Use | None]) -> None:
        """Overwrite the given entries, without forming wildcards. None removes an entry."""
        for text, use in uses.items():
            self.discard(text)
            if use:
                self.put(text, replace(use))

    def merge(self, other: "Entries") -> None:
        """Add all of another baseline's entries of the same kind."""
        for text, use in other.uses().items():
            self.include(text, replace(use))

    def _set(self, suffix: str) -> Patterns:
        if suffix not in self._sets:
            self._sets[suffix] = _no_patterns(self._kind, suffix)
        return self._sets[suffix]
