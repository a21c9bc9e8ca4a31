"""Finding the script that a running process was started as. Its paths are hostile."""

import errno
import os
import stat
import struct
from contextlib import suppress

from ebph.host.files import handle
from ebph.host.links import MAX_LINKS
from ebph.host.procfs import read

_AT_EXECFN = 31
_ENV = (b"/usr/bin/env", b"/bin/env")
_MAX_NAMES = 4096


class ScriptGoneError(Exception):
    """A process was started as a script, but the script's path no longer leads to a file."""


def _executed_name(tid: int) -> bytes:
    """The path that was given to execve, which the kernel leaves on the program's stack."""
    vector = read(f"/proc/{tid}/auxv")
    address = dict(struct.iter_unpack("QQ", vector[: len(vector) // 16 * 16])).get(_AT_EXECFN)
    if not address:
        return b""
    with open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 4096, address).partition(b"\0")[0]


def open_in_root(root: int, cwd: int, path: bytes) -> int:
    """Open a path with O_PATH, as a process with this root and working folder would resolve it.

    Neither a link nor `..` can lead out of the root. openat2 could enforce that, but systemd makes
    it fail under RestrictSUIDSGID. After MAX_LINKS links this fails with ELOOP, and the process
    gets its interpreter's profile, as it does when its script is gone.
    """
    names, links = path.split(b"/")[::-1], 0
    here = os.dup(root if path.startswith(b"/") else cwd)
    try:
        for _ in range(_MAX_NAMES):
            if not names:
                return os.dup(here)
            name = names.pop() or b"."
            if name == b".." and os.path.sameopenfile(here, root):
                continue
            found = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=here)
            try:
                if not stat.S_ISLNK(os.fstat(found).st_mode):
                    os.dup2(found, here, inheritable=False)
                    continue
                target = os.readlink(b"", dir_fd=found)
            finally:
                os.close(found)
            links += 1
            if links > MAX_LINKS:
                break
            if target.startswith(b"/"):
                os.dup2(root, here, inheritable=False)
            names += target.split(b"/")[::-1]
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    finally:
        os.close(here)


def _script_at(tid: int, path: bytes) -> tuple[int, list[bytes]] | None:
    """A descriptor for an executable script, and the words of its #! line; else None."""
    with handle(f"/proc/{tid}/root") as root, handle(f"/proc/{tid}/cwd") as cwd:
        fd = open_in_root(root, cwd, path)
    mode = os.fstat(fd).st_mode
    start = read(f"/proc/self/fd/{fd}", 256) if stat.S_ISREG(mode) and mode & 0o111 else b""
    if start.startswith(b"#!"):
        return fd, start[2:].partition(b"\n")[0].split()
    os.close(fd)
    return None


def open_script(tid: int) -> int | None:
    """An O_PATH descriptor for a thread's script, if the thread was started through a #! line."""
    name, *arguments = read(f"/proc/{tid}/cmdline").split(b"\0")
    try:
        executed = _executed_name(tid)
    except (OSError, OverflowError):
        return None
    try:
        if script := _script_at(tid, executed):
            return script[0]
    except OSError:
        # The kernel passes a script's path after the interpreter and its one optional argument.
        if executed != name and executed in arguments[:2]:
            raise ScriptGoneError from None
    # After `#!/usr/bin/env NAME` only the arguments name the script.
    operand = next((each for each in arguments if not each.startswith(b"-")), b"")
    with suppress(OSError):
        if script := _script_at(tid, operand):
            fd, words = script
            if words and words[0] in _ENV and name in words[1:]:
                return fd
            os.close(fd)
    return None
