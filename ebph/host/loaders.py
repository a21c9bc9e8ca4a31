"""Finding the program of a running process that was started as `ld.so PROGRAM`.

bpf/identity/loaders.h does the same for a process that it sees start. All files here are hostile.
"""

import os
import stat
import struct
from typing import Literal

from ebph.host.files import handle
from ebph.host.procfs import read

_ET_EXEC, _ET_DYN = 2, 3
_PT_DYNAMIC, _PT_INTERP = 2, 3
_DT_DEBUG, _DT_FLAGS_1, _DF_1_PIE = 21, 0x6FFFFFFB, 0x8000000
_MOST_BYTES = 4096
_ENVIRONMENT_BYTES = 1 << 17
# By ELF class: e_type, e_phoff and e_phnum; p_type and p_offset; d_tag and d_val.
_LAYOUTS = {
    b"\x7fELF\1": ("<16xH10xI12xH", "<II24x", "<II"),
    b"\x7fELF\2": ("<16xH14xQ16xH", "<I4xQ40x", "<QQ"),
}

Kind = Literal["program", "library", "loader"]
"""A `loader` is any shared object that has no interpreter."""


def _table(fd: int, layout: str, offset: int) -> list[tuple[int, ...]]:
    data, size = os.pread(fd, _MOST_BYTES, offset), struct.calcsize(layout)
    return list(struct.iter_unpack(layout, data[: len(data) // size * size]))


def _kind(fd: int) -> Kind | None:
    header, segment, tag = _LAYOUTS[os.pread(fd, 5, 0)]
    kind, offset, count = _table(fd, header, 0)[0]
    if kind != _ET_DYN:
        return "program" if kind == _ET_EXEC else None
    segments = {row[0]: row[1] for row in _table(fd, segment, offset)[:count]}
    for name, value in _table(fd, tag, segments[_PT_DYNAMIC]):
        if not name:
            break
        if name == _DT_DEBUG or (name == _DT_FLAGS_1 and value & _DF_1_PIE):
            return "program"
    return "library" if _PT_INTERP in segments else "loader"


def kind_of(path: str) -> Kind | None:
    """The kind of an ELF file. None for any other file, or one that cannot be read."""
    try:
        with handle(path) as named:
            if not stat.S_ISREG(os.fstat(named).st_mode):
                return None
            fd = os.open(f"/proc/self/fd/{named}", os.O_RDONLY | os.O_NONBLOCK)
        try:
            return _kind(fd)
        finally:
            os.close(fd)
    except (OSError, LookupError, OverflowError):
        return None


def _only_lists(tid: int) -> bool:
    """Whether a loader was asked to list its program's libraries, as by ldd, and not to run it."""
    arguments = iter(read(f"/proc/{tid}/cmdline").split(b"\0")[1:])
    while (option := next(arguments, b"")).startswith(b"--") and option != b"--":
        if option == b"--list":
            return True
        if option != b"--inhibit-cache":  # each of the others has a value
            next(arguments, None)
    return b"\0LD_TRACE_LOADED_OBJECTS=" in b"\0" + read(f"/proc/{tid}/environ", _ENVIRONMENT_BYTES)


def mapped(tid: int) -> list[str]:
    """The files that a process has mapped as code, except its executable; highest address first."""
    files: dict[tuple[bytes, bytes], str] = {}
    try:
        with open(f"/proc/{tid}/maps", "rb") as maps:
            for line in maps:
                span, permissions, _, device, inode = line.split(None, 5)[:5]
                if b"x" in permissions and inode != b"0":
                    start, end = (int(address, 16) for address in span.split(b"-"))
                    files[device, inode] = f"/proc/{tid}/map_files/{start:x}-{end:x}"
        own = os.readlink(f"/proc/{tid}/exe")
        return [path for path in reversed(files.values()) if os.readlink(path) != own]
    except OSError:
        return []


def open_program(tid: int) -> tuple[int, bool]:
    """Open the file that a thread runs, and say whether it is a loader with no program yet.

    Of the files that a loader maps, only the program is linked as an executable. If the loader
    runs a shared object instead, that was mapped first, and so has the highest address.
    """
    executable = f"/proc/{tid}/exe"
    if kind_of(executable) != "loader" or _only_lists(tid):
        return os.open(executable, os.O_PATH), False
    files = mapped(tid)
    programs = (path for path in files if kind_of(path) == "program")
    return os.open(next(programs, files[0] if files else executable), os.O_PATH), not files
