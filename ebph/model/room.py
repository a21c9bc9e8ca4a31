"""Which profiles give way when their table is nearly full."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_ROOT = 0


class Tenant(NamedTuple):
    """A profile. One user's give way in the order in which these sort."""

    running: bool
    earned: bool
    """It has been normal, and no heir carries that on."""
    frozen: bool
    calls: int
    ref: int
    user: int
    exempt: bool
    """An operator has locked it, imported it or given it a response; or it has only just begun."""


def spare_room(max_profiles: int) -> int:
    """How many places are kept free for new programs, since the kernel side cannot make room."""
    return min(max_profiles // 16, 512)


def giving_way(tenants: Sequence[Tenant], wanted: int, max_profiles: int) -> list[int]:
    """The refs of up to `wanted` profiles to drop, each from the user who then has the most.

    One that is earned or running goes only while its user, not root, has over half of the table.
    """
    held = Counter(tenant.user for tenant in tenants)
    queues = defaultdict(list)
    for tenant in tenants:
        if not tenant.exempt:
            queues[tenant.user].append(tenant)
    for queue in queues.values():
        queue.sort(reverse=True)
    heaviest = [(-held[user], user) for user in queues]
    heapq.heapify(heaviest)
    chosen: list[int] = []
    while heaviest and len(chosen) < wanted:
        _, user = heapq.heappop(heaviest)
        tenant = queues[user].pop()
        if (tenant.running or tenant.earned) and (user == _ROOT or held[user] <= max_profiles // 2):
            continue
        chosen.append(tenant.ref)
        held[user] -= 1
        if queues[user]:
            heapq.heappush(heaviest, (-held[user], user))
    return chosen
