"""Operations on real BPF maps."""

import gc
import os
import sys
import threading

import pytest

from ebph.kernel.loader.maps import Map, MapSpec, create_map, u32

BPF_MAP_TYPE_HASH = 1


@pytest.fixture
def table():
    fd = create_map("test", MapSpec(BPF_MAP_TYPE_HASH, 4, 4, entries=1, flags=0))
    yield Map(fd, 4)
    os.close(fd)


def test_a_refusal_has_the_kernels_reason(table):
    table.put(u32(1), u32(1))
    with pytest.raises(OSError, match="Argument list too long"):
        table.put(u32(2), u32(2))


def test_operations_keep_the_gil(table):
    """With so long a switch interval, a waiting thread runs only if the GIL is released."""
    table.put(u32(1), u32(0))
    table.get(u32(1))  # the first use of a function loads it
    gc.collect()  # a file that was closed later would release the GIL
    gate, interval = threading.Lock(), sys.getswitchinterval()
    gate.acquire()
    waiter = threading.Thread(target=gate.acquire)
    waiter.start()
    sys.setswitchinterval(1_000)
    try:
        gate.release()
        for number in range(100_000):
            table.put(u32(1), u32(number))
            assert table.get_number(u32(1)) == number
        assert waiter.is_alive()
    finally:
        sys.setswitchinterval(interval)
        waiter.join()
