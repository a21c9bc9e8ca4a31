"""The kernel side of recording: its ring, its caches, and what it is told to record."""

import ctypes
import mmap
import struct
from typing import Any, NamedTuple

from ebph.kernel.commands import Commands
from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS
from ebph.kernel.maps import Map, map_memory, possible_cpus, put_cgroup, u32, u64
from ebph.kernel.module import Module
from ebph.recording.signatures import SIGNATURES

_RING_BYTES = CONSTANTS["RING_BYTES"]
_CACHE, _RECORDING = STRUCTS["cache"], STRUCTS["recording"]
_ITEM = struct.Struct("I4x")
_BUSY = 1 << 31
_DEMAND_BIT = 1 << 31
_TRIES = 1000


class Progress(NamedTuple):
    """How a recording stands in the kernel."""

    until: int
    lost: int
    ending: str


def _progress(recording: Any) -> Progress:
    return Progress(recording.until, recording.lost, ENUMS["ending"][recording.ending])


class KernelRecorder:
    """Nothing here looks at a single record."""

    def __init__(self, module: Module, control: Any, commands: Commands) -> None:
        self._control = control
        self._commands = commands
        self._cgroups = module.maps["scope_cgroup"]
        self._evidence = Map(module.maps["recordings"], ctypes.sizeof(_RECORDING))
        self._demands = 0
        self.descriptor = ring = module.maps["record_ring"]
        self._consumed = memoryview(mmap.mmap(ring, mmap.PAGESIZE)).cast("Q")
        size = mmap.PAGESIZE + 2 * _RING_BYTES  # the kernel maps the data twice, so nothing wraps
        self._ring = mmap.mmap(ring, size, prot=mmap.PROT_READ, offset=mmap.PAGESIZE)
        self._produced = memoryview(self._ring).cast("Q")
        size, stride = 2 * possible_cpus() * ctypes.sizeof(_CACHE), ctypes.sizeof(_CACHE) // 4
        first = (_CACHE.chunk.offset + STRUCTS["chunk"].length.offset) // 4
        caches = memoryview(map_memory(module.maps["caches"], size))[:size]
        self._lengths = caches.cast("I")[first::stride]
        Map(module.maps["signatures"]).put_many(
            [u32(code) for code in SIGNATURES], [u64(each.packed) for each in SIGNATURES.values()]
        )

    def collect(self, *, thoroughly: bool = False) -> list[bytes]:
        """The chunks so far. A cache that is in use is left for later, unless `thoroughly`."""
        for index, length in enumerate(self._lengths.tolist()):
            for _ in range(bool(length) * (_TRIES if thoroughly else 2)):
                if self._commands.send("hand_over", index).result == "done":
                    break
        ring, position, produced, chunks = self._ring, self._consumed[0], self._produced[0], []
        while position < produced:
            at = mmap.PAGESIZE + position % _RING_BYTES + _ITEM.size
            [length] = _ITEM.unpack_from(ring, at - _ITEM.size)
            if length & _BUSY:
                break
            chunks.append(ring[at : at + length])
            position += _ITEM.size + length + -length % 8
        self._consumed[0] = position
        return chunks

    def evidence(self) -> dict[int, Progress]:
        """Every recording of evidence, by tag."""
        size = ctypes.sizeof(_RECORDING)
        return {
            tag: _progress(_RECORDING.from_buffer_copy(values, index * size))
            for keys, values in self._evidence.batches(4)
            for index, tag in enumerate(memoryview(keys).cast("I"))
        }

    def is_open(self, tag: int) -> bool:
        """Whether a recording of evidence has not been ended."""
        return self._evidence.get(u32(tag)) is not None

    def end_evidence(self, tag: int) -> None:
        """Its threads notice at their next call."""
        self._evidence.remove(u32(tag))

    def begin_session(self, scope: str, target: int | str, client: int, *, every_call: bool) -> int:
        """Begin the operator's recording, and return its tag. The target is a PID or a cgroup."""
        control = self._control
        if isinstance(target, str):
            put_cgroup(self._cgroups, 1, target)
        control.demand_scope = ENUMS["demand"].index(scope)
        control.demand_pid = 0 if isinstance(target, str) else target
        control.demand_client, control.every_call = client, every_call
        control.on_demand = _RECORDING(until=(1 << 63) - 1, room=1)
        self._demands += 1
        control.demand = tag = _DEMAND_BIT | self._demands
        return tag

    @property
    def session_client(self) -> int | None:
        """The PID that asked for the record session, or None if there is no session."""
        return int(self._control.demand_client) if self._control.demand else None

    def add_to_session(self, tid: int) -> None:
        """Record a thread, and its descendants from now on, in the session."""
        self._commands.send("demand", tid)

    @property
    def evidence_begun(self) -> int:
        """How many recordings of evidence the kernel side has begun."""
        return int(self._control.evidence_tags)

    @property
    def session_pid(self) -> int:
        """The process that the operator named while it lives, and then 0."""
        return int(self._control.demand_pid)

    def end_session(self) -> tuple[list[bytes], int]:
        """End it, and return the last chunks and how many records were lost after them."""
        self._control.on_demand.ending = ENUMS["ending"].index("time")
        chunks = self.collect(thoroughly=True)
        self._control.demand = self._control.demand_pid = 0
        Map(self._cgroups).remove(u32(1))
        return chunks, self._control.on_demand.lost
