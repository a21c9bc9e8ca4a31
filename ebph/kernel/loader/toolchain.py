"""The distribution's bcc, and the libbpf that comes with it."""

import ctypes
import functools
import glob
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import IO, Any, TypeAlias

from ebph.errors import UnfitError

ASK_DOCTOR = "Run `ebph-admin doctor`."
KERNEL_REMEDY = (
    "Use a system that the README lists, with no seccomp filter or security module that forbids "
    "bpf() or perf_event_open(). EBPH_DEBUG=1 shows what the compiler or the verifier said."
)

_SYSTEM_PACKAGES = ("/usr/lib/python3/dist-packages", "/usr/lib*/python3*/site-packages")
CType: TypeAlias = "type[ctypes._CDataType]"


@functools.cache
def bcc() -> ModuleType:
    """The system's bcc module, even in a virtual environment. Skips PyPI's unrelated `bcc`."""
    system = [found for pattern in _SYSTEM_PACKAGES for found in sorted(glob.glob(pattern))]
    hint = "Install your distribution's package: apt install python3-bpfcc. PyPI's bcc is not it."
    for directory in (*sys.path, *system):
        if not os.path.exists(os.path.join(directory, "bcc", "libbcc.py")):
            continue
        spec = importlib.machinery.PathFinder.find_spec("bcc", [directory])
        if spec and spec.loader:
            module = sys.modules["bcc"] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except (ImportError, OSError, AttributeError) as error:
                raise UnfitError(f"bcc in {directory} does not load: {error}", hint) from None
            return module
    raise UnfitError("bcc is not installed", hint)


def native(
    name: str, result: "CType | None", *arguments: CType, keep_gil: bool = False
) -> Callable[..., Any]:
    """A function of libbcc, or of the libbpf that libbcc links to.

    Set `keep_gil` for a quick function that is called for each event. Releasing the GIL and taking
    it straight back restarts every other thread's wait for it, so a flood would starve them.
    """
    library = (ctypes.PyDLL if keep_gil else ctypes.CDLL)(bcc().lib._name, use_errno=True)
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


def libbpf_version() -> str:
    """The version of the libbpf that bcc uses, as `MAJOR.MINOR`."""
    try:
        parts = [native(f"libbpf_{part}_version", ctypes.c_uint32)() for part in ("major", "minor")]
    except AttributeError:
        return "0.5 or older"
    return ".".join(map(str, parts))


def checked(result: int) -> int:
    """Return the result of a native call, or raise OSError if it is negative."""
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


@contextmanager
def captured_stderr() -> Iterator[IO[bytes]]:
    """Capture what bcc prints to stderr, which would otherwise obscure our own message."""
    with open(os.memfd_create("bcc"), "w+b") as capture:
        saved = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            yield capture
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def complaint(output: bytes) -> str:
    """The few most useful lines of the compiler's or the verifier's output."""
    lines = [line for line in output.decode(errors="replace").splitlines() if line.strip()]
    if os.environ.get("EBPH_DEBUG"):
        print("\n".join(lines[-200:]), file=sys.stderr)
    errors = [line for line in lines if "error" in line.lower()]
    return " / ".join(errors[:3] or lines[-3:])


def symbol_offset(path: Path, symbol: str) -> int:
    """Where a function is within an ELF file, as a uprobe needs it."""
    return int(bcc().BPF._check_path_symbol(bytes(path), symbol.encode(), None, -1)[1])
