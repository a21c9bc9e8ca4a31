"""Matching executables against the patterns of `exclude` and `protect`.

They mean what they do to fnmatch. One regular expression for a thousand of them would take a
millisecond for each path, and far longer for a hostile one, so an index picks the few to try.
"""

import fnmatch
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ebph.store.format import Executable

_CLUE_LENGTH = 4
_PLAIN_TEXT = re.compile(r"[^*?[]+")


def _tokens(pattern: str) -> Iterator[str]:
    """A pattern as `*`, `?`, sets such as `[a-z]`, and plain text."""
    start, last_bracket = 0, pattern.rfind("]")
    while start < len(pattern):
        end = start + 1
        if plain := _PLAIN_TEXT.match(pattern, start):
            end = plain.end()
        elif pattern[start] == "[":
            first_member = end + pattern.startswith("!", end)  # which may itself be a ]
            if first_member < last_bracket:
                end = pattern.index("]", first_member + 1) + 1
        yield pattern[start:end]
        start = end


def _is_wild(token: str) -> bool:
    return token == "?" or (token[0] == "[" and token != "[")


def _expression(token: str) -> str:
    # Less the anchor that ends each of fnmatch's expressions.
    return fnmatch.translate(token)[:-2] if _is_wild(token) else re.escape(token)


@functools.lru_cache(2)  # a file's path and location are tried on each list in turn
def _clues(text: str) -> frozenset[str]:
    return frozenset([text[at : at + _CLUE_LENGTH] for at in range(len(text) - _CLUE_LENGTH + 1)])


class _Piece:
    """A part of a pattern that has no star, and so matches a fixed number of characters."""

    def __init__(self, tokens: list[str]) -> None:
        self.texts = [token for token in tokens if not _is_wild(token)]
        wildcards = len(tokens) - len(self.texts)
        self._text = "".join(self.texts)
        self.width = len(self._text) + wildcards
        self._search = re.compile("".join(map(_expression, tokens))).search if wildcards else None

    def find(self, path: str, start: int, end: int) -> int:
        """Where it first matches within a span of a path, or -1."""
        if not self._search:
            return path.find(self._text, start, end)
        if not all(text in path for text in self.texts):
            return -1
        match = self._search(path, start, end)
        return match.start() if match else -1


class _Pattern:
    """One pattern, as the pieces between its stars."""

    def __init__(self, text: str) -> None:
        groups: list[list[str]] = [[]]
        for token in _tokens(text):
            if token != "*":
                groups[-1].append(token)
            elif groups[-1] or len(groups) == 1:
                groups.append([])
        self.text = text
        self._pieces = [_Piece(group) for group in groups]
        self._width = sum(piece.width for piece in self._pieces)

    def clues(self) -> set[str]:
        """Runs of characters that every matching path has."""
        return {clue for piece in self._pieces for text in piece.texts for clue in _clues(text)}

    def matches(self, path: str) -> bool:
        """Whether it matches a whole path. The first place for each piece is always the best."""
        first, last = self._pieces[0], self._pieces[-1]
        if len(path) < self._width or (first is last and len(path) > self._width):
            return False
        start, end = first.width, len(path) - last.width
        if first.find(path, 0, start) < 0 or last.find(path, end, len(path)) < 0:
            return False
        for piece in self._pieces[1:-1]:
            if (found := piece.find(path, start, end)) < 0:
                return False
            start = found + piece.width
        return True


class Patterns:
    """A list of patterns, each filed under the one of its clues that the fewest others have."""

    def __init__(self, texts: Iterable[str]) -> None:
        patterns = [_Pattern(text) for text in dict.fromkeys(texts)]
        popularity: Counter[str] = Counter()
        for pattern in patterns:
            popularity.update(pattern.clues())
        self._by_clue: dict[str, list[_Pattern]] = {}
        for pattern in patterns:
            clue = min(sorted(pattern.clues()), key=popularity.__getitem__, default="")
            self._by_clue.setdefault(clue, []).append(pattern)
        self.matching = functools.lru_cache(256)(self._matching)
        """A pattern that matches a path, or None. Each of a burst of new files is asked twice."""

    def _matching(self, path: str) -> str | None:
        if not self._by_clue:
            return None
        for clue in sorted(self._by_clue.keys() & {"", *_clues(path)}):
            for pattern in self._by_clue[clue]:
                if pattern.matches(path):
                    return pattern.text
        return None


@functools.lru_cache(8)
def compiled(patterns: tuple[str, ...]) -> Patterns:
    """Some patterns, ready to match. The result is kept, so a thread can do this beforehand."""
    return Patterns(patterns)


def matcher(*lists: Iterable[str]) -> Callable[[Executable], bool]:
    """Tells whether a file matches a pattern, as its processes or as the daemon sees it."""
    ready = [compiled(tuple(each)) for each in lists]
    return lambda file: any(
        patterns.matching(path) is not None
        for path in (file.path, file.location)
        if path
        for patterns in ready
    )


def is_listed(path: str, patterns: tuple[str, ...]) -> bool:
    """Whether a path matches one of some patterns."""
    return compiled(patterns).matching(path) is not None
