"""Queues that take turns, so that a flood in one neither delays nor displaces another."""

import struct
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

_Note = TypeVar("_Note")
_LENGTH = struct.Struct("I")


class _Lane(Generic[_Note]):
    """Records, end to end in one block, and a note for each. Equal notes in a row are shared.

    As separate objects they would be mixed with longer-lived ones, and their memory never freed.
    """

    def __init__(self) -> None:
        self._block = bytearray()
        self._notes: deque[_Note] = deque()

    def __len__(self) -> int:
        return len(self._notes)

    def append(self, record: bytes, note: _Note) -> None:
        self._block += _LENGTH.pack(len(record)) + record
        self._notes.append(self._notes[-1] if self._notes and self._notes[-1] == note else note)

    def first(self) -> bytes:
        [length] = _LENGTH.unpack_from(self._block)
        return bytes(self._block[_LENGTH.size : _LENGTH.size + length])

    def pop_first(self) -> tuple[bytes, _Note]:
        record = self.first()
        del self._block[: _LENGTH.size + len(record)]
        return record, self._notes.popleft()


class Lanes(Generic[_Note]):
    """Holds `room` records. Past that, only lanes shorter than `modest` grow, to twice `room`."""

    def __init__(self, room: int, modest: int) -> None:
        self._room = room
        self._modest = modest
        self._lanes: OrderedDict[Hashable, _Lane[_Note]] = OrderedDict()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, name: Hashable) -> bool:
        return name in self._lanes

    def add(self, name: Hashable, record: bytes, note: _Note) -> bool:
        """Put a record and a note on it at the end of a lane, and say whether there was room."""
        is_modest = len(self._lanes.get(name, ())) < self._modest
        if self._size >= self._room * (2 if is_modest else 1):
            return False
        if name not in self._lanes:
            self._lanes[name] = _Lane()
        self._lanes[name].append(record, note)
        self._size += 1
        return True

    def take(self) -> tuple[bytes, _Note]:
        """Take the first record of the lane whose turn it is, with its note."""
        name, lane = self._lanes.popitem(last=False)
        if len(lane) > 1:
            self._lanes[name] = lane
        self._size -= 1
        return lane.pop_first()

    def firsts(self) -> Iterator[bytes]:
        """The first record of each lane."""
        return (lane.first() for lane in self._lanes.values())
