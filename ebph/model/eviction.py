"""The one policy for a full table.

The lowest tier is evicted first. Within a tier, every user and every owner keeps its most valuable
item before any keeps a second, and so on. So a flood evicts its own items, even if one user spreads
it over many owners, or one owner over many users.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

from ebph.model.incident import Severity, rank

_Key = TypeVar("_Key")


class Item(NamedTuple):
    """One thing in a table."""

    user: Hashable
    owner: Hashable
    """The workload or the program that it belongs to."""
    tier: int = 0
    worth: Any = 0
    """Orders the items of one user and owner in a tier. The least is evicted first."""
    weight: int = 1
    """How much of the table it takes."""


def incident_item(user: Hashable, owner: Hashable, severity: Severity | None) -> Item:
    """The item for an incident, or for something that it holds. A closed one has no severity.

    `medium` and `high` share a tier, so that no flood of one erases another workload's other.
    """
    if severity is None:
        return Item(user, owner)
    return Item(user, owner, 1 if severity == "low" else 2, rank(severity))


def after_making_room(limit: int) -> int:
    """The size to shrink a full table to. Eviction scans it all, so it frees a sixteenth."""
    return limit - limit // 16


def to_evict(items: Mapping[_Key, Item], room: int) -> list[_Key]:
    """The items to evict, in order, so that the rest weigh at most `room`.

    Among equals, those that come first in `items` are evicted first.
    """
    excess = sum(item.weight for item in items.values()) - room
    if excess <= 0:
        return []
    keys, values = list(items), list(items.values())
    best_first = sorted(range(len(keys)), key=lambda at: values[at].worth)[::-1]

    def weight_so_far(group_of: Callable[[Item], Hashable]) -> list[int]:
        """For each item, its weight with that of the better ones in its group and tier."""
        totals, result = Counter[Hashable](), [0] * len(keys)
        for at in best_first:
            group = group_of(item := values[at]), item.tier
            result[at] = totals[group] = totals[group] + item.weight
        return result

    best_first.sort(key=weight_so_far(lambda item: item[:2]).__getitem__)
    of_user, of_owner = weight_so_far(lambda it: it.user), weight_so_far(lambda it: it.owner)
    best_first.sort(key=lambda at: (-values[at].tier, max(of_user[at], of_owner[at])))
    evicted = []
    while excess > 0 and best_first:
        evicted.append(keys[at := best_first.pop()])
        excess -= values[at].weight
    return evicted
