"""Patterns for files that are read or written.

An entry is the shape of a path, or a wildcard. For a folder F, `F/*.ext` covers its files with that
extension, `F/*` those with no extension, and `F/**/*.ext` those at any depth. A final `/` means
folders. `F/**` covers everything beneath F; an operator can add it, but it is never learnt. An
entry ends in a tag for its guard, unless the guard is public.
"""

import re
from bisect import bisect_left, insort
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile

from ebph.model.baselines import shapes
from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns import MANY, Patterns, Use, checksum, folders
from ebph.model.baselines.places import KEY_FOLDERS, File, Guard, extension_of

_TAGS = ("", " {private}", " {guarded}")
WILDCARD_TAGS = (_TAGS[:2], _TAGS[1:2], ())
"""The tags of the wildcards that can cover a file, indexed by the file's guard."""
_FOLDERS = "/"
"""Used in place of an extension for folders."""
_MANY_MADE = 4
"""A workload that creates more folders than this in one place gets a wildcard for folders there.

A wildcard for the files in those folders also needs files in more than this many of them.
"""
_WRITTEN_WILDCARD = re.compile(r"[^*]*(?:/\*\*|(?:/\*\*)?/\*(?:/|\.[^*./]*)?)")


def untagged(text: str) -> tuple[str, str]:
    """An entry's shape or wildcard, and its tag."""
    for tag in _TAGS[1:]:
        if text.endswith(tag):
            return text.removesuffix(tag), tag
    return text, ""


def _split(shape: str) -> tuple[str, str, str]:
    """The folder, name and extension of a shape. A folder's name keeps its final slash."""
    cut = shape.rfind("/", 0, len(shape) - 1)
    folder, name = shape[: max(cut, 0)], shape[cut + 1 :]
    if name.endswith(_FOLDERS):
        return folder, name, _FOLDERS
    return folder, name, name[1:] if name.startswith("*.") else extension_of(name)


def guard_of(file: File) -> Guard:
    """The guard to match a file by. Writes ignore read permission, which log rotation changes."""
    is_private_write = file.guard is Guard.PRIVATE and file.access.kind == "write"
    return Guard.PUBLIC if is_private_write else file.guard


def plain_name(file: File) -> str:
    """A file's escaped name, as it was before any rotation."""
    name = shapes.escape(file.name)
    return name if file.is_folder else shapes.without_rotation(name)


def _fold_for(file: File) -> shapes.Fold | None:
    if file.guard is not Guard.STRICT:
        return shapes.data_fold(file.folder)
    if file.grants_persistence():
        return None
    return shapes.fold_ids if file.has_secret_name() else shapes.data_fold(file.folder)


def _shape(file: File) -> str:
    fold = _fold_for(file)
    name = shapes.escape(file.name)
    if fold:
        name = shapes.shape_within(file.folder, plain_name(file), fold)
    return f"{shapes.folder_shape(file.folder)}/{name}"


def _is_chance_fit(file: File, shape: str, use: Use) -> bool:
    """Whether a name made of words fits a mask that was learnt from only one name.

    Such a mask may be a mistake, so the match is rejected. The cost is that about 1 random name in
    50 is reported until a second name confirms the mask, or 1 in 200 for a random extension.
    """
    mask = shape.rpartition("/")[2]
    if len(use.samples) != 1 or not shapes.MASK.search(mask):
        return False
    is_own_shape = mask == _shape(file).rpartition("/")[2]
    fold = shapes.data_fold(file.folder)
    return not is_own_shape and shapes.masks_words(mask, plain_name(file), fold)


def _with_homes_named(shape: str, file: File) -> str:
    """A shape with home folders left unfolded, so that one user's key does not cover another's."""
    parts, names = shape.split("/"), shapes.escape(file.access.object).split("/")
    for place in range(1, len(names) - 1):
        if names[place - 1] == "home" or names[place + 1] in KEY_FOLDERS:
            parts[place] = names[place]
    return "/".join(parts)


class Files(Patterns):
    """Shapes of paths. When many are similar, a wildcard replaces them."""

    def __init__(self, *, writes: bool) -> None:
        super().__init__()
        self._writes = writes
        self._masks: set[str] = set()
        self._has_had_trees = False
        """Whether any entry was for everything beneath a folder."""
        self._sorted: dict[str, list[str]] = {}
        """The entries that a wildcard could replace, by extension and tag."""

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        file = File(access)
        return self.find_wildcard(file) or self.find_shape(file)

    def find_wildcard(self, file: File) -> Use | None:
        """The use of a wildcard entry that covers a file by its folder and extension."""
        if not self.uses:
            return None
        extension = _FOLDERS if file.is_folder else shapes.escape(file.extension)
        return self._wildcard(shapes.folder_shape(file.folder), extension, guard_of(file))

    def find_shape(self, file: File) -> Use | None:
        """The use of an entry that covers a file by its name."""
        if not self.uses:
            return None
        guard, path = guard_of(file), shapes.escape(file.access.object)
        ends = (_FOLDERS,) if file.is_folder else ("", _FOLDERS) if file.may_be_folder() else ("",)
        for end in (*ends, ""):
            for tag in _TAGS:
                if use := self.uses.get(path + end + tag):
                    return use
        for shape in self._shapes(file):
            for end in ends:
                use = self._covering(shape + end, guard)
                if use and not _is_chance_fit(file, shape, use):
                    return use
        return self._everything(file.folder, guard) if self._has_had_trees else None

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Add an entry that covers an access."""
        file = File(access)
        shape = self._learnt_shape(file)
        name = _split(shape)[1]
        varies = file.guard is not Guard.STRICT and shapes.PLACEHOLDER.search(name)
        samples = (checksum(plain_name(file)),) if varies else ()
        self.include(shape + _TAGS[file.guard], Use(now, now, samples, grants))

    def _learnt_shape(self, file: File) -> str:
        """The shape to learn for a file. A folder name that fits a known mask gets that mask.

        Otherwise every random folder name that looks like a word would add entries. This is the
        only place where the order of learning matters.
        """
        end = _FOLDERS if file.is_folder else ""
        usual, *others = self._shapes(file)
        folder, _, name = usual.rpartition("/")
        for shape in others:
            masked = shape.rpartition("/")[0]
            if masked != folder and self._covering(shape + end, file.guard):
                return f"{masked}/{name}{end}"
        return usual + end

    @staticmethod
    def exact_entry(path: str) -> str:
        """The entry that covers exactly one path, whatever the file's mode and owner."""
        return shapes.escape(path) + _TAGS[Guard.STRICT]

    def include(self, text: str, use: Use) -> None:
        """Add an entry, and any wildcard that it completes."""
        shape, tag = untagged(text)
        folder, name, extension = _split(shape)
        if tag == _TAGS[Guard.STRICT] or name == "**":
            self.put(text, use)
            return
        ending = extension + tag
        is_deep = folder.endswith("/**")
        folder = folder.removesuffix("/**")
        # An entry that only a bucket wildcard covers is kept, as it counts towards a wider one.
        wider = [f"{above}/**/*{ending}" for above in folders.upwards(folder)]
        for wildcard in wider if is_deep else (f"{folder}/*{ending}", *wider):
            if wildcard in self.uses:
                self.put(wildcard, Use(use.first, use.last, grants=use.grants))
                return
        if name.startswith("*"):
            self._widen(folder, ending, use, deep=is_deep)
        else:
            self.put(text, use)
            self._fold_names(folder, name, ending, use)
        self._fold_folders(folder, ending, use)

    def includes(self, text: str) -> bool:
        """Whether this set covers everything that a given read entry covers."""
        shape, tag = untagged(text)
        return bool(self._covering(shape, Guard(_TAGS.index(tag)))) and tag != _TAGS[Guard.STRICT]

    def with_extension(self, extension: str) -> Iterator[str]:
        """The entries for files with an extension, apart from guarded ones."""
        for tag in _TAGS[: Guard.STRICT]:
            yield from self._sorted.get(shapes.escape(extension) + tag, ())

    def parse(self, text: str) -> str:
        """Turn an operator's text into an entry. Raises ValueError if the text is invalid."""
        path, tag = untagged(text)
        if not path.startswith(("/", "memfd:", "...")):
            raise ValueError("give an absolute path")
        if "//" in path or "/../" in f"{path}/" or "/./" in f"{path}/":
            raise ValueError("give a path without //, . or .. in it")
        shape = shapes.as_shape(path)
        if "*" not in path:
            return shape + (tag if shapes.PLACEHOLDER.search(shape) else _TAGS[Guard.STRICT])
        if not _WRITTEN_WILDCARD.fullmatch(path):
            raise ValueError("a pattern ends in /*.EXT, /*, /**/*.EXT, /**/* or /**")
        example = File(Access("read", path.replace("/**", "/x/x").replace("*", "x")))
        if tag == _TAGS[Guard.STRICT] or example.guard is Guard.STRICT:
            raise ValueError("no pattern covers a secret or a place of persistence; name each file")
        folder, star, rest = shape.partition("/*")
        if shape == path and "{" not in folder and rest != "*":
            folder = shapes.folder_shape(folder)
        return folder + star + rest + tag

    def shown(self, text: str) -> str:
        """An entry as it is displayed. An exact path needs no tag, as it matches at any guard."""
        shape = untagged(text)[0]
        return text if "*" in shape or shapes.PLACEHOLDER.search(shape) else shape

    def is_redundant(self, text: str) -> bool:
        """Whether an entry is for a bucket or a random name that a pattern already covers."""
        shape, tag = untagged(text)
        if tag == _TAGS[Guard.STRICT]:
            return False
        if self._is_covered_as_bucket(shape, tag):
            return True
        if not self._masks or "*" in shape:
            return False
        others = shapes.spellings(shape, shape, shapes.data_fold(shape), self._masks)
        return any(self._covering(other, Guard(_TAGS.index(tag))) for other in others)

    def _is_covered_as_bucket(self, shape: str, tag: str) -> bool:
        folder, name, extension = _split(shape)
        roots = set(folders.roots(folder)).difference(folders.upwards(folder))
        texts = [f"{root}/**/*{extension}{tag}" for root in roots if name != "**"]
        if extension == _FOLDERS and folders.BUCKET.fullmatch(name[:-1]):
            texts.append(f"{folders.like_its_siblings(shape[:-1])}/")
        return any(text in self.uses for text in texts)

    def _shapes(self, file: File) -> Iterator[str]:
        shape = _shape(file)
        if file.guard is Guard.STRICT and (narrower := _with_homes_named(shape, file)) != shape:
            yield narrower
        yield shape
        if not (fold := _fold_for(file)):
            return
        name, plain = shapes.escape(file.name), plain_name(file)
        if name != plain:  # what looks like a rotation may be a generated number
            yield f"{shape.rpartition('/')[0]}/{shapes.shape_within(file.folder, name, fold)}"
        if self._masks:
            path = f"{shapes.escape(file.folder)}/{plain}"
            yield from shapes.spellings(path, shape, fold, self._masks)

    def _covering(self, shape: str, guard: Guard) -> Use | None:
        for tag in _TAGS[guard:]:
            if use := self.uses.get(shape + tag):
                return use
        folder, _, extension = _split(shape)
        is_folder = extension == _FOLDERS and guard is not Guard.STRICT
        alike = folders.like_its_siblings(shape[:-1]) if is_folder else None
        if alike and (use := self.uses.get(f"{alike}/")):
            return use
        return self._wildcard(folder, extension, guard)

    def _wildcard(self, folder: str, extension: str, guard: Guard) -> Use | None:
        get = self.uses.get
        for tag in WILDCARD_TAGS[guard]:
            ending = extension + tag
            if ending not in self._sorted:
                continue
            if use := get(f"{folder}/*{ending}"):
                return use
            for above in folders.roots(folder):
                if use := get(f"{above}/**/*{ending}"):
                    return use
        return None

    def _everything(self, folder: str, guard: Guard) -> Use | None:
        above_it = (
            *folders.upwards(shapes.escape(folder)),
            *folders.upwards(shapes.folder_shape(folder)),
        )
        texts = (f"{above}/**{tag}" for tag in WILDCARD_TAGS[guard] for above in above_it)
        return next(filter(None, map(self.uses.get, texts)), None)

    def _beneath(self, folder: str, ending: str) -> list[str]:
        """The entries at any depth in a folder, without the entry for the folder itself."""
        texts, prefix = self._sorted.get(ending, []), f"{folder}/"
        rest = texts[bisect_left(texts, prefix) :]
        alike = takewhile(lambda text: text.startswith(prefix), rest)
        return [text for text in alike if untagged(text)[0] != prefix]

    def _contents(self, folder: str, ending: str) -> tuple[list[str], int]:
        """The entries directly in a folder, and how many of its subfolders have entries."""
        texts, prefix = self._sorted.get(ending, []), f"{folder}/"
        direct, children = [], 0
        at = bisect_left(texts, prefix)
        while at < len(texts) and (text := texts[at]).startswith(prefix):
            slash = text.find("/", len(prefix), len(text) - 1)
            if slash < 0:
                direct.append(text)
                at += 1
            else:
                children += 1
                at = bisect_left(texts, f"{text[:slash]}0", at)  # 0 comes right after the slash
        return [text for text in direct if untagged(text)[0] != prefix], children

    def _fold_names(self, folder: str, name: str, ending: str, use: Use) -> None:
        texts = self._contents(folder, ending)[0]
        is_own = not folders.is_system(folder)
        # A wildcard with a masked extension would cover less: it skips extensions that are words.
        by_name = is_own and not shapes.MASK.search(ending)
        count = sum(len(self.uses[text].samples) or 1 for text in texts) if by_name else len(texts)
        if self._writes and ending == _FOLDERS and is_own:
            if count > _MANY_MADE:
                self._widen(folder, ending, use, deep=True)
            elif folders.SURE_BUCKET.fullmatch(name):
                self.include(f"{folder}/{shapes.NUMBER}/", Use(use.first, use.last))
            elif folders.GENERATED.fullmatch(name[:-1]):
                self._fold_again(folder)
        elif count > MANY:
            self._widen(folder, ending, use, deep=False)

    def _fold_folders(self, folder: str, ending: str, use: Use) -> None:
        """Add the `**` wildcards that a new entry in a folder completes.

        A wildcard spans subfolders of any name only if several of them have had such files. If the
        workload created a folder with a generated name, the wildcard spans only similar names.
        """
        for above in reversed(list(folders.upwards(folder))):
            if folders.is_system(above):
                continue
            alike = folders.like_its_siblings(above) if self._writes else None
            if alike and self._covering(f"{alike}/", Guard.PUBLIC):
                self.include(f"{alike}/**/*{ending}", Use(use.first, use.last))
            children = self._contents(above, ending)[1] if above != folder else 0
            if children > MANY or (children > _MANY_MADE and self._makes_folders_in(above)):
                self._widen(above, ending, use, deep=True)
                return

    def _makes_folders_in(self, folder: str) -> bool:
        return self._writes and bool(self._wildcard(folder, _FOLDERS, Guard.PUBLIC))

    def _fold_again(self, folder: str) -> None:
        """Check a folder's entries for new wildcards, once the workload creates folders there."""
        for ending in list(self._sorted):
            firsts = {_split(untagged(it)[0])[0]: it for it in self._beneath(folder, ending)}
            for its_folder, text in firsts.items():
                if use := self.uses.get(text):
                    self._fold_folders(its_folder.removesuffix("/**"), ending, use)

    def _widen(self, folder: str, ending: str, use: Use, *, deep: bool) -> None:
        texts = self._beneath(folder, ending) if deep else self._contents(folder, ending)[0]
        wildcard = f"{folder}/**/*{ending}" if deep else f"{folder}/*{ending}"
        self._replace(texts, wildcard, Use(use.first, use.last))
        if deep and self._writes and ending == _FOLDERS and not folders.is_system(folder):
            self._fold_again(folder)

    def _index(self, text: str) -> None:
        shape = untagged(text)[0]
        self._masks.update(shapes.masks_in(shape))
        self._has_had_trees |= shape.endswith("/**")
        if (ending := _ending(text)) is not None:
            insort(self._sorted.setdefault(_interned(ending), []), text)

    def _unindex(self, text: str) -> None:
        if (ending := _ending(text)) is not None:
            texts = self._sorted[ending]
            del texts[bisect_left(texts, text)]
            if not texts:
                del self._sorted[ending]


@lru_cache(maxsize=1024)
def _interned(text: str) -> str:
    """Return a shared copy of a string that many baselines hold, to save memory."""
    return text


def _ending(text: str) -> str | None:
    """The extension and tag of an entry, if a wildcard could replace it."""
    shape, tag = untagged(text)
    _, name, extension = _split(shape)
    return None if tag == _TAGS[Guard.STRICT] or name == "**" else extension + tag
