"""Which of a recording's programs has a given profile. A recording names them only by path."""

import os
from collections.abc import Sequence

from ebph.replay.traces import is_program


def _is_same_file(path: str, other: str) -> bool:
    try:
        return os.path.samefile(path, other)
    except (OSError, ValueError):
        return False


def could_be(run_by: str, path: str) -> bool:
    """Whether a program that was run by some path may be the file at `path`.

    A recording has no working folders, so a relative path need only agree as far as it goes.
    """
    if run_by.startswith("/") and path.startswith("/"):
        return run_by == path or _is_same_file(run_by, path)
    names = (reversed(os.path.normpath(each).split("/")) for each in (run_by, path))
    return all(one in (other, "..") for one, other in zip(*names, strict=False))


class ProgramMatcher:
    """Compares the path in each exec with a profile's path, and with `other_names`."""

    def __init__(self, path: str, other_names: Sequence[str]) -> None:
        self._path = path
        self._other_names = other_names
        self._verdicts: dict[str, bool] = {}

    def matches(self, run_by: str) -> bool:
        """Whether the program that was run by a path has the profile."""
        if run_by not in self._verdicts:
            named = any(is_program(run_by, name) for name in self._other_names)
            self._verdicts[run_by] = named or could_be(run_by, self._path)
        return self._verdicts[run_by]

    def seen(self, *, matching: bool) -> list[str]:
        """The paths seen so far that matched, or those that did not."""
        return [path for path, verdict in self._verdicts.items() if path and verdict == matching]
