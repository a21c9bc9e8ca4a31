"""The entries of a baseline: matching accesses against them, listing them and editing them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, cast

from ebph.decoding import InvalidError
from ebph.model.baselines import fields as stored
from ebph.model.baselines import signs
from ebph.model.baselines.access import KINDS, MAX_OBJECT, Access, Kind
from ebph.model.baselines.patterns import MAX_ENTRIES, Use, room_for
from ebph.model.baselines.patterns.entries import REFUSED, Entries
from ebph.model.baselines.patterns.files import Files, untagged
from ebph.model.baselines.patterns.programs import Runnable, as_runnable
from ebph.model.baselines.patterns.widening import patterns_for
from ebph.model.baselines.patterns.written import WrittenFiles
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
    """The matching entry's use; None for a distribution file, which anyone may read without one."""
    covers_siblings: bool = False


def file_of(access: Access) -> File | None:
    """The file of a read or a write; None for other kinds."""
    return File(access) if access.kind in ("read", "write") else None


def _grants_by_name(access: Access) -> tuple[str, ...]:
    """The rules that are waived when an operator adds an object by name.

    The rule against a shell on a network socket is never waived this way.
    """
    if access.kind == "run":
        return tuple(
            it.name for it in (signs.DELETED, signs.MEMFD, signs.NOT_IN_IMAGE, signs.SHARED_FOLDER)
        )
    rule = signs.first_minute(access)
    return (rule.name,) if rule else ()


class Coverage:
    """The entries of each kind of access. An entry for writing also covers reading,
    except by an interpreter, which may be given the file as its script, and except of code.
    """

    def __init__(self) -> None:
        self._entries = {kind: Entries(kind) for kind in KINDS}

    def __getitem__(self, kind: Kind) -> Entries:
        return self._entries[kind]

    def files(self, kind: Kind) -> Files:
        """The main set of patterns for `read` or `write`."""
        return cast(Files, self._entries[kind].allowed)

    def find(self, access: Access, file: File | None) -> Match | None:
        """The match that covers an access, or None. `file` is `file_of(access)`."""
        if file is None:
            return next(map(Match, self._entries[access.kind].matches(access)), None)
        sets = self._entries[access.kind].sets_for(refused=access.refused)
        if access.kind == "read":
            if file.is_distribution_file():
                return Match(None, file.is_like_siblings())
            if file.guard is not Guard.STRICT and self._may_read_back(file):
                sets += self._entries["write"].sets_for(refused=access.refused)
        sources = cast(list[Files | WrittenFiles], sets)
        for files in sources:
            if use := files.find_wildcard(file):
                return Match(use, file.is_like_siblings())
        for files in sources:
            if use := files.find_shape(file):
                return Match(use)
        return None

    def _may_read_back(self, file: File) -> bool:
        """Whether writing a file covers reading it. For code, that has to be a known habit."""
        if file.access.by_interpreter:
            return False
        if not file.is_script():
            return True
        writes, reads = self.files("write"), self.files("read")
        is_written = writes.find_wildcard(file) or writes.find_shape(file)
        return bool(is_written) and any(map(writes.includes, reads.with_extension(file.extension)))

    def find_waiver(self, rule: signs.Rule, access: Access) -> Match | None:
        """The entry that waives a first-minute rule for an access, if there is one."""
        # An upgrade deletes the file of a running program, which may then run itself again.
        was_upgraded = rule is signs.DELETED and not access.shared_folder
        uses = self._entries[access.kind].matches(access)
        return next((Match(it) for it in uses if was_upgraded or rule.name in it.grants), None)

    def covers(self, access: Access) -> bool:
        """Whether an access would pass while its kind is watched."""
        if rule := signs.first_minute(access):
            return self.find_waiver(rule, access) is not None
        return self.find(access, file_of(access)) is not None

    def restore(self, kind: Kind, rows: Iterable[stored.EntryRow]) -> None:
        """Add the stored entries of a kind. Too many, or a malformed one, raise InvalidError."""
        entries = self._entries[kind]
        most = stored.most_entries(kind) + 2 * room_for("x" * stored.MAX_TEXT)
        for row in rows:
            if entries.size >= most:
                raise InvalidError("within the limit of entries", "kinds", kind)
            try:
                entries.put(row.text, row.use())
            except ValueError:
                raise InvalidError("a list of patterns", "kinds", kind) from None

    def keep_only_waivers(self, kind: Kind) -> None:
        """Drop a kind's entries, except those that waive a first-minute rule."""
        kept = [(text, use) for text, use in self._entries[kind].uses().items() if use.grants]
        entries = self._entries[kind] = Entries(kind)
        for text, use in kept:
            if entries.size < stored.most_entries(kind):
                entries.put(text, use)

    def add(self, kind: Kind, text: str, now: float) -> None:
        """Add an entry that an operator typed. Raises ValueError if invalid or out of room."""
        if not 0 < len(text) <= MAX_OBJECT or "\0" in text:
            raise ValueError(f"an entry has 1 to {MAX_OBJECT} characters, and no NUL")
        entries = self._entries[kind]
        entry = entries.parse(text)
        if (room := entries.room_for(entry)) and entries.size + room > MAX_ENTRIES[kind]:
            raise ValueError(f"a baseline has at most {MAX_ENTRIES[kind]} entries for {kind}")
        named = untagged(entries.shown(entry).removesuffix(REFUSED))[0]
        entries.include(entry, Use(now, now, grants=_grants_by_name(Access(kind, named))))

    def remove(self, kind: Kind, text: str) -> bool:
        """Remove an entry, written as `entries` shows it. Returns whether it existed."""
        entries = self._entries[kind]
        texts = [it for it in entries.uses() if entries.shown(it) == text]
        if not texts:
            meant = entries.shown(entries.parse(text))
            texts = [it for it in entries.uses() if entries.shown(it) == meant]
        if not texts:
            return False
        hidden = set(self._hidden())
        for each in texts:
            entries.discard(each)
        for its_kind, each in hidden.difference(self._hidden()):
            self._entries[its_kind].discard(each)
        return True

    def has_room(self, kind: Kind) -> bool:
        """Whether a kind has room to accept another access."""
        return self._entries[kind].size < stored.most_entries(kind)

    def accept(self, given: Access, known: list[Access], now: float) -> None:
        """Cover an access that an operator accepted, if its kind has room.

        `known` has the accesses that were seen with the same object. They may have details, such as
        the file's mode, that `given` lacks.
        """
        entries = self._entries[given.kind]
        if not self.has_room(given.kind):
            return
        if known or given != Access(given.kind, given.object, given.refused):
            for access in known or [given]:
                rule = signs.first_minute(access)
                entries.learn(access, now, (rule.name,) if rule else ())
        elif given.kind in ("read", "write"):
            text = Files.exact_entry(given.object) + (REFUSED if given.refused else "")
            entries.put(text, Use(now, now, grants=_grants_by_name(given)))
        else:
            entries.learn(given, now, _grants_by_name(given))

    def widen(self, accesses: list[Access], now: float) -> None:
        """Add the narrowest patterns that cover some accepted accesses and their likely repeats."""
        for kind in ("read", "write"):
            own = [it for it in accesses if it.kind == kind and not self.covers(it)]
            for text in patterns_for(own, self.texts(kind)):
                with suppress(ValueError):  # it is too long, or there is no room
                    self.add(kind, text, now)

    def texts(self, kind: Kind) -> list[str]:
        """The paths and patterns of a kind's entries, apart from those for refused attempts."""
        sets = self._entries[kind].sets_for(refused=False)
        return [untagged(text)[0] for patterns in sets for text in patterns.uses]

    def rename_folders(self, new_names: Mapping[tuple[int, str], str]) -> None:
        """Rename path components in all entries. `new_names` is keyed by index and old name."""
        for entries in self._entries.values():
            for text, use in entries.uses().items():
                names = enumerate(text.split("/"))
                renamed = "/".join(new_names.get((place, name), name) for place, name in names)
                if renamed != text and len(renamed) <= stored.MAX_TEXT:
                    entries.revise({text: None, renamed: use})

    def entries(self) -> list[Entry]:
        """The entries to show, by kind and text. Reads that a write entry covers are left out."""
        found: dict[tuple[Kind, str], Entry] = {}
        hidden = set(self._hidden())
        for kind, entries in self._entries.items():
            for text, use in sorted(entries.uses().items()):
                if (kind, text) in hidden:
                    continue
                entry = Entry(kind, entries.shown(text), use.first, use.last)
                twin = found.get(entry[:2], entry)
                first, last = min(use.first, twin.first_use), max(use.last, twin.last_use)
                found[entry[:2]] = entry._replace(first_use=first, last_use=last)
        return list(found.values())

    def uses(self) -> Iterator[Use]:
        """The use of every entry, including the hidden ones."""
        return (use for entries in self._entries.values() for use in entries.uses().values())

    def runnable(self) -> list[Runnable]:
        """The allowed programs, in the form that the kernel side matches."""
        sets = self._entries["run"].sets_for(refused=False)
        return sorted({as_runnable(text) for programs in sets for text in programs.uses})

    def _hidden(self) -> Iterator[tuple[Kind, str]]:
        """The entries that other entries cover. They are kept, as they count towards wildcards."""
        writes, reads = self.files("write"), self.files("read").uses
        for kind, entries in self._entries.items():
            for text in entries.uses():
                is_written_too = kind == "read" and text in reads and writes.includes(text)
                if is_written_too or entries.is_redundant(text):
                    yield kind, text
