"""Patterns for programs and libraries. Only versions and generated names are folded."""

import re
from typing import NamedTuple

from ebph.model.baselines import shapes
from ebph.model.baselines.access import Access
from ebph.model.baselines.patterns import Patterns, Use, checksum

_LIBRARY_VERSION = re.compile(r"(?<=\.so)\.\{n\}$")


class Runnable(NamedTuple):
    """An allowed program as the kernel matches it: a whole path, or a pattern's fixed parts."""

    path: str
    is_whole: bool
    """If false, `path` is the pattern's text up to its first placeholder."""
    name: str = ""
    """The pattern's file name, if all its placeholders are in folder names."""


class Libraries(Patterns):
    """Paths of libraries, matched by shape."""

    def __init__(self) -> None:
        super().__init__()
        self._masks: set[str] = set()

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        path = shapes.escape(access.object)
        if use := self.uses.get(path):
            return use
        shape = self._shape(access.object)
        use = self.uses.get(shape)
        if use or not self._masks:
            return use
        others = shapes.spellings(path, shape, shapes.CODE_FOLD, self._masks)
        return next(filter(None, map(self.uses.get, others)), None)

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Add an entry that covers an access."""
        self.include(self._shape(access.object), Use(now, now, grants=grants))

    def parse(self, text: str) -> str:
        """Turn an operator's text into an entry. Raises ValueError if the text is invalid."""
        if not text.startswith(("/", "memfd:", "...")) or text.endswith("/"):
            raise ValueError("give the absolute path of a file")
        if "*" in text:
            raise ValueError("programs and libraries take no *; {n} stands for a version")
        return shapes.as_shape(text)

    def _shape(self, path: str) -> str:
        return _LIBRARY_VERSION.sub("", shapes.generated_shape(path))

    def _index(self, text: str) -> None:
        self._masks.update(shapes.masks_in(text))


class Programs(Libraries):
    """Paths of programs. A generated name is folded only after two of that shape have been run.

    The kernel matches a pattern only by its prefix and its file name, so an unnecessary placeholder
    would let a locked workload run every program in that folder.
    """

    def find(self, access: Access) -> Use | None:
        """The use of an entry that covers an access."""
        path, get = access.object, self.uses.get
        return (
            get(shapes.escape(path))
            or get(shapes.versioned_shape(path))
            or get(shapes.versioned_shape(path, with_suffixes=False))
            or super().find(access)
        )

    def learn(self, access: Access, now: float, grants: tuple[str, ...] = ()) -> None:
        """Add an entry that covers an access."""
        path = access.object
        text, general = shapes.versioned_shape(path), self._shape(path)
        if general != text and general in self.uses:
            text = general
        is_generated = general not in (text, shapes.versioned_shape(path, with_suffixes=False))
        samples = (checksum(general),) if is_generated else ()
        same_shape = (
            [it for it, use in self.uses.items() if use.samples == samples] if samples else []
        )
        if same_shape and same_shape != [text]:
            self._replace(same_shape, general, Use(now, now, grants=grants))
        else:
            self.put(text, Use(now, now, samples, grants))


def as_runnable(text: str) -> Runnable:
    """An entry for a program, as the kernel side can match it."""
    beginning, *rest = shapes.PLACEHOLDER.split(text, maxsplit=1)
    name = text.rpartition("/")[2]
    has_name = rest and not shapes.PLACEHOLDER.search(name)
    return Runnable(shapes.unescape(beginning), not rest, shapes.unescape(name) if has_name else "")
