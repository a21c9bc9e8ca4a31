"""The bytecode that bcc compiles. Compiling is most of the start-up time, so it is cached."""

import base64
import contextlib
import ctypes
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import ujson

from ebph.kernel.layout import CONSTANTS, ENUMS
from ebph.kernel.loader.abi import CALL, WIDE_LOAD, Instruction
from ebph.kernel.loader.maps import MapSpec

_FORMAT = 1
_KEPT = 4
_OF_A_MAP = 1  # BPF_PSEUDO_MAP_FD, as the source of a wide load
_OF_THE_KERNEL = 2  # BPF_PSEUDO_KFUNC_CALL, as the source of a call
INSTRUCTION_BYTES = ctypes.sizeof(Instruction)


class Bytecode(NamedTuple):
    """Programs, which refer to each map by its position in `maps`."""

    maps: dict[str, MapSpec]
    programs: dict[str, bytes]

    def encode(self) -> bytes:
        """The bytecode as JSON."""
        programs = {name: base64.b64encode(each).decode() for name, each in self.programs.items()}
        return ujson.dumps([self.maps, programs]).encode()

    @classmethod
    def decode(cls, encoded: bytes) -> "Bytecode":
        """The bytecode that `encode` turned into JSON."""
        maps, programs = ujson.loads(encoded)
        return cls(
            {name: MapSpec(*spec) for name, spec in maps.items()},
            {name: base64.b64decode(text) for name, text in programs.items()},
        )


def relink(
    program: bytes, numbers: Mapping[int, int], options: Mapping[str, int] | None = None
) -> bytes:
    """Replace a program's map numbers, and fill in each OPTION() if `options` is given.

    A call with KERNEL_FUNCTION_MARK becomes a call to a kernel function, which bcc cannot compile.
    """
    result = (Instruction * (len(program) // INSTRUCTION_BYTES)).from_buffer_copy(program)
    opcodes = program[::INSTRUCTION_BYTES]
    at = -1
    while (at := opcodes.find(WIDE_LOAD, at + 1)) >= 0:
        low, high = result[at], result[at + 1]
        if low.src_reg == _OF_A_MAP:
            low.imm, high.imm = numbers[low.imm], 0
        elif options is not None and high.imm == CONSTANTS["OPTION_MARK"]:
            low.imm, high.imm = options.get(ENUMS["option"][low.imm], 0), 0
    while (at := opcodes.find(CALL, at + 1)) >= 0:
        if result[at].imm > (mark := CONSTANTS["KERNEL_FUNCTION_MARK"]):
            result[at].src_reg, result[at].imm = _OF_THE_KERNEL, result[at].imm - mark
    return bytes(result)


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).hexdigest().encode()


def _cached_path(cache: Path, inputs: str) -> Path:
    return cache / f"{hashlib.sha256(f'{_FORMAT} {inputs}'.encode()).hexdigest()[:32]}.bpf"


def recall(cache: Path, inputs: str) -> Bytecode | None:
    """The cached bytecode for these inputs. None unless only root could have written it."""
    path = _cached_path(cache, inputs)
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
            status = os.fstat(stream.fileno())
            if status.st_uid or status.st_mode & 0o022 or not status.st_size:
                return None
            checksum, _, body = stream.read().partition(b"\n")
    except OSError:
        return None
    return Bytecode.decode(body) if checksum == _checksum(path.name, body) else None


def keep(cache: Path, inputs: str, code: Bytecode) -> None:
    """Store bytecode in the folder `cache`, for `recall` with the same inputs."""
    path, body = _cached_path(cache, inputs), code.encode()
    with contextlib.suppress(OSError):  # on failure, the next start compiles again
        cache.mkdir(0o700, parents=True, exist_ok=True)
        for old in sorted(cache.glob("*.bpf"), key=os.path.getmtime)[: 1 - _KEPT]:
            old.unlink()
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            stream.write(_checksum(path.name, body) + b"\n" + body)
