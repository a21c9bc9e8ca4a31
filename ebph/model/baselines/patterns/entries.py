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
"""Ends an entry that covers only attempts which fail for want of rights."""
_WRITTEN = " {written}"
"""Ends an entry of written.py, before any REFUSED. It is stored, and not shown."""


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
    """Sets of patterns that never fold into each other, each known by the suffix of its entries."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self.allowed = _no_patterns(kind, "")
        """The main set: what was learnt from accesses that succeeded."""
        self._sets = {"": self.allowed}

    @property
    def size(self) -> int:
        """How many entries they count as."""
        return sum(it.size for it in self._sets.values())

    @property
    def changes(self) -> int:
        """Moves whenever an entry does."""
        return sum(it.changes for it in self._sets.values())

    def uses(self) -> dict[str, Use]:
        """Every entry, shown or not."""
        sets = self._sets.items()
        return {text + suffix: use for suffix, it in sets for text, use in it.uses.items()}

    def sets_for(self, *, refused: bool) -> list[Patterns]:
        """The sets that can cover an access. Having been refused something allows nothing."""
        sets = self._sets.items()
        return [it for suffix, it in sets if refused or not suffix.endswith(REFUSED)]

    def matches(self, access: Access) -> Iterator[Use]:
        """The use of an entry that covers an access, from each set that has one."""
        return filter(None, (it.find(access) for it in self.sets_for(refused=access.refused)))

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Cover an access from now on."""
        self._set(REFUSED if access.refused else "").learn(access, now, grants)

    def parse(self, text: str) -> str:
        """The entry that a person means; ValueError says what is wrong with the text."""
        typed = text.removesuffix(REFUSED)
        pattern, suffix = self.allowed.parse(typed), text[len(typed) :]
        if not shapes.PLACEHOLDER.search(typed):
            return pattern + suffix
        check_placeholders(pattern)
        return pattern + _WRITTEN + suffix

    def shown(self, text: str) -> str:
        """An entry as a person sees it."""
        pattern, suffix = _split(text)
        return self.allowed.shown(pattern) + suffix.removeprefix(_WRITTEN)

    def is_redundant(self, text: str) -> bool:
        """Whether another entry says all that one does, so that it need not be shown."""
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
        """Add just an entry, or more use of it."""
        pattern, suffix = _split(text)
        self._set(suffix).put(pattern, use)

    def discard(self, text: str) -> None:
        """Take an entry out, if it is there."""
        pattern, suffix = _split(text)
        if pattern in self._set(suffix).uses:
            self._set(suffix).drop(pattern)

    def revise(self, uses: Mapping[str, Use | None]) -> None:
        """Set some entries just as they are given, and take out those that are None."""
        for text, use in uses.items():
            self.discard(text)
            if use:
                self.put(text, replace(use))

    def merge(self, other: "Entries") -> None:
        """Cover all that another's entries of the same kind cover."""
        for text, use in other.uses().items():
            self.include(text, replace(use))

    def _set(self, suffix: str) -> Patterns:
        if suffix not in self._sets:
            self._sets[suffix] = _no_patterns(self._kind, suffix)
        return self._sets[suffix]
