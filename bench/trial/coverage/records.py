"""What the guest writes down, for the tables to be made of."""

from typing import Literal, TypedDict

Group = Literal["falco", "other", "legitimate"]


class Outcome(TypedDict):
    """What one deed of one subject raised above `low`. For a stand-in, only what names it."""

    group: Group
    name: str
    stage: str
    subject: str
    reasons: list[str]
    answer: str
    """`done`, `refused`, or why the deed failed."""
