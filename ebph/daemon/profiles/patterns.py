"""Matching paths and workload names against the fnmatch patterns of `exclude` and `protect`."""

import fnmatch
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable

from ebph.store.format import Executable

_GRAM_LENGTH = 4


def _ngrams(text: str) -> set[str]:
    return {text[at : at + _GRAM_LENGTH] for at in range(len(text) - _GRAM_LENGTH + 1)}


class _Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        self._expression = re.compile(fnmatch.translate(text))
        self._literals = re.split(r"[*?]", text.partition("[")[0])
        self.ngrams = set().union(*map(_ngrams, self._literals))
        """Every path that matches contains all of these."""

    def matches(self, path: str) -> bool:
        return all(it in path for it in self._literals) and bool(self._expression.match(path))


class Patterns:
    """A list of patterns, compiled once.

    fnmatch never backtracks past a `*`, so a hostile path cannot make a match exponential. A list
    can have a thousand patterns, though, so each is tried only on paths with its rarest n-gram.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        patterns = [_Pattern(text) for text in dict.fromkeys(texts)]
        uses = Counter(ngram for pattern in patterns for ngram in pattern.ngrams)
        self._by_ngram: dict[str, list[_Pattern]] = {}
        for pattern in patterns:
            rarest = min(sorted(pattern.ngrams), key=uses.__getitem__, default="")
            self._by_ngram.setdefault(rarest, []).append(pattern)
        self.matching = functools.lru_cache(256)(self._matching)
        """A pattern that matches a path, or None. Each new file is looked up twice."""

    def _matching(self, path: str) -> str | None:
        if not self._by_ngram:
            return None
        shared = self._by_ngram.keys() & {"", *_ngrams(path)}  # "" has the patterns with no n-gram
        candidates = (pattern for ngram in sorted(shared) for pattern in self._by_ngram[ngram])
        return next((pattern.text for pattern in candidates if pattern.matches(path)), None)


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
