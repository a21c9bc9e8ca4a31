"""Writes ebph/model/calls/tables.py from the kernel's headers.

Unpack the newest linux-libc-dev of Debian, which has every architecture, and name its folder:

    python3 scripts/call_tables.py FOLDER > ebph/model/calls/tables.py
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

COMMON_START = 424
TABLES = {
    "X86_64": ("x86_64-linux-gnu", "__x86_64__"),
    "I386": ("x86_64-linux-gnu", "__i386__"),
    "ARM64": ("aarch64-linux-gnu", "__aarch64__"),
    "ARM": ("arm-linux-gnueabihf", "__ARM_EABI__"),
}
"""For each table, the folder of its headers, and the macro that chooses it there."""
_NO_CALLS = "syscalls", "arch_specific_syscall", "sync_file_range2"
"""`__NR_` macros to skip: two limits of the table, and an alias of one ARM call."""
_HEADING = '''"""The kernel's system calls, in order of number. A dash marks a number with no call.

scripts/call_tables.py writes this file.
"""
'''


def kernel_table(table: str, root: Path = Path("/")) -> dict[int, str]:
    """The name of each call by its number, from the headers under `root`."""
    triplet, macro = TABLES[table]
    folders = f"usr/{triplet}/include", f"usr/include/{triplet}", "usr/include"
    cpp = ["cpp", "-P", "-undef", "-nostdinc", f"-D{macro}", *(f"-I{root / it}" for it in folders)]
    source = "#include <asm/unistd.h>\n"
    macros = subprocess.check_output([*cpp, "-dM"], input=source, text=True)
    names = set(re.findall(r"#define __NR_([a-z_]\w*) ", macros)).difference(_NO_CALLS)
    source += "".join(f'"{name}" __NR_{name}\n' for name in names)
    sums = re.findall(r'"(\w+)" (.+)', subprocess.check_output(cpp, input=source, text=True))
    return {sum(map(int, re.findall(r"\d+", terms))): name for name, terms in sums}


def _as_text(names: dict[int, str], first: int, end: int) -> str:
    last = max(number for number in names if number < end)
    words = " ".join(names.get(number, "-") for number in range(first, last + 1))
    return f'"""\n{textwrap.fill(words, 96)}\n"""'


def main() -> None:
    """Print the module."""
    print(_HEADING)
    common: dict[int, str] = {}
    for table in TABLES:
        names = kernel_table(table, Path(sys.argv[1]))
        common |= names
        print(f"{table} = {_as_text(names, 0, COMMON_START)}\n")
    print("# From this number on, every architecture numbers its calls alike.")
    print(f"COMMON_START = {COMMON_START}")
    print(f"COMMON = {_as_text(common, COMMON_START, sys.maxsize)}")


if __name__ == "__main__":
    main()
