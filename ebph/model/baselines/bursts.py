"""Bursts: how many different files of data a workload touches in a few seconds.

The kernel side counts them, and tells of each level that a count reaches. A baseline keeps the
highest level of each sort as an entry of `privilege`, such as `remove 40 files`.
"""

import re
from typing import Literal, NamedTuple, cast, get_args

from ebph.model.baselines.access import Access, Kind

Sort = Literal["read", "rewrite", "remove", "rename"]
SORTS: tuple[Sort, ...] = get_args(Sort)
LEVELS = tuple(20 << level for level in range(10))
"""As in bpf/shared/access.h."""
LEAST_REPORTED: dict[Sort, int] = {"read": 160, "rewrite": 80, "remove": 80, "rename": 80}
HEADROOM = 4
"""An entry also covers the levels up to this many times its own."""
WINDOW_SECONDS = 9
_TEXT = re.compile(rf"({'|'.join(SORTS)}) (\d{{1,9}}) files")


class Burst(NamedTuple):
    """A level that one sort of burst has reached."""

    sort: Sort
    files: int

    @property
    def kind(self) -> Kind:
        """The kind of the accesses that it counts."""
        return "read" if self.sort == "read" else "write"

    @property
    def access(self) -> Access:
        """The access that stands for it in a baseline and in an incident."""
        return Access("privilege", f"{self.sort} {self.files} files")


def burst_in(text: str) -> Burst | None:
    """The burst that an object or an entry of `privilege` stands for, if any."""
    found = _TEXT.fullmatch(text)
    return Burst(cast(Sort, found[1]), int(found[2])) if found else None
