"""A case: a new access, with all that is known of its process, its workload and its file."""

import posixpath
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ebph.model.baselines import shapes
from ebph.model.baselines.access import Access, Kind, Way
from ebph.model.baselines.baseline import Baseline
from ebph.model.baselines.patterns.sockets import split_endpoint
from ebph.model.baselines.places import File
from ebph.model.changes.configuration import Mentions
from ebph.model.changes.phases import Phase

MAX_REMEMBERED = 1024
"""How many temporary files, and how many other new writes, are remembered for a workload."""
LATELY_SECONDS = 30 * 86400


class Inode(NamedTuple):
    """What the file system says of a file. `changed` is its ctime, which no call can set."""

    mode: int
    owner: int
    changed: float


class Account(NamedTuple):
    """A real user: one whose account is for logging in."""

    name: str
    home: str


class Place(NamedTuple):
    """A path, with the inode of each name in it that exists, from the top down."""

    path: str
    inodes: tuple[Inode, ...] = ()
    owner_name: str = ""
    package: str | None = None
    """The package that shipped the file, if it is unchanged."""

    @property
    def inode(self) -> Inode | None:
        """The file's own inode, if it exists."""
        return self.inodes[-1] if len(self.inodes) == self.path.count("/") > 0 else None

    def folders(self) -> list[tuple[str, Inode]]:
        """The folders above it that exist, from the top down."""
        names = self.path.split("/")
        return [
            ("/".join(names[: at + 2]), it) for at, it in enumerate(self.inodes[: len(names) - 2])
        ]


NOWHERE = Place("")


class Settings(NamedTuple):
    """A file of configuration that a workload reads."""

    place: Place
    mentions: Mentions


class Recent:
    """The paths that were added last. It keeps only their hashes, so that its size is fixed."""

    def __init__(self) -> None:
        self._hashes: dict[int, None] = {}

    def add(self, path: str) -> None:
        """Add a path, and forget the oldest if there are too many."""
        self._hashes.pop(hash(path), None)
        self._hashes[hash(path)] = None
        if len(self._hashes) > MAX_REMEMBERED:
            del self._hashes[next(iter(self._hashes))]

    def holds(self, path: str) -> bool:
        """Whether a path, or a folder that it is in, was added."""
        while path and hash(path) not in self._hashes:
            path = path.rpartition("/")[0]
        return bool(path)


def is_made_in_shared_folder(access: Access) -> bool:
    """Whether an access makes a file in a folder such as /tmp, and keeps it to itself."""
    is_kept = access.exclusive or (access.created and not access.mode & stat.S_IROTH)
    return access.shared_folder and (is_kept or access.made_folder)


@dataclass
class Activity:
    """What a workload has done since the daemon started, beyond what its baseline keeps."""

    users: set[int] = field(default_factory=set)
    began_as_root: bool = False
    """Its manager started its latest command as root."""
    temporary: Recent = field(default_factory=Recent)
    """The temporary files, folders and sockets that it made."""
    written: Recent = field(default_factory=Recent)
    """What it wrote or listened on outside its baseline, and the ports that the kernel chose."""

    programs: Recent = field(default_factory=Recent)
    """The files that it wrote, and left executable."""
    _allowed: set[tuple[str, str | None]] = field(default_factory=set)

    def note(self, access: Access) -> None:
        """Take note of any access."""
        if len(self.users) < MAX_REMEMBERED:
            self.users.add(access.user)
        if access.kind == "write" and stat.S_ISREG(access.mode) and access.mode & 0o111:
            self.programs.add(access.object)
        if is_made_in_shared_folder(access):
            self.temporary.add(access.object)
        elif access.any_port:
            self.written.add(access.object)

    def is_first_allowance(self, access: Access, excuse: "Excuse") -> bool:
        """Whether an access that is allowed but not learnt has this cause for the first time."""
        count = len(self._allowed)
        self._allowed.add((access.object, excuse.cause))
        return len(self._allowed) > count

    def note_new(self, access: Access, *, is_temporary: bool) -> None:
        """Take note of an access that its baseline did not cover, once it has been decided."""
        if is_temporary:
            self.temporary.add(access.object)
        elif access.kind in ("write", "listen") and not access.refused:
            self.written.add(access.object)


class Habits:
    """Indexes of a baseline's entries. Each is built on first use, and is not kept up to date."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self.version = baseline.version
        self._folders: dict[Kind, dict[str, set[str]]] = {}
        self._outlines: dict[Kind, set[str]] = {}

    def names_in(self, kind: Kind, folder: str) -> set[str]:
        """The names and wildcards that the entries of a kind have directly in a folder."""
        if kind not in self._folders:
            index = self._folders[kind] = {}
            for text in self.baseline.texts(kind):
                above, _, name = text.replace("/**", "").rpartition("/")
                index.setdefault(above, set()).add(name)
                if not name:  # a folder is also a name in its parent
                    parent, _, name = above.rpartition("/")
                    index.setdefault(parent, set()).add(f"{name}/")
        spellings = {shapes.escape(folder), shapes.folder_shape(folder)}
        if kind in ("run", "load"):
            spellings.add(shapes.versioned_shape(f"{folder}/")[:-1])
        return set().union(*(self._folders[kind].get(it, ()) for it in spellings))

    def writes_beneath(self, folder: str) -> bool:
        """Whether any entry for writing is beneath a folder."""
        starts = f"{shapes.escape(folder)}/", f"{shapes.folder_shape(folder)}/"
        return any(it.startswith(starts) for it in self._writes)

    def has_outline(self, kind: Kind, path: str) -> bool:
        """Whether an entry differs from a path only in numbers and hashes."""
        if kind not in self._outlines:
            self._outlines[kind] = set(map(shapes.outline, self.baseline.texts(kind)))
        folder, _, name = path.rpartition("/")
        spellings = shapes.escape(path), f"{shapes.folder_shape(folder)}/{shapes.escape(name)}"
        outlines = list(map(shapes.outline, spellings))
        # A library's entry has no version at its end.
        return not self._outlines[kind].isdisjoint([*outlines, outlines[0].removesuffix(".{n}")])

    @cached_property
    def components(self) -> set[str]:
        """Every name that is in the path of a read or a write."""
        return {it for text in self._writes + self.baseline.texts("read") for it in text.split("/")}

    @cached_property
    def _writes(self) -> list[str]:
        return self.baseline.texts("write")


class Caller(NamedTuple):
    """The process behind an access."""

    program: str = ""
    arguments: tuple[str, ...] = ()
    has_clients: bool = False
    """It has accepted a connection, so what it does may be an intruder's doing."""
    is_command: bool = False
    """Its unit's `Exec…=` line names it."""
    is_expected: bool = False
    """It is, or descends from, a program whose start was explained a moment ago."""
    is_helper: bool = False
    """That program was started by a process with clients, and so is no server itself."""


@dataclass
class Case:
    """An access that its baseline does not cover. `time` is wall-clock, and `uptime` since boot."""

    access: Access
    time: float
    uptime: float
    habits: Habits
    activity: Activity
    caller: Caller
    phase: Phase | None = None
    place: Place = NOWHERE
    way: Way | None = None
    target: str | None = None
    """The target of a new link."""
    target_place: Place = NOWHERE
    accounts: Mapping[int, Account] = field(default_factory=dict)
    declared: tuple[str, ...] = ()
    """The folders that its unit declares for its state, cache, logs and runtime files."""

    @property
    def file(self) -> File:
        """Its object as a file."""
        return File(self.access)

    @property
    def is_on_file(self) -> bool:
        """Whether it is a read or a write."""
        return self.access.kind in ("read", "write")

    @property
    def has_unknown_clients(self) -> bool:
        """Whether it has clients. Those of a root service with no port are taken to be root."""
        if not self.caller.has_clients:
            return False
        baseline = self.habits.baseline
        return bool(self.access.user) or any(map(split_endpoint, baseline.texts("listen")))

    @property
    def is_link(self) -> bool:
        """Whether it made or changed a symbolic link."""
        return stat.S_ISLNK(self.access.mode)

    @property
    def target_path(self) -> str | None:
        """The absolute path of a new link's target."""
        return self.target and posixpath.normpath(posixpath.join(self.file.folder, self.target))

    def is_recent(self, place: Place) -> bool:
        """Whether a file has changed lately: since the baseline was learnt, and within a month."""
        learnt = self.habits.baseline.learnt_until(self.access.kind)
        return bool(place.inode and place.inode.changed > max(learnt, self.time - LATELY_SECONDS))


class Excuse(NamedTuple):
    """Why a new access is no intrusion, and what is to be done with it.

    - `ignore`: nothing.
    - `learn`: it joins the baseline in silence.
    - `phase`: likewise, and the phase counts it.
    - `explain`: it joins the baseline, and is reported as `low` with its cause.
    - `allow`: it is reported so once, if it has a cause, and is judged afresh each time.
    - `lower`: it is reported as `low`.
    - `doubt`: it would be `high`, and has a cause that an intruder could have used. It is `medium`.
    """

    action: Literal["ignore", "learn", "phase", "explain", "allow", "lower", "doubt"]
    cause: str | None = None
    age: float | None = None
    """How many seconds before the access its cause came about, if that is known."""
    covers_siblings: bool = False
