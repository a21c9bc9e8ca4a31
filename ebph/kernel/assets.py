"""Where ebpH's own parts are: inside the package once installed, beside it in a checkout."""

import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_HOME = _PACKAGE if (_PACKAGE / "bpf").is_dir() else _PACKAGE.parent

BPF_SOURCES = _HOME / "bpf"
LIBEBPH = _HOME / "libebph" / "libebph.so"


def python_command(module: str) -> list[str]:
    """The command that runs the main() of one of this ebpH's modules in a new process."""
    home = str(_PACKAGE.parent)
    code = f"import sys; sys.path.insert(0, {home!r}); from {module} import main; main()"
    return [sys.executable, "-P", "-c", code]
