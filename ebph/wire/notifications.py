"""What the daemon and ebph-notify tell each other. This may change in any release.

ebph-notify names its receivers in the command `outbox`. From then on the daemon sends `News`, first
of all that is still undelivered, and ebph-notify sends a `Receipt` for what it has delivered.
"""

from typing import Annotated, NotRequired, TypedDict

from ebph.decoding import Count, Seconds, length
from ebph.model.incident import Severity
from ebph.wire.replies import Incident, NamedAccess

MAX_RECEIVERS = 32
KEYS_IN_A_RECEIPT = 1000
"""So that a receipt is no longer than a request may be."""

Receivers = Annotated[
    dict[Annotated[str, length(1, 64, "characters")], Severity],
    length(0, MAX_RECEIVERS, "receivers"),
]
"""The lowest severity that each receiver gets, by a key that does not reveal its URL."""


class Announcement(TypedDict):
    """An incident as it stood when it opened or got worse. Its secrets are masked."""

    key: str
    is_update: bool
    time: Seconds
    incident: Incident
    added: NotRequired[list[NamedAccess]]
    """For an update: the accesses since the last announcement, the latest first."""


class Progress(TypedDict):
    """What the daemon stores for a receiver. Each number only ever rises."""

    dropped: Count
    """How many of its announcements did not fit in the outbox."""
    dropped_told: Count
    """How many of those a digest has told it of."""
    reported: Seconds
    """When it last got the weekly report, or else when it was added."""


class Following(TypedDict):
    """The result of `outbox`."""

    progress: dict[str, Progress]


class News(TypedDict, total=False):
    """An announcement and the receivers that wait for it; or the keys of dropped ones."""

    announcement: Announcement
    to: list[str]
    dropped: list[str]
    progress: dict[str, Progress]


class Receipt(TypedDict, total=False):
    """What one receiver has got; or every problem that ebph-notify has now."""

    receiver: str
    delivered: list[str]
    progress: Progress
    problems: list[str]


def furthest(one: Progress, other: Progress) -> Progress:
    """Merge what the daemon and ebph-notify each know of a receiver."""
    return {
        "dropped": max(one["dropped"], other["dropped"]),
        "dropped_told": max(one["dropped_told"], other["dropped_told"]),
        "reported": max(one["reported"], other["reported"]),
    }
