"""The file of the programs that the host has run."""

import base64
import os
import struct
from itertools import starmap
from pathlib import Path

from ebph.model.workloads.programs import MAX_PROGRAMS, KnownPrograms, Program
from ebph.store.reading import DamagedError, check_length, read_start
from ebph.store.seal import seal, unseal

FILE_NAME = "programs"
_KIND, _VERSION = "programs", 1
_MAX_BYTES = 1 << 20
_MAX_TIME = 2**63
_PROGRAM = struct.Struct("<QII")


def encode(known: KnownPrograms) -> bytes:
    """The content of the file. The programs are one value, in base64."""
    packed = base64.b64encode(b"".join(starmap(_PROGRAM.pack, known)))
    return seal(_KIND, _VERSION, {"since": known.since, "programs": packed.decode()})


def decode(content: bytes) -> KnownPrograms:
    """The programs in a file's content; DamagedError says why there are none."""
    check_length(len(content), _MAX_BYTES)
    fields = unseal(_KIND, _VERSION, content)
    since = fields.get("since")
    if type(since) is not int or not 0 <= since < _MAX_TIME:
        raise DamagedError("it does not say when recording began")
    try:
        packed = base64.b64decode(fields["programs"], validate=True)
        programs = list(starmap(Program, _PROGRAM.iter_unpack(packed)))
    except (KeyError, TypeError, ValueError, struct.error):
        raise DamagedError("it does not hold a list of programs") from None
    if len(programs) > MAX_PROGRAMS:
        raise DamagedError(f"it has more than {MAX_PROGRAMS} programs")
    if len({program.digest for program in programs}) < len(programs):
        raise DamagedError("it has a program twice")
    return KnownPrograms(since, programs)


def read(folder: Path) -> KnownPrograms | None:
    """The programs saved in a folder, or None if none ever were. It may raise DamagedError."""
    path = folder / FILE_NAME
    return decode(read_start(path, _MAX_BYTES)) if os.path.lexists(path) else None
