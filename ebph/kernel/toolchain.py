"""The distribution's bcc, and compiling with it where there are no kernel headers."""

import ctypes
import functools
import glob
import importlib.machinery
import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ebph.errors import UnfitError

ASK_DOCTOR = "Run `ebph-admin doctor`."
KERNEL_REMEDY = (
    "Use a kernel that the README lists, with no seccomp filter or security module that forbids "
    "bpf() or perf_event_open(). EBPH_DEBUG=1 shows what the compiler or the verifier said."
)

_SYSTEM_PACKAGES = ("/usr/lib/python3/dist-packages", "/usr/lib*/python3*/site-packages")

# What bcc's own preamble expects to find in a kernel tree.
_EMPTY_HEADERS = (
    "linux/types.h linux/version.h linux/log2.h linux/bpf_common.h asm/page.h "
    "uapi/linux/bpf.h uapi/linux/if_packet.h"
)
_KCONFIG = """
#define CONFIG_BPF_SYSCALL 1
#define LINUX_VERSION_CODE 0x050f00
#define KERNEL_VERSION(a, b, c) (((a) << 16) + ((b) << 8) + (c))
#define PAGE_SIZE 4096
#define NULL ((void *)0)
#define true 1
#define false 0
#define __aligned_u64 __u64 __attribute__((aligned(8)))
#define __user
typedef _Bool bool;
typedef unsigned char u8, __u8;
typedef unsigned short u16, __u16, __be16, __le16, __sum16;
typedef unsigned int u32, __u32, __be32, __le32, __wsum;
typedef unsigned long long u64, __u64, __be64, __le64;
typedef signed char s8, __s8;
typedef short s16, __s16;
typedef int s32, __s32, pid_t;
typedef long long s64, __s64;
typedef unsigned long size_t, uintptr_t;
struct pt_regs;
"""


@functools.cache
def bcc() -> Any:
    """The bcc module, even from a virtual environment. PyPI's unrelated `bcc` is passed over."""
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


def native(name: str, result: Any, *arguments: Any) -> Any:
    """A function of libbcc, or of the libbpf that it brings along."""
    prototype = ctypes.CFUNCTYPE(result, *arguments, use_errno=True)
    return prototype((name, bcc().lib))


def checked(result: int) -> int:
    """The result of a native call, or its failure as an OSError."""
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def inline_includes(path: Path, seen: set[Path] | None = None) -> str:
    """A file with its quoted includes in place, as bcc rewrites map calls in the main file only."""
    seen = set() if seen is None else seen
    path = path.resolve()
    if path in seen:
        return ""
    seen.add(path)
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if include := re.fullmatch(r'#include "(.+)"', line):
            lines += (
                inline_includes(path.parent / include[1], seen),
                f'#line {number + 1} "{path.name}"',
            )
        else:
            lines.append("" if line == "#pragma once" else line)
    return "\n".join(lines) + "\n"


@contextmanager
def captured_stderr() -> Iterator[IO[bytes]]:
    """Collect what bcc and clang print, which would otherwise bury our own message."""
    with open(os.memfd_create("bcc"), "w+b") as capture:
        saved = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            yield capture
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def complaint(output: bytes) -> str:
    """The gist of what the compiler or the verifier said."""
    lines = [line for line in output.decode(errors="replace").splitlines() if line.strip()]
    if os.environ.get("EBPH_DEBUG"):
        print("\n".join(lines[-200:]))
    errors = [line for line in lines if "error" in line]
    return " / ".join(errors[:3] or lines[-3:])


@contextmanager
def compiled(source: str) -> Iterator[Any]:
    """A bcc module, with nothing attached."""
    with tempfile.TemporaryDirectory(prefix="ebph-") as tree, captured_stderr() as capture:
        for name in (*_EMPTY_HEADERS.split(), "linux/kconfig.h"):
            header = Path(tree, "include", name)
            header.parent.mkdir(parents=True, exist_ok=True)
            header.write_text(_KCONFIG if header.name == "kconfig.h" else "")
        os.environ["BCC_KERNEL_SOURCE"] = tree
        constructor = bcc().BPF
        try:
            module = constructor(text=source.encode())
        except Exception:  # bcc raises nothing narrower
            capture.seek(0)
            message = f"bcc cannot build the kernel side: {complaint(capture.read())}"
            raise UnfitError(message, ASK_DOCTOR) from None
        finally:
            del os.environ["BCC_KERNEL_SOURCE"]
    try:
        yield module
    finally:
        module.cleanup()
        native("bcc_free_memory", ctypes.c_int)()
