"""Where the host's files are. In ebpH's own image they are under the folder that EBPH_HOST names.

A thread that works on the host's files takes that folder as its root, so that paths and links mean
what they do on the host. Such a thread must not import a module or start another thread. A program
that it starts is the host's copy, and runs with the host's root folder too.
"""

import ctypes
import os
import threading

HOST = os.environ.get("EBPH_HOST", "").rstrip("/")
"""Empty on the host itself."""
_CLONE_FS = 0x200
_libc = ctypes.CDLL(None, use_errno=True)
_thread = threading.local()


def enter_host() -> None:
    """Have the current thread, and no other, see the host's root folder as its own."""
    if not HOST:
        return
    if _libc.unshare(_CLONE_FS):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.chroot(HOST)
    os.chdir("/")
    _thread.is_on_host = True


def from_here(path: str) -> str:
    """An absolute path on the host, as a path that works in the current thread."""
    return path if hasattr(_thread, "is_on_host") else HOST + path
