"""Listing the thread table with a BPF iterator, where a look through bpf(2) would cost calls.

Reading a hash map in batches is one long map operation. If the reader is preempted within it, the
kernel skips the programs on perf events until it resumes. See bpf/preemption.c.
"""

import ctypes
import struct

from ebph.kernel.layout import STRUCTS
from ebph.kernel.module import ITERATOR, Module
from ebph.kernel.offsets import ITERATOR_HOOK
from ebph.kernel.toolchain import checked, native

_TID_BYTES = 4
_ENTRY_BYTES = _TID_BYTES + ctypes.sizeof(STRUCTS["thread"])
_LINK_OPTIONS = struct.Struct("Q8xPI4x")  # the start of struct bpf_link_create_opts


class ThreadIterator:
    """The program on_list_thread(), attached to the thread table."""

    def __init__(self, module: Module) -> None:
        program = module.load("on_list_thread", ITERATOR_HOOK)
        table, number = ctypes.c_uint32(module.maps["threads"]), ctypes.c_int
        options = _LINK_OPTIONS.pack(
            _LINK_OPTIONS.size, ctypes.addressof(table), ctypes.sizeof(table)
        )
        link = native("bpf_link_create", number, number, number, number, ctypes.c_char_p)
        self._link = checked(link(program, 0, ITERATOR, options))
        self._open = native("bpf_iter_create", number, number)

    def read(self) -> tuple[bytes, bytes]:
        """The whole table, as the run of its keys and the run of its values."""
        with open(checked(self._open(self._link)), "rb", buffering=0) as stream:
            entries = memoryview(stream.read())
        starts = range(0, len(entries), _ENTRY_BYTES)
        return (
            b"".join(entries[at : at + _TID_BYTES] for at in starts),
            b"".join(entries[at + _TID_BYTES : at + _ENTRY_BYTES] for at in starts),
        )
