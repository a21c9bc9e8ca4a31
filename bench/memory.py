"""A running daemon's memory, as the kernel accounts it."""

import ctypes
import os
from collections import Counter
from pathlib import Path

from ebph.host import procfs
from ebph.kernel.loader.toolchain import native

NAME_LENGTH = 15
"""The kernel keeps this much of a map's name."""
_NAME_OFFSET = 24  # in struct bpf_map_info


def _field(text: str, name: str) -> int:
    return int((text.partition(f"\n{name}:")[2] or "0").split()[0])


def _map_name(map_id: int) -> str:
    number, pointer = ctypes.c_int, ctypes.c_void_p
    fd = native("bpf_map_get_fd_by_id", number, number)(map_id)
    info = ctypes.create_string_buffer(_NAME_OFFSET + NAME_LENGTH + 1)
    size = ctypes.c_uint32(len(info))
    describe = native("bpf_obj_get_info_by_fd", number, number, pointer, pointer)
    if fd < 0 or describe(fd, info, ctypes.byref(size)):
        raise RuntimeError(f"cannot read the name of the map {map_id}")
    os.close(fd)
    return info.raw[_NAME_OFFSET:].rstrip(b"\0").decode()


def map_bytes(pid: int) -> Counter[str]:
    """The bytes of a process's maps by name, each map counted once."""
    texts = [procfs.read(str(path)).decode() for path in Path(f"/proc/{pid}/fdinfo").iterdir()]
    by_id = {
        _field(text, "map_id"): _field(text, "memlock") for text in texts if "map_type" in text
    }
    by_name = Counter[str]()
    for map_id, size in by_id.items():
        by_name[_map_name(map_id)] += size
    return by_name


def anonymous_bytes(pid: int) -> int:
    """The resident memory of a process that no file backs."""
    return 1024 * _field(Path(f"/proc/{pid}/status").read_text(), "RssAnon")
