"""The results of the socket's commands about what the response acts on."""

from typing import Literal, TypedDict


class Responding(TypedDict):
    """A profile or a baseline that is enforced, or has a response of its own."""

    kind: Literal["program", "workload"]
    name: str
    key: str | None
    """The profile's key, for a program."""
    own_response: str
    response: str
    """What is in force: `off`, `audit`, `enforce` or `protected`."""
    is_ready: bool
    """Whether it is a checked profile or a locked baseline, so that a response can apply."""
    is_enforced: bool
    """Whether it is ready, its response is `enforce`, and monitoring is on."""
    warnings: list[str]
    """As in a `Rehearsal`."""


class Rehearsal(TypedDict):
    """Warnings about the enforcement that a command would begin."""

    warnings: list[str]
    """Sentences on what has not been rehearsed, and what would have been held or refused lately."""
