"""The replies to life-cycle commands, such as `normalize` and `lock`."""

from typing import NamedTuple, Self

from ebph.kernel.profiles import Profiles
from ebph.model.pairs import count_pairs
from ebph.model.profile import Status

REFUSALS = {
    "no_profile": ("has just been dropped", "See `ebph-ps -p`."),
    "locked": ("is locked", "Run `ebph-admin unlock` on it first."),
    "not_locked": ("is not locked", "Nothing was changed."),
    "never_normal": ("has never been normal", "To empty it, run `ebph-admin reset`."),
    "nothing_learnt": (
        "is locked and has learnt nothing since it became normal, so there is nothing to forget",
        "To remove earlier pairs, run `ebph-admin unlock` and then `ebph-admin reset`.",
    ),
}
"""For each refusal by the kernel side: what is wrong with the profile, and what to do."""


class Stage(NamedTuple):
    """A profile's status, and the number of pairs in its training and testing sets."""

    status: Status
    train: int
    test: int

    @classmethod
    def of(cls, profiles: Profiles, ref: int) -> Self:
        """The current stage of a profile in the kernel."""
        pairs = profiles.pairs(ref)
        return cls(profiles.state(ref).status, count_pairs(pairs.train), count_pairs(pairs.test))


def _pairs(count: int) -> str:
    return "1 pair" if count == 1 else f"{count} pairs"


def _remarks(command: str, before: Stage, after: Stage) -> list[str]:
    """Notes on a command's effects that the new status does not show."""
    remarks, recent = [], before.train - before.test
    if command == "sensitize" and recent > 0:
        remarks.append(f"it forgot {_pairs(recent)}")
    elif command == "sensitize":
        remarks.append("it had learnt nothing since it became normal, so nothing was forgotten")
    elif command == "normalize" and before.status is Status.NORMAL:
        added = f"{_pairs(recent)} joined" if recent > 0 else "nothing was added to"
        remarks.append(f"it already was, and {added} its testing set")
    elif command == "reset":
        remarks.append(f"it forgot {_pairs(before.train)}" if before.train else "it had no pairs")
    elif before.status is after.status:
        remarks.append("it already was, so nothing was changed")
    elif command == "lock" and before.status is Status.NORMAL and recent > 0:
        remarks.append(f"its testing set lacks the {_pairs(recent)} that it learnt while normal")
    if command == "sensitize" and not after.status.testing:
        remarks.append("its calls are not checked until it is normal again")
    if after.status.testing and not after.test:
        remarks.append("it has no pairs, so every call will be an anomaly")
    return remarks


def outcome(command: str, subject: str, before: Stage, after: Stage) -> str:
    """The message for a command that took the profile `subject` from one stage to another."""
    status = f"After {command}, {subject} is {after.status.value}"
    return "; ".join([status, *_remarks(command, before, after)])
