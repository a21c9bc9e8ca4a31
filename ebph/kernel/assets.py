"""The BPF sources and libebph.so: inside the package once installed, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_HOME = _PACKAGE if (_PACKAGE / "bpf").is_dir() else _PACKAGE.parent

BPF_SOURCES = _HOME / "bpf"
LIBEBPH = _HOME / "libebph" / "libebph.so"
