"""The running kernel's description of its own types."""

import ctypes
import os

from ebph.errors import UnfitError
from ebph.kernel.loader.abi import BtfMember, BtfType
from ebph.kernel.loader.toolchain import native

VMLINUX = "/sys/kernel/btf/vmlinux"
STRUCT, UNION, ENUM, TYPEDEF, FUNCTION = 4, 5, 6, 8, 12


class Btf:
    """The kernel's type information, through libbpf."""

    def __init__(self) -> None:
        pointer, number = ctypes.c_void_p, ctypes.c_uint32
        hint = "ebpH needs a kernel built with CONFIG_DEBUG_INFO_BTF, and /sys mounted."
        parse = native("btf__parse_raw", ctypes.c_long, ctypes.c_char_p)
        self._btf = parse(VMLINUX.encode()) if os.access(VMLINUX, os.R_OK) else 0
        if self._btf <= 0:
            raise UnfitError(f"cannot read the kernel's BTF at {VMLINUX}", hint)
        self._find = native(
            "btf__find_by_name_kind", ctypes.c_int, pointer, ctypes.c_char_p, number
        )
        self._type = native("btf__type_by_id", pointer, pointer, number)
        self._name = native("btf__name_by_offset", ctypes.c_char_p, pointer, number)
        self._resolve = native("btf__resolve_type", ctypes.c_int, pointer, number)
        self._structs: dict[str, int] = {}
        self._members: dict[int, dict[str, tuple[int, int]]] = {}

    def close(self) -> None:
        """Free libbpf's copy, which is several megabytes."""
        native("btf__free", None, ctypes.c_void_p)(self._btf)

    def size(self, name: str) -> int:
        """The size of a struct."""
        return int(BtfType.from_address(self._type(self._btf, self._struct(name))).size)

    def offset(self, path: str) -> int | None:
        """The offset of `struct.field.field`, if this kernel has it."""
        name, *fields = path.split(".")
        type_id, total = self._struct(name), 0
        for field in fields:
            member = self._members_of(type_id).get(field) if type_id > 0 else None
            if member is None:
                return None
            type_id, total = member[0], total + member[1]
        return total

    def enumerator(self, path: str) -> int | None:
        """The value of `enum.MEMBER`, if this kernel has it."""
        name, member = path.split(".")
        if (type_id := self.find(name, ENUM)) <= 0:
            return None
        address = self._type(self._btf, type_id)
        first, count = address + ctypes.sizeof(BtfType), BtfType.from_address(address).vlen
        for name_offset, value in (ctypes.c_uint32 * 2 * count).from_address(first):
            if self._name(self._btf, name_offset).decode() == member:
                return int(value)
        return None

    def find(self, name: str, kind: int) -> int:
        """The ID of a type; negative for none."""
        return int(self._find(self._btf, name.encode(), kind))

    def prototype(self, function: int) -> int:
        """The type ID of a function's prototype, given the function's ID."""
        return int(BtfType.from_address(self._type(self._btf, function)).size)  # a union

    def _struct(self, name: str) -> int:
        if name not in self._structs:
            self._structs[name] = self.find(name, STRUCT)
        return self._structs[name]

    def _members_of(self, type_id: int) -> dict[str, tuple[int, int]]:
        """Each field's type and offset, including the fields of anonymous structs and unions."""
        if type_id not in self._members:
            members = self._members[type_id] = {}
            address = self._type(self._btf, self._resolve(self._btf, type_id))
            head, first = BtfType.from_address(address), address + ctypes.sizeof(BtfType)
            count = head.vlen if head.kind in (STRUCT, UNION) else 0
            for member in (BtfMember * count).from_address(first):
                offset = member.bit_offset // 8
                if member.name_off:
                    members[self._name(self._btf, member.name_off).decode()] = member.type, offset
                else:
                    for inner, (kind, at) in self._members_of(member.type).items():
                        members[inner] = kind, offset + at
        return self._members[type_id]
