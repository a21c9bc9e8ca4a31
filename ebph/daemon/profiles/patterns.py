"""Matching executables against the patterns of `exclude` and `protect`."""

import fnmatch
import re
from collections.abc import Callable, Iterable

from ebph.store.format import Executable


def matcher(patterns: Iterable[str]) -> Callable[[Executable], bool]:
    """Tells whether a file matches a pattern, as its processes or as the daemon sees it."""
    match = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match
    return lambda file: any(match(path) for path in (file.path, file.location) if path)
