"""BPF maps by descriptor, with keys and values as bytes."""

import ctypes
import errno
import functools
import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

from ebph.kernel.loader.abi import MapCreateOptions, MapInfo
from ebph.kernel.loader.toolchain import CType, bcc, checked, native

_BATCH = 2048


class MapSpec(NamedTuple):
    """The type, sizes and flags of a map."""

    kind: int
    key_size: int
    value_size: int
    entries: int
    flags: int


@functools.cache
def _function(name: str, pointers: int, *rest: CType) -> Callable[..., int]:
    """A function of libbpf that takes an int, then some pointers, then `rest`."""
    arguments = ctypes.c_int, *[ctypes.c_void_p] * pointers, *rest
    return native(name, ctypes.c_int, *arguments, keep_gil=True)


@contextmanager
def _real_time_priority() -> Iterator[None]:
    """Give this thread the lowest real-time priority for the block, if that is permitted."""
    policy, raised = os.sched_getscheduler(0), False
    if policy == os.SCHED_OTHER:
        with suppress(PermissionError):  # then any call that is skipped is counted
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
            raised = True
    try:
        yield
    finally:
        if raised:
            os.sched_setscheduler(0, policy, os.sched_param(0))


def u32(value: int) -> bytes:
    """A 32-bit integer as a key or a value."""
    return value.to_bytes(4, "little")


def u64(value: int) -> bytes:
    """A 64-bit integer as a key or a value."""
    return value.to_bytes(8, "little")


@functools.cache
def possible_cpus() -> int:
    """How many copies a per-CPU value has."""
    return len(bcc().utils.get_possible_cpus())


class Map:
    """One map. `value_size` covers every CPU's copy where there are several.

    Set `avoid_preemption` where calls go through perf events: the kernel skips those for as long as
    a task waits for its CPU in the middle of a map operation. See bpf/hooks/preemption.c.
    """

    def __init__(self, fd: int, value_size: int, *, avoid_preemption: bool = False) -> None:
        self.fd = fd
        self.avoid_preemption = avoid_preemption
        self._value_size = value_size

    def _operate(self, function: Callable[..., int], *arguments: object) -> int:
        with _real_time_priority() if self.avoid_preemption else nullcontext():
            return function(self.fd, *arguments)

    def get(self, key: bytes) -> bytes | None:
        """The value at `key`."""
        value = ctypes.create_string_buffer(self._value_size)
        return None if self._operate(_function("bpf_map_lookup_elem", 2), key, value) else value.raw

    def get_number(self, key: bytes) -> int:
        """The integer at `key`, or 0."""
        return int.from_bytes(self.get(key) or b"", "little")

    def put(self, key: bytes | None, value: bytes) -> None:
        """Set the value at `key`; a queue takes None."""
        checked(self._operate(_function("bpf_map_update_elem", 2, ctypes.c_uint64), key, value, 0))

    def put_many(self, keys: list[bytes], values: list[bytes]) -> None:
        """Set many values in one system call."""
        count = ctypes.c_uint32(len(keys))
        update = _function("bpf_map_update_batch", 4)
        checked(self._operate(update, b"".join(keys), b"".join(values), ctypes.byref(count), None))

    def pop(self) -> bytes | None:
        """The oldest value of a queue."""
        value = ctypes.create_string_buffer(self._value_size)
        failed = self._operate(_function("bpf_map_lookup_and_delete_elem", 2), None, value)
        return None if failed else value.raw

    def remove(self, key: bytes) -> None:
        """Remove `key`, if it is present."""
        self._operate(_function("bpf_map_delete_elem", 1), key)

    def batches(self, key_size: int) -> Iterator[tuple[bytes, bytes]]:
        """Read a whole hash map in batches. Each batch is its packed keys and its packed values."""
        keys = ctypes.create_string_buffer(_BATCH * key_size)
        values = ctypes.create_string_buffer(_BATCH * self._value_size)
        position, start, last = ctypes.c_uint64(), None, False
        while not last:
            count = ctypes.c_uint32(_BATCH)
            arguments = start, ctypes.byref(position), keys, values, ctypes.byref(count), None
            result = self._operate(_function("bpf_map_lookup_batch", 6), *arguments)
            last = result < 0 and ctypes.get_errno() == errno.ENOENT
            if not last:
                checked(result)
            start = ctypes.byref(position)
            yield (
                ctypes.string_at(keys, count.value * key_size),
                ctypes.string_at(values, count.value * self._value_size),
            )

    def by_number(self) -> dict[int, bytes]:
        """The whole of a hash map whose keys are 32-bit integers."""
        size = self._value_size
        return {
            key: values[index * size : (index + 1) * size]
            for keys, values in self.batches(4)
            for index, key in enumerate(memoryview(keys).cast("I"))
        }

    def put_cgroup(self, folder: str) -> None:
        """Make a cgroup the only element of an array of cgroups."""
        directory = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self.put(u32(0), u32(directory))
        finally:
            os.close(directory)


def spec_of(fd: int) -> MapSpec:
    """The MapSpec of the map behind a descriptor."""
    info, size = MapInfo(), ctypes.c_uint32(ctypes.sizeof(MapInfo))
    checked(_function("bpf_obj_get_info_by_fd", 2)(fd, ctypes.byref(info), ctypes.byref(size)))
    return MapSpec(info.type, info.key_size, info.value_size, info.max_entries, info.map_flags)


def create_map(name: str, spec: MapSpec, inner: int = 0) -> int:
    """Create an empty map, and return its descriptor. A map of maps needs a template, `inner`."""
    options = MapCreateOptions(
        sz=ctypes.sizeof(MapCreateOptions), inner_map_fd=inner, map_flags=spec.flags
    )
    create = _function("bpf_map_create", 1, *[ctypes.c_uint32] * 3, ctypes.c_void_p)
    sizes = spec.key_size, spec.value_size, spec.entries
    return checked(create(spec.kind, name.encode(), *sizes, ctypes.byref(options)))


def map_memory(fd: int, size: int) -> memoryview:
    """The first `size` bytes of a mappable array's values, as memory."""
    return memoryview(mmap.mmap(fd, -(-size // mmap.PAGESIZE) * mmap.PAGESIZE))[:size]
