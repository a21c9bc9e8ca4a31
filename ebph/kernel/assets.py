"""Where the C sources and libebph.so are: in the package once installed, or else beside it."""

import ctypes
import functools
import os
import re
import sys
from pathlib import Path

from ebph.errors import UnfitError

_PACKAGE = Path(__file__).resolve().parent.parent
HOME = _PACKAGE if (_PACKAGE / "bpf").is_dir() else _PACKAGE.parent

BPF_SOURCES = HOME / "bpf"
LIBEBPH = HOME / "libebph" / "libebph.so"


@functools.cache
def libebph() -> ctypes.PyDLL:
    """The loaded libebph.so. Its functions are so short that they do not release the GIL."""
    try:
        return ctypes.PyDLL(str(LIBEBPH))
    except OSError as error:
        hint = "In a checkout run `make setup`; otherwise install ebpH again."
        raise UnfitError(f"cannot load libebph.so: {error}", hint) from None


def keep_order() -> None:
    """A memory barrier for the maps that are shared with the BPF programs.

    Without it, arm64 may reorder reads and writes. As on x86-64, a write before it may still be
    seen after a read that follows it.
    """
    libebph().ebph_keep_order()


def python_command(module: str) -> list[str]:
    """The command that runs the main() of one of this ebpH's modules in a new process."""
    home = str(_PACKAGE.parent)
    code = f"import sys; sys.path.insert(0, {home!r}); from {module} import main; main()"
    return [sys.executable, "-P", "-c", code]


def inline_includes(path: Path, seen: set[Path] | None = None) -> str:
    """A file with its quoted includes pasted in, since bcc rewrites map calls in one file only."""
    seen = set() if seen is None else seen
    path = path.resolve()
    if path in seen:
        return ""
    seen.add(path)
    name = os.path.relpath(path, HOME)
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if include := re.fullmatch(r'#include "(.+)"', line):
            lines += (
                inline_includes(path.parent / include[1], seen),
                f'#line {number + 1} "{name}"',
            )
        else:
            lines.append("" if line == "#pragma once" else line)
    return "\n".join(lines) + "\n"
