"""What a baseline covers: the patterns of every kind, as they are matched, shown and edited."""

from collections.abc import Iterator
from typing import NamedTuple

from ebph.model.baselines import fields as stored
from ebph.model.baselines import signs
from ebph.model.baselines.access import KINDS, Access, Kind
from ebph.model.baselines.patterns import MAX_ENTRIES, MAX_OBJECT, Patterns, Use, room_for
from ebph.model.baselines.patterns.files import Files, untagged
from ebph.model.baselines.patterns.privileges import Privileges
from ebph.model.baselines.patterns.programs import Libraries, Programs, Runnable
from ebph.model.baselines.patterns.sockets import Sockets
from ebph.model.baselines.places import File, Guard


class Entry(NamedTuple):
    """An object or pattern that a baseline covers."""

    kind: Kind
    object: str
    first_use: float
    last_use: float


class Match(NamedTuple):
    """How an access is covered."""

    use: Use | None
    """That of the entry; None for a distribution's file, which needs none to be read."""
    covers_siblings: bool = False


def file_of(access: Access) -> File | None:
    """The file of an access that is a read or a write."""
    return File(access) if access.kind in ("read", "write") else None


def _no_patterns(kind: Kind) -> Patterns:
    if kind in ("read", "write"):
        return Files(writes=kind == "write")
    if kind in ("connect", "listen"):
        return Sockets()
    return {"run": Programs, "load": Libraries, "privilege": Privileges}[kind]()


def _grants_by_name(access: Access) -> tuple[str, ...]:
    """The rules that are waived for an object that an operator names. No shell gets a socket."""
    if access.kind == "run":
        return tuple(
            it.name for it in (signs.DELETED, signs.MEMFD, signs.NOT_IN_IMAGE, signs.SHARED_FOLDER)
        )
    rule = signs.first_minute(access, is_login=False)
    return (rule.name,) if rule else ()


class Coverage:
    """A set of patterns for each kind of access. What may be written may also be read."""

    def __init__(self) -> None:
        self._patterns = {kind: _no_patterns(kind) for kind in KINDS}

    def __getitem__(self, kind: Kind) -> Patterns:
        return self._patterns[kind]

    def files(self, kind: Kind) -> Files:
        """The patterns for `read` or `write`."""
        patterns = self._patterns[kind]
        assert isinstance(patterns, Files)
        return patterns

    def find(self, access: Access, file: File | None) -> Match | None:
        """How an access is covered, if it is. `file` is its `file_of`."""
        if file is None:
            use = self._patterns[access.kind].find(access)
            return Match(use) if use else None
        sources = [self.files(access.kind)]
        if access.kind == "read":
            if file.is_distributed():
                return Match(None, file.is_like_siblings())
            if file.guard is not Guard.STRICT:
                sources.append(self.files("write"))
        for files in sources:
            if use := files.find_wildcard(file):
                return Match(use, file.is_like_siblings())
        for files in sources:
            if use := files.find_shape(file):
                return Match(use)
        return None

    def find_waiver(self, rule: signs.Rule, access: Access) -> Match | None:
        """The entry that waives a first-minute rule for an access, if there is one."""
        use = self._patterns[access.kind].find(access)
        # An upgrade deletes the file of a running program, which may then run itself again.
        was_upgraded = rule is signs.DELETED and not access.shared_folder
        return Match(use) if use and (was_upgraded or rule.name in use.grants) else None

    def covers(self, access: Access) -> bool:
        """Whether an access would pass while its kind is watched."""
        if rule := signs.first_minute(access, is_login=False):
            return self.find_waiver(rule, access) is not None
        return self.find(access, file_of(access)) is not None

    def keep_only_waivers(self, kind: Kind) -> None:
        """Drop the entries of a kind, but for those that waive a first-minute rule."""
        kept = [(text, use) for text, use in self._patterns[kind].uses.items() if use.grants]
        patterns = self._patterns[kind] = _no_patterns(kind)
        for text, use in kept:
            if patterns.size < stored.most_entries(kind):
                patterns.put(text, use)

    def add(self, kind: Kind, text: str, now: float) -> None:
        """Cover an object or pattern that a person wrote; ValueError says why that cannot be."""
        if not 0 < len(text) <= MAX_OBJECT or "\0" in text:
            raise ValueError(f"an entry has 1 to {MAX_OBJECT} characters, and no NUL")
        patterns = self._patterns[kind]
        entry = patterns.parse(text)
        if entry not in patterns.uses and patterns.size + room_for(entry) > MAX_ENTRIES[kind]:
            raise ValueError(f"a baseline has at most {MAX_ENTRIES[kind]} entries for {kind}")
        grants = _grants_by_name(Access(kind, untagged(entry)[0]))
        patterns.include(entry, Use(now, now, grants=grants))

    def remove(self, kind: Kind, text: str) -> bool:
        """Take out an entry, as `entries` shows it, and say whether there was one."""
        patterns = self._patterns[kind]
        texts = [it for it in patterns.uses if patterns.shown(it) == text]
        if not texts:
            meant = patterns.shown(patterns.parse(text))
            texts = [it for it in patterns.uses if patterns.shown(it) == meant]
        if not texts:
            return False
        hidden = set(self._hidden())
        for each in texts:
            patterns.drop(each)
        for its_kind, each in hidden.difference(self._hidden()):
            if each in self._patterns[its_kind].uses:
                self._patterns[its_kind].drop(each)
        return True

    def accept(self, given: Access, known: list[Access], now: float) -> None:
        """Cover an access by an operator's order, if its kind has room.

        `known` has the accesses that were seen with its object, which may tell more than it does.
        """
        patterns = self._patterns[given.kind]
        if patterns.size >= stored.most_entries(given.kind):
            return
        if known or given != Access(given.kind, given.object):
            for access in known or [given]:
                rule = signs.first_minute(access, is_login=False)
                patterns.learn(access, now, (rule.name,) if rule else ())
        elif isinstance(patterns, Files):
            patterns.learn_exactly(given.object, Use(now, now, grants=_grants_by_name(given)))
        else:
            patterns.learn(given, now, _grants_by_name(given))

    def entries(self) -> list[Entry]:
        """All entries, by kind and text. There is none for reading what may be written."""
        found: dict[tuple[Kind, str], Entry] = {}
        hidden = set(self._hidden())
        for kind, patterns in self._patterns.items():
            for text, use in sorted(patterns.uses.items()):
                if (kind, text) in hidden:
                    continue
                entry = Entry(kind, patterns.shown(text), use.first, use.last)
                twin = found.get(entry[:2], entry)
                first, last = min(use.first, twin.first_use), max(use.last, twin.last_use)
                found[entry[:2]] = entry._replace(first_use=first, last_use=last)
        return list(found.values())

    def uses(self) -> Iterator[Use]:
        """The use of every entry, shown or not."""
        return (use for patterns in self._patterns.values() for use in patterns.uses.values())

    def runnable(self) -> list[Runnable]:
        """What may be run, as the kernel side can match it."""
        programs = self._patterns["run"]
        assert isinstance(programs, Programs)
        return programs.runnable()

    def _hidden(self) -> Iterator[tuple[Kind, str]]:
        """The entries that others cover. They are kept since they count towards wildcards."""
        writes = self.files("write")
        for kind, patterns in self._patterns.items():
            for text in patterns.uses:
                if patterns.is_redundant(text) or (kind == "read" and writes.includes(text)):
                    yield kind, text
