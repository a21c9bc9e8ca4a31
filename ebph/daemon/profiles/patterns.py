"""Matching paths and workload names against the fnmatch patterns of `exclude` and `protect`."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable

from ebph.store.format import Executable


def _required_texts(pattern: str) -> list[str]:
    """Pieces of literal text that every match of a pattern contains, longest first."""
    return sorted(re.split(r"[*?]", pattern.partition("[")[0]), key=len, reverse=True)


class Patterns:
    """A list of patterns, compiled once.

    fnmatch never backtracks past a `*`, so a hostile path cannot make a match exponential. A list
    can have a thousand patterns, though, so substring tests first rule out most of them.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [
            (pattern, _required_texts(pattern), re.compile(fnmatch.translate(pattern)))
            for pattern in dict.fromkeys(patterns)
        ]
        self.matching = functools.lru_cache(256)(self._matching)
        """The first pattern that matches a path, or None. Each new file is looked up twice."""

    def _matching(self, path: str) -> str | None:
        for pattern, texts, expression in self._patterns:
            if texts[0] in path and all(text in path for text in texts) and expression.match(path):
                return pattern
        return None


@functools.lru_cache(8)
def compiled(patterns: tuple[str, ...]) -> Patterns:
    """Compile some patterns. The result is cached, so a worker thread can do this in advance."""
    return Patterns(patterns)


def matcher(*lists: Iterable[str]) -> Callable[[Executable], bool]:
    """A function that matches a file by its path as its processes or the host see it."""
    ready = [compiled(tuple(each)) for each in lists]
    return lambda file: any(
        patterns.matching(path) is not None
        for path in (file.path, file.location)
        if path
        for patterns in ready
    )


def is_listed(path: str, patterns: tuple[str, ...]) -> bool:
    """Whether a path matches any of the patterns."""
    return compiled(patterns).matching(path) is not None
