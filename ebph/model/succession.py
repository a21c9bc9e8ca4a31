"""Rules for the profile that a file starts from when it replaces another, or gets an import."""

import dataclasses
import re
from enum import Enum, auto

from ebph.model.merger import Learning, merge
from ebph.model.profile import Status
from ebph.model.state import FileId, State

MAX_ALIASES = 8
"""For one profile. Past this, its oldest alias is forgotten."""
# A Nix hash, a Git hash, or a number that is not part of a word.
_VERSION = re.compile(r"^[0-9a-z]{32}(?=-)|\b(?=[a-f]*\d)[0-9a-f]{7,}\b|\b[vr]?\d[\w.+~-]*")


class Correction(Enum):
    """What must be done to a new file's profile once its content is known."""

    NONE = auto()
    EMPTY = auto()
    COPY_PREDECESSOR = auto()


def inherits(on_replace: str, *, same_content: bool) -> bool:
    """Whether a file starts from the profile of the file that it replaces.

    The kernel side applies this rule at the first exec, so that the first call is checked. It has
    no hash, so it compares size and mtime instead.
    """
    return same_content or on_replace == "inherit"


def correction(
    on_replace: str, *, same_content: bool, copied: bool, guessed: bool = True
) -> Correction:
    """How to correct the kernel side's guess about a new file.

    `copied` says whether the kernel side let the file inherit a profile, and `guessed` whether it
    chose this predecessor.
    """
    if inherits(on_replace, same_content=same_content):
        return Correction.NONE if copied and guessed else Correction.COPY_PREDECESSOR
    return Correction.EMPTY if copied else Correction.NONE


def takes_over(
    on_replace: str, *, own: Status, theirs: Status, same_content: bool, same_program: bool
) -> bool:
    """Whether a file that already has a profile switches to that of the file it replaces.

    It switches only if it would then be checked more strictly. `same_program` is false if a link
    was repointed at a different program, such as a shell, whose profile is still needed for that
    program's other uses.
    """
    is_stricter = theirs.testing and own is not Status.LOCKED and own is not theirs
    related = same_content or same_program
    return is_stricter and related and inherits(on_replace, same_content=same_content)


def is_same_name(name: str, other: str) -> bool:
    """Whether two file names differ at most in a version, as python3.11 and python3.12 do."""
    return name.rstrip("0123456789.-") == other.rstrip("0123456789.-")


def folder_of_versions(path: str, other: str) -> str | None:
    """If two paths differ only by the version in one folder's name, that folder's parent."""
    names, others = path.split("/"), other.split("/")
    if len(names) != len(others) or names[-1] != others[-1]:
        return None
    differing = [index for index, name in enumerate(names) if name != others[index]]
    if len(differing) != 1:
        return None
    [index] = differing
    if _VERSION.sub("0", names[index]) != _VERSION.sub("0", others[index]):
        return None
    return "/".join(names[:index]) or "/"


def may_live_on(old: FileId, old_place: str | None, new: FileId, new_place: str | None) -> bool:
    """Whether a predecessor may still exist: its successor has another location and inode."""
    same_inode = (old.device, old.volume, old.inode) == (new.device, new.volume, new.inode)
    return old_place != new_place and not same_inode


def takes_imports(state: State) -> bool:
    """Whether `import` may add to a profile that exists. A locked one must be unlocked first."""
    return state.status is not Status.LOCKED


def with_import(own: Learning, imported: Learning) -> Learning:
    """A profile with an import added. It keeps its pairs, anomalies, response and any lock.

    The profile can be locked only if the import was waiting for its file, and that file inherited a
    locked profile.
    """
    state, pairs = merge([imported, own], max)
    status = Status.LOCKED if own[0].status is Status.LOCKED else state.status
    kept = dataclasses.replace(
        state, status=status, anomalies=own[0].anomalies, response=own[0].response
    )
    return kept, pairs


def awaiting_file(imported: State) -> State:
    """The state in which an import waits for a file with its content to run."""
    # With execs=1 it would expire within seconds, like a temporary file's profile.
    return dataclasses.replace(imported, anomalies=0, execs=2, response=State.response)
