"""What bcc makes of the source. Compiling takes most of a start, so the result is kept."""

import base64
import contextlib
import ctypes
import hashlib
import os
import struct
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any, NamedTuple

import ujson

from ebph.kernel.layout import CONSTANTS, ENUMS
from ebph.kernel.maps import MapSpec, spec_of
from ebph.kernel.toolchain import bcc, compiled, native

_FORMAT = 1
_KEPT = 4
_WIDE_LOAD, _OF_A_MAP = 0x18, 1  # BPF_LD_IMM64, and BPF_PSEUDO_MAP_FD as its source
_HALVES = struct.Struct("i4xi")


class Bytecode(NamedTuple):
    """Programs, which refer to each map by its position in `maps`."""

    maps: dict[str, MapSpec]
    programs: dict[str, bytes]


def relink(program: bytes, numbers: Mapping[int, int], options: Set[str] | None = None) -> bytes:
    """A program with other numbers for its maps, and the value of each IS_ON() if given."""
    result, opcodes = bytearray(program), program[::8]
    at = -1
    while (at := opcodes.find(_WIDE_LOAD, at + 1)) >= 0:
        low, high = _HALVES.unpack_from(program, 8 * at + 4)
        if program[8 * at + 1] >> 4 == _OF_A_MAP:
            _HALVES.pack_into(result, 8 * at + 4, numbers[low], 0)
        elif options is not None and high == CONSTANTS["OPTION_MARK"]:
            _HALVES.pack_into(result, 8 * at + 4, ENUMS["option"][low] in options, 0)
    return bytes(result)


def _extract(module: Any) -> Bytecode:
    lib, handle = bcc().lib, module.module
    count = native("bpf_num_tables", ctypes.c_size_t, ctypes.c_void_p)(handle)
    table_name = native("bpf_table_name", ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)
    tables = [table_name(handle, i) for i in range(count)]
    fds = {name.decode(): lib.bpf_table_fd(handle, name) for name in tables}
    positions = {fd: position for position, fd in enumerate(fds.values())}
    functions = [lib.bpf_function_name(handle, i) for i in range(lib.bpf_num_functions(handle))]
    return Bytecode(
        {name: spec_of(fd) for name, fd in fds.items()},
        {name.decode(): relink(module.dump_func(name), positions) for name in functions},
    )


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).hexdigest().encode()


def _recall(path: Path) -> Bytecode | None:
    """This goes into the kernel, so nobody but root may have been able to write it."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
            status = os.fstat(stream.fileno())
            if status.st_uid or status.st_mode & 0o022 or not status.st_size:
                return None
            checksum, _, body = stream.read().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(path.name, body):
        return None
    maps, programs = ujson.loads(body)
    return Bytecode(
        {name: MapSpec(*spec) for name, spec in maps.items()},
        {name: base64.b64decode(text) for name, text in programs.items()},
    )


def _keep(path: Path, code: Bytecode) -> None:
    programs = {name: base64.b64encode(each).decode() for name, each in code.programs.items()}
    body = ujson.dumps([code.maps, programs]).encode()
    with contextlib.suppress(OSError):  # then the next start compiles too
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        for old in sorted(path.parent.glob("*.bpf"), key=os.path.getmtime)[: 1 - _KEPT]:
            old.unlink()
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            stream.write(_checksum(path.name, body) + b"\n" + body)


def compile_source(source: str, cache: Path | None = None) -> Bytecode:
    """Compile, unless the folder `cache` has what this bcc made of this source on this kernel."""
    inputs = f"{_FORMAT} {bcc().__version__} {os.uname().release} {source}"
    path = cache and cache / f"{hashlib.sha256(inputs.encode()).hexdigest()[:32]}.bpf"
    code = _recall(path) if path else None
    if code is None:
        with compiled(source) as module:
            code = _extract(module)
        if path:
            _keep(path, code)
    return code
