"""Names and codes of system calls.

A code stands for a name: `write` has the same one on every architecture and mode. Codes are the
x86-64 number plus one, then one each for x32 and for impossible numbers, then the calls that only
i386 has, and then those that only ARM has. Code 0 is "no call". Recordings store codes, so none may
ever change. All other files hold names.
"""

from ebph.model.calls import tables

NATIVE_CALLS = 512
"""The kernel's tables, in any mode, are shorter than this."""
X32 = NATIVE_CALLS + 1
UNKNOWN = NATIVE_CALLS + 2
_PRIVATE_TO_ARM = "cacheflush", "set_tls"
"""Calls that 32-bit ARM numbers far beyond the end of its table. See bpf/kernel/arm64.h."""


def numbered(table: str) -> dict[int, str]:
    """The calls in one of `tables` by number, including those common to all architectures."""
    names = dict(enumerate(table.split()))
    names.update(enumerate(tables.COMMON.split(), tables.COMMON_START))
    return {number: name for number, name in names.items() if name != "-"}


def _all_names() -> list[str]:
    first = numbered(tables.X86_64)
    names = ["", *(first.get(n, f"syscall_{n}") for n in range(NATIVE_CALLS)), "x32", "unknown"]
    for table in (tables.I386, tables.ARM, tables.ARM64):
        names += sorted(set(numbered(table).values()).difference(names))
    return [*names, *_PRIVATE_TO_ARM]


_NAMES = _all_names()
_CODES = {name: code for code, name in enumerate(_NAMES) if code}
# Old files may store a call as `syscall_N` because it had no name yet. That spelling stays valid.
_CODES.update((f"syscall_{number}", number + 1) for number in range(NATIVE_CALLS))
CODES = range(len(_NAMES))


def name_of(code: int) -> str:
    """The lower-case name of a call."""
    return _NAMES[code]


def code_of(name: str) -> int:
    """The code of a named call; KeyError if there is none."""
    return _CODES[name]


def codes_by_number(table: str) -> tuple[int, ...]:
    """The code of each number below NATIVE_CALLS, in one of `tables`."""
    codes = [number + 1 for number in range(NATIVE_CALLS)]
    if table is not tables.X86_64:  # its numbers match x86-64's only from COMMON_START on
        codes[: tables.COMMON_START] = [UNKNOWN] * tables.COMMON_START
    for number, name in numbered(table).items():
        codes[number] = _CODES[name]
    return tuple(codes)
