"""Which learning a file starts from when it takes another's place, or is given an import."""

import dataclasses
from enum import Enum, auto

from ebph.model.merge import Learning, merge
from ebph.model.profile import Status
from ebph.model.state import State


class Correction(Enum):
    """What must be done to a new file's profile once its content is known."""

    NONE = auto()
    EMPTY = auto()
    COPY_PREDECESSOR = auto()


def inherits(on_replace: str, *, same_content: bool) -> bool:
    """Whether a file starts from the profile of the one that had its place before.

    The kernel side applies this rule at the first exec, with size and mtime standing in for the
    content, so that the first call is checked.
    """
    return same_content or on_replace == "inherit"


def correction(on_replace: str, *, same_content: bool, copied: bool) -> Correction:
    """Put the kernel side's guess right. `copied` says whether it let the file inherit."""
    if inherits(on_replace, same_content=same_content):
        return Correction.NONE if copied else Correction.COPY_PREDECESSOR
    return Correction.EMPTY if copied else Correction.NONE


def takes_imports(state: State) -> bool:
    """Whether `import` may add to a profile that exists. A locked one must be unlocked first."""
    return state.status is not Status.LOCKED


def with_import(own: Learning, imported: Learning) -> Learning:
    """A profile with an import added. It keeps its pairs, anomalies, response and any lock.

    A lock is met only by an import that waited for its file, which has since inherited that lock.
    """
    state, pairs = merge([imported, own], max)
    status = Status.LOCKED if own[0].status is Status.LOCKED else state.status
    kept = dataclasses.replace(
        state, status=status, anomalies=own[0].anomalies, response=own[0].response
    )
    return kept, pairs


def awaiting_file(imported: State) -> State:
    """The state in which an import waits for a file with its content to run."""
    # With a single exec it would expire at once, like a temporary file's profile.
    return dataclasses.replace(imported, anomalies=0, execs=2, response=State.response)
