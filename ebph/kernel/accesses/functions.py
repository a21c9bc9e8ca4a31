"""The kernel's own functions for the calls that can be accesses, for bpf/hooks/access_calls.c."""

import functools

from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.accesses import calls
from ebph.kernel.loader.offsets import find_functions
from ebph.model.calls import name_of

# From the kernel's tables of calls: the functions that are not named as their call is.
_OTHER_NAMES = """
    oldumount ia32_mmap mmap_pgoff ia32_truncate64 chown16 lchown16 fchown16
    setuid16 setreuid16 setresuid16 aarch32_mmap2 aarch32_truncate64
    setgid16 setregid16 setresgid16 ia32_ftruncate64 aarch32_ftruncate64 stime32 clock_settime32
"""
_CLONES = "clone clone3 ia32_clone"
"""These are hooked to report a child's new namespace, since no hook sees the child's return."""


@functools.cache
def hooks() -> list[list[str]]:
    """The fexit hooks for these functions, native and 32-bit, grouped by prototype."""
    names = [*map(name_of, calls.entries()), *_OTHER_NAMES.split(), *_CLONES.split()]
    prefixes = ARCHITECTURE.function_prefixes
    return find_functions([prefix + name for name in names for prefix in prefixes])
