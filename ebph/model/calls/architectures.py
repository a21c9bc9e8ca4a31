"""What differs between the architectures that ebpH runs on. bpf/kernel/ has a file for each."""

from collections.abc import Mapping
from typing import NamedTuple

from ebph.model.calls import code_of, codes_by_number, tables


class Architecture(NamedTuple):
    """A kind of machine, with its 32-bit mode."""

    name: str
    """Its name in `uname -m` and in stored files."""
    debian: str
    """Its name in packages and container images."""
    native_codes: tuple[int, ...]
    compat_codes: tuple[int, ...]
    """The code of each call by its number, in 64 bits and in 32."""
    open_flags: Mapping[str, int]
    """Those flags of open(2) whose values are not the same everywhere."""
    function_prefixes: tuple[str, ...]
    """How the kernel's own function for a call is named, in either mode."""
    traces_births: bool
    """Whether sys_exit fires in a new thread when it returns from fork or clone."""

    def number_of(self, call: str, *, compat: bool = False) -> int:
        """The kernel's number for a named call; ValueError if it has none."""
        return (self.compat_codes if compat else self.native_codes).index(code_of(call))


X86_64 = Architecture(
    name="x86_64",
    debian="amd64",
    native_codes=codes_by_number(tables.X86_64),
    compat_codes=codes_by_number(tables.I386),
    open_flags={"O_DIRECT": 0x4000, "O_DIRECTORY": 0x10000, "O_NOFOLLOW": 0x20000},
    function_prefixes=("__x64_sys_", "__ia32_sys_", "__ia32_compat_sys_"),
    traces_births=True,
)
ARM64 = Architecture(
    name="aarch64",
    debian="arm64",
    native_codes=codes_by_number(tables.ARM64),
    compat_codes=codes_by_number(tables.ARM),
    open_flags={"O_DIRECT": 0x10000, "O_DIRECTORY": 0x4000, "O_NOFOLLOW": 0x8000},
    function_prefixes=("__arm64_sys_", "__arm64_compat_sys_"),
    traces_births=False,
)
ARCHITECTURES = {each.name: each for each in (X86_64, ARM64)}
