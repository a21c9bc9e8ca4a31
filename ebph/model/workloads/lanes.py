"""Queues that take turns, so that a flood in one neither delays nor displaces another."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Lanes(Generic[_Item]):
    """Holds `room` items. Past that only a lane with fewer than `modest` grows, to twice `room`."""

    def __init__(self, room: int, modest: int) -> None:
        self._room = room
        self._modest = modest
        self._lanes: OrderedDict[Hashable, deque[_Item]] = OrderedDict()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, lane: Hashable) -> bool:
        return lane in self._lanes

    def add(self, lane: Hashable, item: _Item) -> bool:
        """Put an item at the end of a lane, and say whether there was room."""
        is_modest = len(self._lanes.get(lane, ())) < self._modest
        if self._size >= self._room * (2 if is_modest else 1):
            return False
        self._lanes.setdefault(lane, deque()).append(item)
        self._size += 1
        return True

    def take(self) -> _Item:
        """Take the first item of the lane whose turn it is."""
        lane, items = self._lanes.popitem(last=False)
        if len(items) > 1:
            self._lanes[lane] = items
        self._size -= 1
        return items.popleft()

    def firsts(self) -> Iterator[_Item]:
        """The first item of each lane."""
        return (items[0] for items in self._lanes.values())
