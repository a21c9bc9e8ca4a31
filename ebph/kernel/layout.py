"""The constants, enums and structs of bpf/ebph.h, read from the header itself."""

import ctypes
import re
from typing import Any

from ebph.kernel.assets import BPF_SOURCES

_SCALARS: dict[str, Any] = {
    "char": ctypes.c_char,
    "u8": ctypes.c_uint8,
    "u16": ctypes.c_uint16,
    "u32": ctypes.c_uint32,
    "u64": ctypes.c_uint64,
    "s64": ctypes.c_int64,
}
_FIELD = re.compile(r"(?:struct\s+)?(\w+)\s+(\w+)((?:\[\w+\])*)")


class Header:
    """A C header in the narrow style of bpf/ebph.h."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
        defines = re.findall(r"^#define (\w+) (\d+)\s*$", text, re.MULTILINE)
        self.constants = {name: int(value) for name, value in defines}
        self.enums: dict[str, list[str]] = {}
        self.structs: dict[str, Any] = {}
        for kind, name, body in re.findall(r"\b(enum|struct) (\w+) \{(.*?)\};", text, re.DOTALL):
            if kind == "enum":
                members = re.findall(r"\w+", body)
                self.enums[name] = [
                    each.removeprefix(f"{name.upper()}_").lower() for each in members
                ]
            else:
                fields = [self._field(line) for line in body.split(";") if line.strip()]
                self.structs[name] = type(name, (ctypes.Structure,), {"_fields_": fields})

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


HEADER = Header((BPF_SOURCES / "ebph.h").read_text())
CONSTANTS, ENUMS, STRUCTS = HEADER.constants, HEADER.enums, HEADER.structs
