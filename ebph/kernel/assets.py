"""Where ebpH's own parts are: inside the package once installed, beside it in a checkout."""

import os
import re
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
HOME = _PACKAGE if (_PACKAGE / "bpf").is_dir() else _PACKAGE.parent

BPF_SOURCES = HOME / "bpf"
LIBEBPH = HOME / "libebph" / "libebph.so"


def python_command(module: str) -> list[str]:
    """The command that runs the main() of one of this ebpH's modules in a new process."""
    home = str(_PACKAGE.parent)
    code = f"import sys; sys.path.insert(0, {home!r}); from {module} import main; main()"
    return [sys.executable, "-P", "-c", code]


def inline_includes(path: Path, seen: set[Path] | None = None) -> str:
    """A file with its quoted includes in place, as bcc rewrites map calls in the main file only."""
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
