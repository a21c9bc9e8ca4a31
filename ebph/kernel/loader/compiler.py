"""Compiling with bcc where there are no kernel headers.

It happens in a process of its own, because LLVM ends its process on some errors.
"""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ebph.errors import EbphError, UnfitError
from ebph.kernel.assets import python_command
from ebph.kernel.loader.bytecode import Bytecode, keep, recall, relink
from ebph.kernel.loader.maps import spec_of
from ebph.kernel.loader.toolchain import ASK_DOCTOR, bcc, complaint, native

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
# Debugging information takes an eighth of the time, and nothing uses it. Clang's optimizer takes a
# third, and bcc runs the same one again.
_FLAGS = ["-g0", "-Xclang", "-disable-llvm-passes"]


def compile_source(source: str, cache: Path | None = None) -> Bytecode:
    """Compile, unless the folder `cache` has the result for this source, bcc and kernel."""
    inputs = f"{bcc().__version__} {os.uname().release} {_FLAGS} {source}"
    code = recall(cache, inputs) if cache else None
    if code is None:
        code = _run_compiler(source)
        if cache:
            keep(cache, inputs, code)
    return code


def _run_compiler(source: str) -> Bytecode:
    with tempfile.TemporaryDirectory(prefix="ebph-") as tree:
        for name in (*_EMPTY_HEADERS.split(), "linux/kconfig.h"):
            header = Path(tree, "include", name)
            header.parent.mkdir(parents=True, exist_ok=True)
            header.write_text(_KCONFIG if header.name == "kconfig.h" else "")
        compiler = subprocess.run(
            python_command(__name__),
            input=source.encode(),
            capture_output=True,
            env=os.environ | {"BCC_KERNEL_SOURCE": tree},
            check=False,
        )
    status = compiler.returncode
    if not status:
        return Bytecode.decode(compiler.stdout)
    if status == -signal.SIGKILL:  # this may be temporary, so systemd should try again
        raise EbphError("the compiler was killed", "See whether the host ran out of memory.")
    ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    said = complaint(compiler.stderr) or "it printed nothing"
    raise UnfitError(f"bcc cannot build the kernel side ({ending}): {said}", ASK_DOCTOR)


def _extract(module: Any) -> Bytecode:
    """The maps and programs of a `bcc.BPF`."""
    lib, handle = bcc().lib, module.module
    count = native("bpf_num_tables", ctypes.c_size_t, ctypes.c_void_p)(handle)
    table_name = native("bpf_table_name", ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)
    tables = [table_name(handle, i) for i in range(count)]
    fds = {name.decode(): lib.bpf_table_fd(handle, name) for name in tables}
    positions = {fd: position for position, fd in enumerate(fds.values())}
    functions = [lib.bpf_function_name(handle, i) for i in range(lib.bpf_num_functions(handle))]
    return Bytecode(
        {name: spec_of(fd) for name, fd in fds.items()},
        {name.decode(): relink(module.dump_func(name), positions) for name in functions},
    )


def main() -> None:
    """The compiler's process: C on standard input, and encoded bytecode on standard output."""
    with open(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # whatever bcc prints is a message
        try:
            module = bcc().BPF(text=sys.stdin.buffer.read(), cflags=_FLAGS)
        except Exception as error:  # bcc raises nothing narrower
            sys.exit(str(error))
        output.write(_extract(module).encode())
