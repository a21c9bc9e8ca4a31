"""Names and codes of system calls.

A call is its name: `write` has one code whether it came by `syscall` or by `int 0x80`. Codes are
the x86-64 number plus one, then one each for x32 and for impossible numbers, then the calls that
only i386 has. Code 0 is "no call". Codes are never stored; files hold names.
"""

from ebph.model.calls import tables

NATIVE_CALLS = 512
X32 = NATIVE_CALLS + 1
UNKNOWN = NATIVE_CALLS + 2


def _numbered(table: str) -> dict[int, str]:
    names = dict(enumerate(table.split()))
    names.update(enumerate(tables.COMMON.split(), tables.COMMON_START))
    return {number: name for number, name in names.items() if name != "-"}


_X86_64 = _numbered(tables.X86_64)
_I386 = _numbered(tables.I386)
_NAMES = [
    "",
    *(_X86_64.get(number, f"syscall_{number}") for number in range(NATIVE_CALLS)),
    "x32",
    "unknown",
    *sorted(set(_I386.values()) - set(_X86_64.values())),
]
_CODES = {name: code for code, name in enumerate(_NAMES) if code}
# A call that had no name when it was stored keeps answering to its number.
_CODES.update((f"syscall_{number}", number + 1) for number in range(NATIVE_CALLS))


def name_of(code: int) -> str:
    """The lower-case name of a call."""
    return _NAMES[code]


def code_of(name: str) -> int:
    """The code of a named call; KeyError if there is none."""
    return _CODES[name]


def native_code(number: int) -> int:
    """The code of an x86-64 call number from 0 to NATIVE_CALLS - 1."""
    return number + 1


def i386_code(number: int) -> int:
    """The code of an i386 call number from 0 to NATIVE_CALLS - 1."""
    if number >= tables.COMMON_START:
        return native_code(number)
    return _CODES[_I386[number]] if number in _I386 else UNKNOWN
