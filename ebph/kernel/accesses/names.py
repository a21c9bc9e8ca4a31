"""The calls that name a file and leave no descriptor, for bpf/access/names.h."""

import contextlib
import itertools
import os

from ebph.host.architecture import ARCHITECTURE
from ebph.kernel.commands import Commands
from ebph.kernel.layout import CONSTANTS, ENUMS, STRUCTS
from ebph.kernel.loader.maps import u32
from ebph.kernel.loader.module import Module
from ebph.model import calls

# By `enum act`, the calls that have each list of arguments. `name` is what a call makes or changes,
# and `old` what it begins with; `dir` and `old_dir` are the descriptors that they are relative to.
# `target` is the text of a symbolic link.
_WRITES = {
    "change": {
        "name": "chmod chown chown32 setxattr removexattr",
        "dir": "fchmod fchown fchown32 fsetxattr fremovexattr",
        "dir name": "fchmodat",
        "dir name flags": "setxattrat removexattrat",
        "dir name - flags": "fchmodat2",
        "dir name - - flags": "fchownat",
    },
    "change_name": {
        "name": "mknod lchown lchown32 lsetxattr lremovexattr",
        "dir name": "mknodat",
        "target name": "symlink",
        "target dir name": "symlinkat",
    },
    "truncate": {"name flags": "truncate truncate64"},
    "make_folder": {"name": "mkdir", "dir name": "mkdirat"},
    "remove": {"name": "unlink", "dir name flags": "unlinkat"},
    "remove_folder": {"name": "rmdir"},
    "rename": {
        "old name": "rename",
        "old_dir old dir name": "renameat",
        "old_dir old dir name flags": "renameat2",
    },
    "link": {"old name": "link", "old_dir old dir name flags": "linkat"},
}
# These have their names looked up only when they are refused.
_REFUSALS = {
    "change": {"name": "creat"},
    "open": {"name flags": "open", "dir name flags": "openat"},
    "open_how": {"dir name flags": "openat2"},
    "run": {"name": "execve", "dir name - - flags": "execveat"},
}
_NEW_DENTRIES = "/proc/thread-self"
_DENTRIES_TRIED = 32


def _named_call(act: str, arguments: str) -> bytes:
    numbers = {role: number for number, role in enumerate(arguments.split(), 1)}
    call = STRUCTS["named_call"](act=ENUMS["act"].index(act), flags=numbers.get("flags", 0))
    call.target = numbers.get("old" if act == "link" else "target", 0)
    call.names[:] = numbers.get("name", 0), numbers.get("old", 0)
    call.folders[:] = numbers.get("dir", 0), numbers.get("old_dir", 0)
    return bytes(call)


def _named_calls(table: dict[str, dict[str, str]]) -> dict[str, bytes]:
    return {
        call: _named_call(act, arguments)
        for act, forms in table.items()
        for arguments, names in forms.items()
        for call in names.split()
    }


CALLS = dict.fromkeys(_named_calls(_WRITES), 0)
"""The detail of each call in `access_calls`. It is always 0, since `named_calls` describes them."""


def _modes_of(number: int) -> int:
    """The NAMED_IF_* bits: in which modes this call number is a call that changes a named file."""
    codes = {"NATIVE": ARCHITECTURE.native_codes, "COMPAT": ARCHITECTURE.compat_codes}
    named = [mode for mode in codes if calls.name_of(codes[mode][number]) in CALLS]
    return sum(CONSTANTS[f"NAMED_IF_{mode}"] for mode in named)


def _find_dentry_table(commands: Commands) -> None:
    """Pass pairs of new dentries to the BPF side, until it finds the kernel's dentry hash table.

    If that fails, names are reported as the process gave them, and count in `names_in_doubt`.
    """
    with contextlib.ExitStack() as stack:
        fds = []
        for name in os.listdir(_NEW_DENTRIES)[:_DENTRIES_TRIED]:
            fds.append(os.open(f"{_NEW_DENTRIES}/{name}", os.O_PATH | os.O_NOFOLLOW))
            stack.callback(os.close, fds[-1])
        for fd, other in itertools.combinations(fds, 2):
            if commands.send("find_dentries", fd, other).result == "done":
                return


def prepare(module: Module, commands: Commands) -> None:
    """Fill the maps that these calls need. This must happen before any call is checked."""
    named = _named_calls(_WRITES) | _named_calls(_REFUSALS)
    codes = [u32(calls.code_of(call)) for call in named]
    module.map("named_calls").put_many(codes, list(named.values()))
    numbers = range(calls.NATIVE_CALLS)
    modes = [bytes([_modes_of(number)]) for number in numbers]
    module.map("named_numbers").put_many([u32(number) for number in numbers], modes)
    _find_dentry_table(commands)
