"""A profile's state and file identity, shared by the kernel, store and daemon code."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, NamedTuple

from ebph.decoding import Count, Rule
from ebph.model.profile import Status

ProfileKey = Annotated[
    str,
    Rule(
        "a key", lambda it: it.isascii() and it.isdecimal() and len(it) <= 20 and int(it) < 1 << 64
    ),
]
"""A profile's key in JSON. It is a string, because many parsers round 64-bit numbers."""


class FileId(NamedTuple):
    """One version of one file. All zeros stands for every file that has no name."""

    inode: int = 0
    size: int = 0
    mtime: int = 0
    volume: int = 0
    device: int = 0
    generation: int = 0

    @property
    def st_dev(self) -> int:
        """The device as stat(2) numbers it; the kernel's own numbering differs."""
        major, minor = divmod(self.device, 1 << 20)
        return minor & 0xFF | major << 8 | minor >> 8 << 20

    @property
    def is_placeholder(self) -> bool:
        """Whether it is `NAMELESS` or an `awaited_file`. No real file has device 0."""
        return not self.device

    @property
    def is_awaited(self) -> bool:
        """Whether it is an `awaited_file`."""
        return self.is_placeholder and self != NAMELESS


NAMELESS = FileId()


def awaited_file(sha256: str) -> FileId:
    """The placeholder ID of an import whose file has not run yet."""
    return FileId(inode=int(sha256[:16], 16), volume=int(sha256[16:32], 16) | 1)


class Response(StrEnum):
    """How to respond to a profile's anomalies. DEFAULT follows the `response` setting."""

    DEFAULT = "default"
    OFF = "off"
    AUDIT = "audit"
    ENFORCE = "enforce"


@dataclass(frozen=True)
class State:
    """Status and counters. Times are wall-clock nanoseconds, and 0 for none."""

    status: Status = Status.TRAINING
    count: Count = 0
    train_count: Count = 0
    last_mod: Count = 0
    anomalies: Count = 0
    limit_progress: Count = 0
    execs: Count = 0
    due: Count = 0
    normal_at: Count = 0
    normal_count: Count = 0
    trigram_count: Count = 0
    response: Response = Response.DEFAULT

    @property
    def normal_time(self) -> float | None:
        """In seconds: when a frozen profile turns normal, or when a normal one did."""
        if self.status is Status.TRAINING:
            return None
        return round((self.due if self.status is Status.FROZEN else self.normal_at) / 1e9, 3)
