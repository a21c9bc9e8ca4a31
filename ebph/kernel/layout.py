"""The constants, enums and structs of bpf/ebph.h, read from the header itself."""

import ctypes
import functools
import re
from collections.abc import Iterable
from typing import Any, Literal

from ebph.kernel.assets import BPF_SOURCES, inline_includes
from ebph.recording.format import CHUNK, Chunk

_SCALARS: dict[str, Any] = {
    "char": ctypes.c_char,
    "u8": ctypes.c_uint8,
    "u16": ctypes.c_uint16,
    "u32": ctypes.c_uint32,
    "u64": ctypes.c_uint64,
    "s64": ctypes.c_int64,
}
_UNSIGNED: dict[int, Literal["B", "H", "I", "Q"]] = {1: "B", 2: "H", 4: "I", 8: "Q"}
_FIELD = re.compile(r"(?:struct\s+)?(\w+)\s+(\w+)((?:\[\w+\])*)")


class Header:
    """A C header in the narrow style of bpf/ebph.h."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
        defines = re.findall(r"^#define (\w+) (\d+)\s*$", text, re.MULTILINE)
        self.constants = {name: int(value) for name, value in defines}
        self.enums: dict[str, list[str]] = {}
        self.structs: dict[str, type[ctypes.Structure]] = {}
        for kind, name, body in re.findall(r"\b(enum|struct) (\w+) \{(.*?)\};", text, re.DOTALL):
            if kind == "enum":
                members = re.findall(r"\w+", body)
                self.enums[name] = [
                    each.removeprefix(f"{name.upper()}_").lower() for each in members
                ]
            else:
                fields = [self._field(line) for line in body.split(";") if line.strip()]
                # Without slots, setting a field that C does not have would pass unnoticed.
                namespace = {"_fields_": fields, "__slots__": ()}
                self.structs[name] = type(name, (ctypes.Structure,), namespace)

    def _field(self, declaration: str) -> tuple[str, Any]:
        match = _FIELD.fullmatch(declaration.strip())
        if not match:
            raise ValueError(f"cannot read the field {declaration.strip()!r}")
        ctype = _SCALARS.get(match[1]) or self.structs[match[1]]
        for length in reversed(re.findall(r"\w+", match[3])):
            ctype *= int(length) if length.isdigit() else self.constants[length]
        return match[2], ctype

    def assertions(self) -> str:
        """C that compiles only if the compiler agrees on the size of every struct."""
        return "".join(
            f'_Static_assert(sizeof(struct {name}) == {ctypes.sizeof(struct)}, "{name}");\n'
            for name, struct in self.structs.items()
        )


def _chunk_in_c() -> str:
    types = [{"Q": "u64", "I": "u32"}[code] for code in CHUNK.format.removeprefix("<")]
    fields = "".join(f"{kind} {name}; " for kind, name in zip(types, Chunk._fields, strict=True))
    return f"struct chunk {{ {fields}}};\n"


GENERATED = _chunk_in_c()
"""C for the structs that are declared in Python. It must come before bpf/ebph.h."""
HEADER = Header(GENERATED + inline_includes(BPF_SOURCES / "ebph.h"))
CONSTANTS, ENUMS, STRUCTS = HEADER.constants, HEADER.enums, HEADER.structs


@functools.cache
def locate(struct: str, path: str) -> slice:
    """The byte range of a field within a struct. A nested field's path has dots."""
    ctype: Any = STRUCTS[struct]
    start = 0
    for name in path.split("."):
        start += getattr(ctype, name).offset
        ctype = dict(ctype._fields_)[name]
    return slice(start, start + ctypes.sizeof(ctype))


def column(array: bytes | memoryview, struct: str, path: str) -> list[int]:
    """One unsigned field of every struct in an array, without creating an object for each."""
    place, view = locate(struct, path), memoryview(array)
    size = place.stop - place.start
    words = view.cast(_UNSIGNED[size])
    return words[place.start // size :: ctypes.sizeof(STRUCTS[struct]) // size].tolist()


def numbers(struct: ctypes.Structure, names: Iterable[str]) -> list[int]:
    """The values of the named integer fields of a struct."""
    return [getattr(struct, name) for name in names]
